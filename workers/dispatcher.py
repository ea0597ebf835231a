"""Turns the ledger's due jobs into Celery chains. Every worker runs one, and none is the leader."""

import logging
import os
import time
from contextlib import suppress
from socket import gethostname

from celery import Celery
from kombu.exceptions import OperationalError

from docferry.errors import DocferryError, LedgerUnavailable
from docferry.model.account import Account
from docferry.model.job import ANYONE
from docferry.tasks import chain
from docferry.tasks.runner import Runner
from docferry.workers.loop import Loop
from docferry.workers.watcher import Watcher

log = logging.getLogger("docferry.worker")

UPKEEP_EVERY = 1


class Dispatcher(Loop):
    def __init__(self, app: Celery, runner: Runner, owner: str) -> None:
        super().__init__(runner.ledger, "dispatcher")
        self._app = app
        self._runner = runner
        self._id = os.urandom(6).hex() if owner == ANYONE else owner
        self._owner = owner
        self._watcher = Watcher(runner, self._id)
        self._next_upkeep = 0.0

    def start(self) -> None:
        for account in self._runner.accounts.values():
            log.info("Serving account %s at %s, with %d slots.", account.name, account.service, account.slots)
        super().start()

    def round(self) -> float:
        behind = False
        if time.monotonic() >= self._next_upkeep:
            behind = self.ledger.jobs.upkeep()
            self._next_upkeep = time.monotonic() + (0 if behind else UPKEEP_EVERY)
        sleep = min(self._serve(account) for account in self._runner.accounts.values())
        return 0 if behind else sleep

    def stop(self) -> None:
        super().stop()
        with suppress(DocferryError):
            for account in self._runner.accounts.values():
                self.ledger.work.check_out(account.id, self._id)

    def _serve(self, account: Account) -> float:
        worker = {"id": self._id, "host": gethostname(), "pid": os.getpid(), "owner": self._owner}
        due = self.ledger.work.dispatch(account, worker, watching=account.id in self._watcher.watching)
        if due.watch:
            self._watcher.start(account, due.watch)
        try:
            for message in due.messages:
                chain.send(self._app, account, message)
        except OperationalError as error:
            raise LedgerUnavailable(f"Messages can't be sent: {error}") from None
        return due.sleep
