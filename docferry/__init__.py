"""Carry documents through PDF Craft on Celery workers: never pay twice, never lose a result, never idle a slot."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from docferry.errors import (
    BudgetExceeded,
    ConfigurationError,
    DocferryError,
    IdempotencyConflict,
    InvalidDocument,
    InvalidRequest,
    LedgerUnavailable,
    NotFound,
    OutputConflict,
    PaymentRequired,
    StorageUnavailable,
    WaitTimeout,
)

if TYPE_CHECKING:
    from docferry.client.aio import AsyncBatch, AsyncClient, AsyncJob
    from docferry.client.batch import Batch
    from docferry.client.client import Client
    from docferry.client.job import Job
    from docferry.client.submit.finding import Url
    from docferry.files.intake.lists import read_list
    from docferry.model.job import Status
    from docferry.model.public import (
        BatchDict,
        BatchEvent,
        ErrorDict,
        Event,
        JobDict,
        JobEvent,
        Outcome,
        PaymentDict,
        To,
        UsageDict,
    )

__all__ = [
    "AsyncBatch",
    "AsyncClient",
    "AsyncJob",
    "Batch",
    "BatchDict",
    "BatchEvent",
    "BudgetExceeded",
    "Client",
    "ConfigurationError",
    "DocferryError",
    "ErrorDict",
    "Event",
    "IdempotencyConflict",
    "InvalidDocument",
    "InvalidRequest",
    "Job",
    "JobDict",
    "JobEvent",
    "LedgerUnavailable",
    "NotFound",
    "Outcome",
    "OutputConflict",
    "PaymentDict",
    "PaymentRequired",
    "Status",
    "StorageUnavailable",
    "To",
    "Url",
    "UsageDict",
    "WaitTimeout",
    "read_list",
]

# Loaded on first use, so that `docferry --help` and the small helper processes start quickly.
_HOMES = {"Batch": "client.batch", "Client": "client.client", "Job": "client.job", "Status": "model.job"}
_HOMES |= dict.fromkeys(("AsyncBatch", "AsyncClient", "AsyncJob"), "client.aio")
_HOMES |= {"Url": "client.submit.finding", "read_list": "files.intake.lists"}

# A type checker that saw this would accept any name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module 'docferry' has no attribute {name!r}")
        return getattr(import_module(f"docferry.{_HOMES.get(name, 'model.public')}"), name)
