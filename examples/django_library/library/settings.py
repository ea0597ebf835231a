"""Django's settings. docferry reads its own from the environment."""

import os
from decimal import Decimal
from pathlib import Path

DATA = Path(os.environ.get("LIBRARY_DATA", Path(__file__).parents[1] / "data")).resolve()
DATA.mkdir(exist_ok=True)

SECRET_KEY = os.environ["DJANGO_SECRET_KEY"]
ALLOWED_HOSTS = ["127.0.0.1", "localhost"]
ROOT_URLCONF = "library.urls"
INSTALLED_APPS = ["django.contrib.auth", "django.contrib.contenttypes", "django.contrib.sessions", "library"]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.auth.middleware.LoginRequiredMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
]
TEMPLATES = [{"BACKEND": "django.template.backends.django.DjangoTemplates", "APP_DIRS": True}]
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": DATA / "db.sqlite3"}}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
AUTH_PASSWORD_VALIDATORS = [{"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator"}]
LOGIN_URL = LOGOUT_REDIRECT_URL = "login"
LOGIN_REDIRECT_URL = "documents"
# Django's own setup shows no errors unless DEBUG is on.
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "handlers": {"console": {"class": "logging.StreamHandler"}},
    "root": {"handlers": ["console"]},
}

# No URL serves this folder. docferry's workers must see it at the same path.
MEDIA_ROOT = DATA / "uploads"

# docferry's workers must reach the broker at this URL too.
CELERY_BROKER_URL = os.environ["CELERY_BROKER_URL"]
# A chord needs one.
CELERY_RESULT_BACKEND = CELERY_BROKER_URL

PRICE_PER_PAGE = Decimal("0.05")
