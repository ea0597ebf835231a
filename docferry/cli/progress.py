"""Follows a `convert` to its end: live on a terminal, and in plain lines elsewhere."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn

from docferry import Batch, Client
from docferry.cli.output import note, short
from docferry.errors import DocferryError, LedgerUnavailable, NotFound
from docferry.files.store import Store
from docferry.model.status import AccountStatus, Cause, read_status
from docferry.model.text import counted, duration, printable
from docferry.workers.housekeeping import tidy_results
from docferry.workers.supervisor import Supervisor

# Waiting doesn't mend these, and the person who can is at the keyboard.
_STOPS = ("key_refused", "no_credit", "wrong_base_url")
_LOST = "Redis has lost this batch. Run the same command again; it pays nothing twice."
_LOOK_EVERY, _LAST_RESULTS_SECONDS, _ERRAND_SECONDS = 0.05, 3, 20


def _paid(status: AccountStatus) -> int:
    return status.counts["running"] + status.counts["downloading"]


class Follower:
    def __init__(self, client: Client, batch: Batch, supervisor: Supervisor | None, quiet: bool) -> None:
        self._ledger, self._owner = client.ledger, client.owner
        self._store = Store(client.settings)
        self._batch, self._supervisor, self._quiet = batch, supervisor, quiet
        self._account: str = batch.record["account"]
        self._errand_lines = [
            "delete",
            f"refund:{self._account}",
            *(["webhook"] * bool(client.settings.webhook_secret)),
        ]
        self._adopted_at = time.monotonic()
        self._reported = len(self._ledger.reports.batch_ended(batch.id, 0))
        self._ended_at_start = batch.total - batch.unfinished - self._reported
        self._told: set[str] = set()
        self._owners: set[str] = set()

    def follow(self) -> None:
        started = time.monotonic()
        with self._display() as show:
            while not self._batch.status.finished:
                time.sleep(min(_LOOK_EVERY + (time.monotonic() - started) / 100, 0.25))
                try:
                    status = self._status()
                    self._batch.reload()
                    show(status)
                    if not self._batch.status.finished:
                        self._attend(status)
                except LedgerUnavailable as error:
                    self._tell(error.code, error)
                except NotFound:
                    raise DocferryError(_LOST, code="ledger_lost", retryable=True) from None
        if self._supervisor:
            self._clear_up()

    def _status(self) -> AccountStatus:
        if self._supervisor:
            self._supervisor.tend()
        if status := read_status(self._ledger).get(self._account):
            return status
        raise NotFound(_LOST)

    def _tell(self, code: str, cause: object) -> None:
        if code not in self._told:
            self._told.add(code)
            note(f"Waiting: {cause}")

    def _attend(self, status: AccountStatus) -> None:
        # Until this command's worker has checked in, what the ledger says of the key and the credit is old news.
        if self._supervisor and not any(worker["owner"] == self._owner for worker in status.workers):
            return
        for cause in status.causes:
            if cause.code in _STOPS:
                self._stop(cause, status)
            if cause.code not in ("abandoned", "credit_unproved"):
                self._tell(cause.code, cause)
        idle = status.counts["queued"] == status.unfinished and not status.paused
        earlier, self._owners = self._owners, {worker["owner"] for worker in status.workers}
        if self._supervisor and (earlier - self._owners or (idle and time.monotonic() - self._adopted_at > 2)):
            # Another command that asked for the same jobs may have owned them, and gone.
            ids = self._ledger.reports.batch_members(self._batch.id, "open")
            list(self._ledger.jobs.control("adopt", ids, owner=self._owner))
            self._adopted_at = time.monotonic()

    def _stop(self, cause: Cause, status: AccountStatus) -> NoReturn:
        patience = time.monotonic() + (_LAST_RESULTS_SECONDS if self._supervisor and cause.code == "no_credit" else 0)
        while _paid(status) and time.monotonic() < patience:
            time.sleep(_LOOK_EVERY)
            status = self._status()
        self._dismiss_idle_crew(status)
        owed = f" It also collects {counted(_paid(status), 'paid result')}, so run it soon." * bool(_paid(status))
        raise DocferryError(f"{cause} Then run the same command again.{owed}", code=cause.code, retryable=True)

    def _clear_up(self) -> None:
        """Nobody else may be left to collect what an abandoned batch paid for, or to run the errands that are owed."""
        status = self._status()
        if self._others_at_work(status):
            return
        if paid := _paid(status):
            note(f"Collecting {counted(paid, 'result')} that an earlier command paid for.")
        patience = time.monotonic() + _ERRAND_SECONDS
        while self._owes(status, patience) and not self._others_at_work(status):
            time.sleep(_LOOK_EVERY)
            status = self._status()
        self._dismiss_idle_crew(status)
        tidy_results(self._store, self._ledger)
        if left := status.unfinished:
            note(
                f"Earlier commands left {counted(left, 'job')} unfinished, and nothing more is spent on them here. "
                "Run the same command again to go on, or see `docferry batches` and `docferry cancel`."
            )

    def _dismiss_idle_crew(self, status: AccountStatus) -> None:
        busy = status.in_doubt or status.counts["downloading"] or self._others_at_work(status)
        if self._supervisor and not busy:
            self._supervisor.dismiss()
            self._ledger.work.check_out(self._account, str(self._owner))

    def _owes(self, status: AccountStatus, patience: float) -> bool:
        collecting = _paid(status) > status.troubled_count
        if any(cause.code in ("key_refused", "service_unreachable", "wrong_base_url") for cause in status.causes):
            return False
        # A walk can find that queued jobs were paid for.
        unchecked = status.unfinished > 0 and not status.reconciled
        items = self._ledger.outbox.untried(self._errand_lines)
        return collecting or ((unchecked or items or status.in_doubt) and time.monotonic() < patience)

    def _others_at_work(self, status: AccountStatus) -> bool:
        return any(worker["owner"] != self._owner for worker in status.workers)

    @contextmanager
    def _display(self) -> Iterator[Callable[[AccountStatus], None]]:
        if self._quiet or not sys.stderr.isatty():
            yield lambda status: None if self._quiet else self._say_news()
            return
        from rich.console import Console, Group
        from rich.live import Live
        from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn
        from rich.text import Text

        bar = Progress("Converting", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
        task = bar.add_task("", total=self._batch.total)

        def show(status: AccountStatus) -> None:
            bar.update(task, completed=self._batch.total - self._batch.unfinished)
            lines = [
                f"  {duration(slot.seconds):>7}  {printable(slot.name) if slot.job else '(not ours)'}"
                for slot in status.holders[:10]
            ]
            live.update(Group(bar, *(Text(line, "dim", no_wrap=True, overflow="ellipsis") for line in lines)))

        with Live(bar, console=Console(stderr=True), transient=True) as live:
            yield show

    def _say_news(self) -> None:
        ended = self._ledger.reports.batch_ended(self._batch.id, self._reported)
        for job in self._ledger.reports.each_job(ended):
            self._reported += 1
            done = min(self._ended_at_start + self._reported, self._batch.total)
            note(f"[{done}/{self._batch.total}] {job.status} {short(job.source)}")
