from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.forms import UserCreationForm
from django.contrib.auth.views import LoginView, LogoutView
from django.urls import path, re_path, reverse_lazy
from django.views.generic import CreateView

from library import views

sign_up = CreateView.as_view(
    form_class=UserCreationForm, template_name="registration/sign_up.html", success_url=reverse_lazy("login")
)

urlpatterns = [
    path("", views.documents, name="documents"),
    path("upload/", views.upload, name="upload"),
    path("documents/<int:pk>/", views.text, name="text"),
    path("documents/<int:pk>/cancel/", views.cancel, name="cancel"),
    re_path(r"^invoices/(?P<month>20\d\d-(?:0[1-9]|1[0-2]))/$", views.invoice, name="invoice"),
    path("usage/", views.usage, name="usage"),
    path("login/", LoginView.as_view(), name="login"),
    path("logout/", LogoutView.as_view(), name="logout"),
    # Whoever signs up spends your pages. Put your own checks here before you use a real key.
    path("sign-up/", login_not_required(sign_up), name="sign_up"),
]
