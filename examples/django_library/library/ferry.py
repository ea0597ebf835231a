"""How this site reaches docferry, and what it calls its customers there."""

from functools import cache

from django.contrib.auth.models import User

from docferry import Client


@cache
def client() -> Client:
    """Made on first use, so that commands such as `migrate` run without docferry."""
    return Client()


def tenant(customer: User) -> str:
    """Not the username, which can change, or pass to someone else."""
    return f"customer-{customer.pk}"
