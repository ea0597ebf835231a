"""The library's messages for a caller who has neither the server's disks nor its command line."""

import re

from docferry.model.text import printable
from docferry.notify.events import without_paths

_COMMANDS = {
    re.compile(r"docferry retry (\w+) --pay"): r"POST /v1/jobs/\1/retry?pay=true",
    re.compile(r"docferry retry (\w+)"): r"POST /v1/jobs/\1/retry",
    re.compile(r"docferry show (\w+)"): r"GET /v1/jobs/\1",
    re.compile(r"docferry budget set NAME PAGES"): "PUT /v1/budgets/NAME",
    re.compile(r"Run `docferry resume`"): "POST /v1/accounts/NAME/resume",
}

#: These say where the server keeps things, which only its operator can act on.
OWN_MESSAGES = {
    "ledger_unavailable": "The server can't reach its Redis. The same request again is safe.",
    "storage_unavailable": "The server's storage can't be used at present.",
}
FIELD_NAMES = {"source": "file", "idempotency_key": "Idempotency-Key", "start_timeout": "Start-Timeout"}


def for_callers(message: str) -> str:
    message = without_paths(message)
    for command, request in _COMMANDS.items():
        message = command.sub(request, message)
    return printable(message)
