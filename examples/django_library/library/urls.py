from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.forms import UserCreationForm
from django.contrib.auth.views import LoginView, LogoutView
from django.urls import path, reverse_lazy
from django.views.generic import CreateView

from library import views

sign_up = CreateView.as_view(
    form_class=UserCreationForm, template_name="registration/sign_up.html", success_url=reverse_lazy("login")
)

urlpatterns = [
    path("", views.documents, name="documents"),
    path("upload/", views.upload, name="upload"),
    path("documents/<int:pk>/", views.text, name="text"),
    path("usage/", views.usage, name="usage"),
    path("login/", LoginView.as_view(), name="login"),
    path("logout/", LogoutView.as_view(), name="logout"),
    # Whoever signs up spends your pages. Put your own checks here before you use a real key.
    path("sign-up/", login_not_required(sign_up), name="sign_up"),
]
