"""The processes that do the work: Celery workers, their dispatcher, the embedded stack, and Flower."""

from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from celery import Celery


@cache
def _app_for_celery_command() -> "Celery":
    import atexit
    from contextlib import ExitStack

    from docferry.local import embedded
    from docferry.settings import Settings
    from docferry.workers.celery_app import create_worker_app

    stack = ExitStack()
    atexit.register(stack.close)
    return create_worker_app(stack.enter_context(embedded.services(Settings.load(), with_sandbox=True)))


def __getattr__(name: str) -> Any:
    # Built only when `celery -A docferry.workers` asks for it, so that importing this package starts nothing.
    if name == "app":
        return _app_for_celery_command()
    raise AttributeError(f"module 'docferry.workers' has no attribute {name!r}")
