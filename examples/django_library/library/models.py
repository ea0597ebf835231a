from uuid import uuid4

from django.conf import settings
from django.core.validators import FileExtensionValidator
from django.db import models


def random_name(document: Document, filename: str) -> str:
    """A file's name reaches logs and the service, where it can't be erased, so it must say nothing."""
    return f"{uuid4().hex}.pdf"


class Document(models.Model):
    class State(models.TextChoices):
        CONVERTING = "converting"
        READY = "ready"
        FAILED = "failed"
        CANCELLED = "cancelled"

    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="documents")
    title = models.CharField(max_length=255)
    file = models.FileField(upload_to=random_name, validators=[FileExtensionValidator(["pdf"])])
    state = models.CharField(max_length=10, choices=State, default=State.CONVERTING)
    text = models.TextField(blank=True)
    error_code = models.TextField(blank=True)
    task_id = models.UUIDField(default=uuid4, editable=False)

    def __str__(self) -> str:
        return self.title


class Notice(models.Model):
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="notices")
    text = models.TextField()

    def __str__(self) -> str:
        return self.text
