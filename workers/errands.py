"""Runs what is owed beside the five steps, on threads of its own, so that a slow receiver delays no conversion."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from docferry import sources, storage
from docferry.account import Account
from docferry.conversion import TaskGone, Trouble
from docferry.errors import DocferryError, LedgerUnavailable
from docferry.ledger.errands import Attempt, Errand
from docferry.notify import callbacks, signing
from docferry.notify.backoff import backoff
from docferry.notify.webhooks import Webhooks
from docferry.settings import Settings
from docferry.tasks.runner import Runner
from docferry.workers.loop import Loop

log = logging.getLogger("docferry.errands")

AT_ONCE_PER_LINE = 16
SWEEP_EVERY = 60
COMPLAIN_EVERY = 60
LONGEST_WAIT = 3600


class ErrandRunner(Loop):
    def __init__(self, settings: Settings, runner: Runner) -> None:
        super().__init__(runner.ledger, "errands")
        self._runner = runner
        self._retention_days = settings.retention_days
        self._next_sweep = 0.0
        self._next_complaint = 0.0
        self._busy: dict[str, str] = {}
        self._handlers: dict[str, Callable[[Errand], Attempt]] = {
            "delete": _delete,
            "callback": partial(callbacks.send, self.ledger),
        }
        if settings.webhook_secret:
            signer = signing.Signer(settings.webhook_secret)
            self._handlers["webhook"] = Webhooks(self.ledger, signer, settings.allow_private_urls).send
        for account in runner.accounts.values():
            self._handlers[f"refund:{account.id}"] = partial(self._refund, account)

    def round(self) -> float:
        if time.monotonic() >= self._next_sweep:
            self.ledger.jobs.sweep(self._retention_days)
            self._next_sweep = time.monotonic() + min(SWEEP_EVERY, self._retention_days * 86400)
        if "webhook" not in self._handlers:
            self._complain_of_waiting_webhooks()
        busy = self._busy.copy()
        room = {line: AT_ONCE_PER_LINE - list(busy.values()).count(line) for line in self._handlers}
        errands, sleep = self.ledger.errands.take(room, busy)
        for errand in errands:
            self._busy[errand.id] = errand.line
            threading.Thread(target=self._attempt, args=(errand,), name=errand.kind, daemon=True).start()
        return sleep

    def _complain_of_waiting_webhooks(self) -> None:
        if time.monotonic() >= self._next_complaint and self.ledger.errands.untried(["webhook"]):
            self._next_complaint = time.monotonic() + COMPLAIN_EVERY
            log.error("Webhooks are waiting, and this worker can't sign them. Set %s on it.", signing.SETTING)

    def _attempt(self, errand: Errand) -> None:
        try:
            attempt = self._handlers[errand.line](errand)
        except (DocferryError, Trouble) as error:
            attempt = Attempt("pending", str(error), retry_in=backoff(errand, LONGEST_WAIT))
        except Exception as error:
            log.exception("%s crashed", errand.kind, extra={"job": errand.subject})
            attempt = Attempt("pending", type(error).__name__, retry_in=backoff(errand, LONGEST_WAIT))
        self._busy.pop(errand.id, None)
        level = logging.INFO if attempt.state == "delivered" else logging.WARNING
        log.log(level, "%s %s: %s", errand.kind, attempt.state, attempt.detail, extra={"job": errand.subject})
        with suppress(LedgerUnavailable):
            self.ledger.errands.done(errand, attempt)

    def _refund(self, account: Account, errand: Errand) -> Attempt:
        try:
            self._runner.provider(account).refund(errand.target)
        except TaskGone:
            return Attempt("failed", "The task has expired.")
        except Trouble as trouble:
            if trouble.scope == "final":
                return Attempt("failed", str(trouble))
            return Attempt("pending", str(trouble), retry_in=trouble.retry_after or backoff(errand, LONGEST_WAIT))
        return Attempt("delivered", "The refund was asked for.")


def _delete(errand: Errand) -> Attempt:
    (storage.delete_tree if errand.tree else sources.delete)(errand.target)
    return Attempt("delivered", f"The stored {'result' if errand.tree else 'source'} was deleted.")
