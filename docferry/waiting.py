"""The pace and the patience of a caller who waits for a job or a batch."""

import logging
import time
from contextlib import suppress

from docferry.errors import DocferryError, LedgerUnavailable
from docferry.ledger import Ledger
from docferry.standing import AccountStanding, read_standing

log = logging.getLogger("docferry")

# Long enough for a worker that was started alongside to check in.
_WARN_AFTER = 5


class Waiter:
    def __init__(self, ledger: Ledger, account_id: str, timeout: float | None) -> None:
        self._ledger = ledger
        self._account_id = account_id
        self._start = time.monotonic()
        self._end = float("inf") if timeout is None else self._start + timeout
        self._outage: LedgerUnavailable | None = None
        self._warned = False

    @property
    def expired(self) -> bool:
        return time.monotonic() >= self._end

    def note_outage(self, error: LedgerUnavailable) -> None:
        """Redis may only be restarting, so the wait goes on."""
        if self._outage is None:
            log.warning("Still waiting: %s", error)
        self._outage = error

    def next_pause(self) -> float:
        now = time.monotonic()
        if not self._warned and now - self._start > _WARN_AFTER:
            self._warned = True
            if hint := self.hint(None):
                log.warning("Still waiting: %s", hint)
        return max(min(0.01 + (now - self._start) / 20, 0.5, self._end - now), 0)

    def hint(self, trouble: DocferryError | None) -> str:
        """Why the work isn't moving, if anything is known."""
        standing: AccountStanding | None = None
        with suppress(LedgerUnavailable):
            standing = read_standing(self._ledger).get(self._account_id)
        if standing is None:
            return str(self._outage or "")
        return next((str(cause) for cause in standing.causes), str(trouble or ""))
