"""One attempt at a webhook, and what its answer means."""

from importlib.metadata import version

from docferry.ledger import Ledger
from docferry.ledger.outbox import Attempt, OutboxItem
from docferry.notify import events
from docferry.notify.backoff import backoff
from docferry.notify.post import Forbidden, Unreachable, post
from docferry.notify.signing import Signer
from docferry.providers.http import retry_after

MOST_ATTEMPTS = 31
LONGEST_WAIT = 4 * 3600
TIME_LIMIT = 20


class Webhooks:
    def __init__(self, ledger: Ledger, signer: Signer, allow_private: bool, time_limit: float = TIME_LIMIT) -> None:
        self._ledger = ledger
        self._signer = signer
        self._allow_private = allow_private
        self._time_limit = time_limit
        self._headers = {"Content-Type": "application/json", "User-Agent": f"docferry/{version('docferry')}"}

    def send(self, item: OutboxItem) -> Attempt:
        body = events.payload(self._ledger, item)
        headers = self._headers | self._signer.headers(item.id, body) | dict(item.trace or {})
        try:
            response = post(item.target, headers, body, seconds=self._time_limit, allow_private=self._allow_private)
        except Forbidden as error:
            return Attempt("failed", str(error))
        except Unreachable as error:
            return _again(item, str(error))
        status = response.status_code
        detail = f"The receiver answered {status}."
        if response.is_success:
            return Attempt("delivered", detail, status)
        if status in (408, 429) or status >= 500:
            return _again(item, detail, status, retry_after(response) or 0)
        return Attempt("failed", f"{detail} Redirects aren't followed." if response.is_redirect else detail, status)


def _again(item: OutboxItem, detail: str, status: int | None = None, at_least: float = 0) -> Attempt:
    if item.attempts + 1 >= MOST_ATTEMPTS:
        return Attempt("failed", f"{detail} That was the last of {MOST_ATTEMPTS} attempts.", status)
    return Attempt("pending", detail, status, max(backoff(item, LONGEST_WAIT), at_least))
