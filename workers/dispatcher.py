"""Turns the ledger's due jobs into Celery chains. Every worker runs one, and none is the leader."""

import logging
import os
import threading
from collections.abc import Mapping
from contextlib import suppress
from socket import gethostname

from celery import Celery
from kombu.exceptions import OperationalError

from docferry.conversion import Trouble
from docferry.errors import DocferryError, LedgerUnavailable
from docferry.ledger.work import ANYONE, Watch
from docferry.model.account import Account
from docferry.tasks import chain
from docferry.tasks.runner import Runner
from docferry.workers.loop import Loop

log = logging.getLogger("docferry.worker")


class Dispatcher(Loop):
    def __init__(self, app: Celery, runner: Runner, owner: str) -> None:
        super().__init__(runner.ledger, "steps")
        self._app = app
        self._runner = runner
        self._id = os.urandom(6).hex() if owner == ANYONE else owner
        self._owner = owner
        self._watching: set[str] = set()
        self._log_rewritten_in: str | None = None

    def start(self) -> None:
        for account in self._runner.accounts.values():
            log.info("Serving account %s at %s, with %d slots.", account.name, account.service, account.slots)
        super().start()

    def round(self) -> float:
        return min(self._serve(account) for account in self._runner.accounts.values())

    def stop(self) -> None:
        super().stop()
        with suppress(DocferryError):
            for account in self._runner.accounts.values():
                self.ledger.work.check_out(account.id, self._id)

    def _serve(self, account: Account) -> float:
        worker = {"id": self._id, "host": gethostname(), "pid": os.getpid(), "owner": self._owner}
        due = self.ledger.work.dispatch(account, worker, watching=account.id in self._watching)
        if due.watch:
            self._watching.add(account.id)
            threading.Thread(target=self._do_watch, args=(account, due.watch), name="duty", daemon=True).start()
        try:
            for message in due.messages:
                chain.send(self._app, account, message)
        except OperationalError as error:
            raise LedgerUnavailable(f"Messages can't be sent: {error}") from None
        return due.sleep

    def _do_watch(self, account: Account, watch: Watch) -> None:
        """Runs here and not as a Celery task: it never queues behind a step, and never floods Flower."""
        result: Mapping[str, str] | Trouble
        try:
            result = self._look(account, watch)
        except Trouble as trouble:
            log.warning("%s: %s: %s", watch.kind, trouble.error.code, trouble)
            result = trouble
        except DocferryError as error:
            result = Trouble(error, "service")
        finally:
            self._watching.discard(account.id)
        # If this is lost, the watch's lease lapses and it is done again.
        with suppress(LedgerUnavailable):
            self.ledger.work.watch_done(account, self._id, watch, result)

    def _look(self, account: Account, watch: Watch) -> Mapping[str, str]:
        provider = self._runner.provider(account)
        if watch.kind != "reconcile":
            return provider.running(list(watch.running))
        if watch.restarted and watch.epoch != self._log_rewritten_in:
            self._log_rewritten_in = watch.epoch
            self.ledger.connection.rewrite_log()
        found, running = provider.survey()
        self.ledger.work.restore(account, watch, found)
        log.info("Checked account %s against the service's lists: %d known conversions.", account.name, len(found))
        return running
