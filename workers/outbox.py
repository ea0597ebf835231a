"""Sends webhooks, callbacks and refunds, and deletes stored files. On threads, so a slow receiver delays no step."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from docferry.conversion import TaskGone, Trouble
from docferry.errors import DocferryError, LedgerUnavailable
from docferry.files import locations, sources
from docferry.ledger.outbox import Attempt, OutboxItem
from docferry.model.account import Account
from docferry.monitoring import tracing
from docferry.notify import callbacks, signing
from docferry.notify.backoff import backoff
from docferry.notify.webhooks import Webhooks
from docferry.settings import Settings
from docferry.tasks.runner import Runner
from docferry.workers.loop import Loop

log = logging.getLogger("docferry.outbox")

# Webhooks and callbacks share theirs among receivers: see take_outbox.lua.
AT_ONCE = {"webhook": 64, "callback": 64}
OTHERS_AT_ONCE = 16
SWEEP_EVERY = 60
COMPLAIN_EVERY = 60
LONGEST_WAIT = 3600


class OutboxRunner(Loop):
    def __init__(self, settings: Settings, runner: Runner) -> None:
        super().__init__(runner.ledger, "outbox")
        self._runner = runner
        self._retention_days = settings.retention_days
        self._next_sweep = 0.0
        self._next_complaint = 0.0
        # The pool of each item that is being tried, by the item's id.
        self._busy: dict[str, str] = {}
        self._handlers: dict[str, Callable[[OutboxItem], Attempt]] = {
            "delete": _delete,
            "callback": partial(callbacks.send, self.ledger),
        }
        if settings.webhook_secret:
            signer = signing.Signer(settings.webhook_secret, settings.old_webhook_secret)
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
        room = {pool: AT_ONCE.get(pool, OTHERS_AT_ONCE) - list(busy.values()).count(pool) for pool in self._handlers}
        due, sleep = self.ledger.outbox.take(room, busy)
        for item in due:
            self._busy[item.id] = item.pool
            threading.Thread(target=self._attempt, args=(item,), name=item.kind, daemon=True).start()
        return sleep

    def _complain_of_waiting_webhooks(self) -> None:
        if time.monotonic() >= self._next_complaint and self.ledger.outbox.untried(["webhook"]):
            self._next_complaint = time.monotonic() + COMPLAIN_EVERY
            log.error("Webhooks are waiting, and this worker can't sign them. Set %s on it.", signing.SETTING)

    def _attempt(self, item: OutboxItem) -> None:
        try:
            attempt = self._handle(item)
        except (DocferryError, Trouble) as error:
            attempt = Attempt("pending", str(error), retry_in=backoff(item, LONGEST_WAIT))
        except Exception as error:
            log.exception("%s crashed", item.kind, extra={"job": item.subject})
            attempt = Attempt("pending", type(error).__name__, retry_in=backoff(item, LONGEST_WAIT))
        self._busy.pop(item.id, None)
        level = logging.INFO if attempt.state == "delivered" else logging.WARNING
        log.log(level, "%s %s: %s", item.kind, attempt.state, attempt.detail, extra={"job": item.subject})
        with suppress(LedgerUnavailable):
            self.ledger.outbox.done(item, attempt)

    def _handle(self, item: OutboxItem) -> Attempt:
        with tracing.span(f"docferry.{item.kind}", item.trace, {f"docferry.{item.event}.id": item.subject}) as trace:
            attempt = self._handlers[item.pool](replace(item, trace=trace))
            if attempt.state != "delivered":
                tracing.mark_failed(trace, str(attempt.http_status or "not_delivered"))
            return attempt

    def _refund(self, account: Account, item: OutboxItem) -> Attempt:
        try:
            self._runner.provider(account).refund(item.target)
        except TaskGone:
            return Attempt("failed", "The task has expired.")
        except Trouble as trouble:
            if trouble.scope == "final":
                return Attempt("failed", str(trouble))
            return Attempt("pending", str(trouble), retry_in=trouble.retry_after or backoff(item, LONGEST_WAIT))
        return Attempt("delivered", "The refund was asked for.")


def _delete(item: OutboxItem) -> Attempt:
    (locations.delete_tree if item.tree else sources.delete)(item.target)
    return Attempt("delivered", f"The stored {'result' if item.tree else 'source'} was deleted.")
