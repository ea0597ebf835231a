"""Loads before a fork what each process would otherwise load for itself, so that they share one copy in memory."""

import gc
import os
from contextlib import suppress
from functools import cache
from importlib import import_module

from docferry.files import locations
from docferry.ledger.work import prepare_steps
from docferry.providers.http import tls_context

# Celery and httpx import these on first use, and cffi only where it is installed.
_MODULES = (
    *("celery.apps.worker", "celery.backends.base", "celery.concurrency.prefork", "celery.events.receiver"),
    *("celery.worker.consumer", "kombu.pidbox", "billiard.sharedctypes", "httpcore", "cffi.cparser"),
)


@cache
def preload() -> None:
    for name in _MODULES:
        with suppress(ImportError):
            import_module(name)
    tls_context()
    locations.resolve("/")
    prepare_steps()
    # The collector writes to every object that it looks at, which would give each process its own copy.
    os.register_at_fork(before=gc.freeze)
