"""Spaces one account's requests out across all workers. lua/lib/pace.lua decides how far."""

import time
from contextlib import suppress
from typing import Any

from docferry.conversion import Trouble
from docferry.errors import DocferryError, LedgerUnavailable
from docferry.ledger.connection import Connection


class SharedPace:
    """Without Redis it holds nothing back: a step that is under way may be saving a paid result."""

    def __init__(self, connection: Connection, account_id: str) -> None:
        self._connection, self._account_id = connection, account_id
        #: The ledger has just said that requests aren't paced, so the next one need not ask.
        self.is_clear = False

    def wait_for_turn(self) -> None:
        if self.is_clear:
            self.is_clear = False
            return
        with suppress(LedgerUnavailable):
            reply = self._ask()
            if reply.get("wait"):
                time.sleep(reply["wait"] / 1000)
                reply = self._ask(has_turn=True)
            if "held" in reply:
                error = DocferryError("The service has asked for a pause.", code="rate_limited", retryable=True)
                raise Trouble(error, "service", refused=True, retry_after=reply["held"] / 1000)

    def slow_down(self, trouble: Trouble) -> None:
        with suppress(LedgerUnavailable):
            self._ask(failure=trouble.to_stored())

    def _ask(self, **details: Any) -> Any:
        return self._connection.run("scheduler/pace", account=self._account_id, **details)
