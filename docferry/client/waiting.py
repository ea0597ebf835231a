"""The pace and the patience of a caller who waits for a job or a batch."""

import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from typing import Self

from docferry.errors import LedgerUnavailable, WaitTimeout
from docferry.ledger import Ledger

log = logging.getLogger("docferry")

# Long enough for a worker that was started alongside to check in.
_WARN_AFTER = 5


class Waitable(ABC):
    _ledger: Ledger
    _account_id: str

    @abstractmethod
    def _look(self) -> str | None:
        """Reloads, and says what is still unfinished. None at the end."""

    def wait(self, timeout: float | None = None) -> Self:
        """Returns once the work has ended, however it ended. Raises WaitTimeout otherwise; the work goes on."""
        for pause in self.waiting(timeout):
            time.sleep(pause)
        return self

    def waiting(self, timeout: float | None = None) -> Iterator[float]:
        """The loop inside `wait`: yields the seconds to sleep before the next look."""
        start, warned = time.monotonic(), False
        while True:
            try:
                if (unfinished := self._look()) is None:
                    return
            except LedgerUnavailable as error:
                # Redis may only be restarting, so the wait goes on.
                unfinished = error.message
            waited = time.monotonic() - start
            if timeout is not None and waited >= timeout:
                raise WaitTimeout(f"{unfinished} {self._cause()}".strip())
            if not warned and waited > _WARN_AFTER:
                warned = True
                if cause := self._cause():
                    log.warning("Still waiting: %s", cause)
            yield min(0.01 + waited / 20, 0.5, float("inf") if timeout is None else timeout - waited)

    def _cause(self) -> str:
        with suppress(LedgerUnavailable):
            if (status := self._ledger.reports.status().get(self._account_id)) and (causes := status.causes):
                return str(causes[0])
        return ""
