"""What every page has: its templates' helpers, the ledger, and a page for an error."""

import posixpath
from collections.abc import Callable
from datetime import date
from functools import partial
from typing import Any

from docferry.errors import DocferryError, InvalidRequest, NotFound
from docferry.model.job import Status
from docferry.model.text import counted, duration, printable
from docferry.workers.flower import remedies
from docferry.workers.flower.adapter import PageHandler
from docferry.workers.flower.times import clock


def _status_of(error: DocferryError) -> int:
    if isinstance(error, NotFound):
        return 404
    if isinstance(error, InvalidRequest):
        return 400
    return 503 if error.retryable else 409


class Page(PageHandler):
    def get_template_namespace(self) -> dict[str, Any]:
        link = self.application.link
        words = {"text": printable, "counted": counted, "number": "{:,}".format, "duration": duration, "clock": clock}
        advice = {"for_error": partial(remedies.for_error, link), "for_cause": partial(remedies.for_cause, link)}
        ours = {"link": link, "posixpath": posixpath, "Status": Status, **words, **advice}
        return dict(super().get_template_namespace(), **ours)

    async def ask[T](self, function: Callable[..., T], *arguments: Any) -> T:
        """Calls `function(client, *arguments)`."""
        answer: T = await self.application.with_client(function, *arguments)
        return answer

    def words(self, name: str) -> str:
        return str(self.get_argument(name, "", escape=False))

    def count(self, name: str) -> int:
        given = self.words(name) or "0"
        if not (given.isascii() and given.isdigit() and len(given) < 16):
            raise InvalidRequest(f"{name} must be a whole number, 0 or more.", field=name)
        return int(given)

    def day(self, name: str) -> date | None:
        try:
            return date.fromisoformat(self.words(name)) if self.words(name) else None
        except ValueError:
            raise InvalidRequest(f"{name} must be a date such as 2027-01-31.", field=name) from None

    def log_exception(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        if not isinstance(error, DocferryError):
            super().log_exception(kind, error, traceback)

    def write_error(self, status_code: int, **details: Any) -> None:
        error = details["exc_info"][1] if "exc_info" in details else None
        if isinstance(error, DocferryError):
            self.set_status(_status_of(error))
            self.render("problem.html", error=error)
        else:
            super().write_error(status_code, **details)
