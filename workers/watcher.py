"""Asks the service which tasks still run, or reconciles the ledger with its lists, whenever the ledger calls for it."""

import logging
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from docferry.conversion import TaskGone, Trouble
from docferry.errors import DocferryError, LedgerUnavailable
from docferry.ledger.work import Watch
from docferry.model.account import Account
from docferry.model.records import Progress
from docferry.providers.base import LostCursor, PagedSurvey
from docferry.tasks.runner import Runner

log = logging.getLogger("docferry.worker")

# Reconciling makes way for a watch this often.
_SURVEY_SECONDS = 2


class Watcher:
    """Runs on threads and not as a Celery task: it never queues behind a step, and never floods Flower."""

    def __init__(self, runner: Runner, worker_id: str) -> None:
        self.ledger = runner.ledger
        #: The ids of the accounts that have a watch under way.
        self.watching: set[str] = set()
        self._runner = runner
        self._id = worker_id

    def start(self, account: Account, watch: Watch) -> None:
        self.watching.add(account.id)
        threading.Thread(target=self._run, args=(account, watch), name="watcher", daemon=True).start()

    def _run(self, account: Account, watch: Watch) -> None:
        result: Mapping[str, str] | Trouble | None
        try:
            result = self._look(account, watch)
        except Trouble as trouble:
            log.warning("%s: %s: %s", watch.kind, trouble.error.code, trouble)
            result = trouble
        except DocferryError as error:
            result = Trouble(error, "service")
        finally:
            self.watching.discard(account.id)
        # If this is lost, the watch's lease expires and it is done again.
        with suppress(LedgerUnavailable):
            for job, remote_id in self.ledger.work.watch_done(account, self._id, watch, result).items():
                if progress := self._progress_of(account, remote_id):
                    self.ledger.work.note_progress(job, remote_id, progress)

    def _progress_of(self, account: Account, remote_id: str) -> Progress | None:
        """The vendor doesn't name an observation's fields, so any other shape says nothing."""
        with suppress(Trouble, TaskGone, DocferryError):
            match self._runner.provider(account).observe(remote_id):
                case {"progress": {"pages_done": int(done), "pages": int(pages)}} if 0 <= done <= pages < 10**9:
                    return Progress(done, pages)
        return None

    def _look(self, account: Account, watch: Watch) -> Mapping[str, str] | None:
        provider = self._runner.provider(account)
        if watch.kind != "reconcile":
            return provider.running(list(watch.running))
        if not isinstance(provider, PagedSurvey):
            found, running = provider.survey()
        elif self._read_lists(provider, account, watch):
            found, running = self.ledger.work.findings(account), provider.running(list(watch.running))
        else:
            return None
        self.ledger.work.restore(account, watch, found)
        log.info("Checked account %s against the service's lists: %d known conversions.", account.name, len(found))
        return running

    def _read_lists(self, provider: PagedSurvey, account: Account, watch: Watch) -> bool:
        """Goes on for a while from the last page that the ledger has. Returns whether the lists have ended."""
        work, until = self.ledger.work, time.monotonic() + _SURVEY_SECONDS
        pages, cursor = (watch.survey.pages, watch.survey.cursor) if watch.survey else (0, None)
        while cursor or not pages:
            if time.monotonic() > until:
                return False
            try:
                page = provider.survey_page(cursor, partial(work.findings, account) if pages else lambda among: {})
            except LostCursor:
                work.forget_pages(account, self._id, watch)
                raise
            pages, cursor = pages + 1, page.cursor
            if not work.keep_page(account, self._id, watch, pages, page):
                return False
        return True
