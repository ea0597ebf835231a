"""The pace and the patience of a caller who waits for a job or a batch."""

import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Self

from docferry.errors import LedgerUnavailable, WaitTimeout
from docferry.ledger import Ledger

log = logging.getLogger("docferry")

# Long enough for a worker that was started alongside to check in.
_WARN_AFTER = 5


class Waitable(ABC):
    @abstractmethod
    def waiting(self, timeout: float | None = None) -> Iterator[float]:
        """The loop inside `wait`: yields the seconds to sleep before the next look."""

    def wait(self, timeout: float | None = None) -> Self:
        """Returns once the work has ended, however it ended. Raises WaitTimeout otherwise; the work goes on."""
        for pause in self.waiting(timeout):
            time.sleep(pause)
        return self


def pauses(ledger: Ledger, account_id: str, timeout: float | None, look: Callable[[], str | None]) -> Iterator[float]:
    """Yields the seconds to sleep before each new look. `look` says what is still unfinished, or None at the end."""
    start, warned = time.monotonic(), False
    while True:
        try:
            if (unfinished := look()) is None:
                return
        except LedgerUnavailable as error:
            # Redis may only be restarting, so the wait goes on.
            unfinished = error.message
        waited = time.monotonic() - start
        if timeout is not None and waited >= timeout:
            raise WaitTimeout(f"{unfinished} {_cause(ledger, account_id)}".strip())
        if not warned and waited > _WARN_AFTER:
            warned = True
            if cause := _cause(ledger, account_id):
                log.warning("Still waiting: %s", cause)
        yield min(0.01 + waited / 20, 0.5, float("inf") if timeout is None else timeout - waited)


def _cause(ledger: Ledger, account_id: str) -> str:
    with suppress(LedgerUnavailable):
        if (status := ledger.reports.status().get(account_id)) and (causes := status.causes):
            return str(causes[0])
    return ""
