"""Errors in the words of callers who have neither the server's disks nor its command line."""

from collections.abc import Mapping
from typing import ClassVar

from docferry.model.text import printable
from docferry.wording import Remedy, Statement, Wording

# These say where the server keeps things, which only its operator can act on.
_OWN_MESSAGES = {
    "ledger_full": "The server's Redis is full, so it takes no new work for now. The same request again is safe.",
    "ledger_unavailable": "The server can't reach its Redis. The same request again is safe.",
    "storage_unavailable": "The server's storage can't be used at present.",
    "store_full": "Launches have stopped, because the server's store can take no more.",
    "worker_crashed": "A step crashed its worker. The worker's log has the details.",
}


class RemoteWording(Wording):
    commands: ClassVar[Mapping[Remedy, str]] = {
        "retry": "POST /v1/jobs/$job/retry",
        "retry_paying": "POST /v1/jobs/$job/retry?pay=true",
        "redo": "POST /v1/jobs/$job/retry?redo=true",
        "redo_paying": "POST /v1/jobs/$job/retry?redo=true&pay=true",
        "abandon": "POST /v1/jobs/$job/cancel?abandon=true",
        "cancel_batch": "POST /v1/batches/$batch/cancel",
        "show": "GET /v1/jobs/$job",
        "set_budget": "PUT /v1/budgets/NAME",
        "resume_job": "POST /v1/jobs/$job/resume",
        "resume_batch": "POST /v1/batches/$batch/resume",
        "resume_account": "POST /v1/accounts/$account/resume",
    }

    def say(self, statement: Statement, template: str | None = None) -> str:
        return printable(super().say(statement, template or _OWN_MESSAGES.get(statement.code)))

    def location(self, location: str) -> str:
        return printable(location.rpartition("/")[2])
