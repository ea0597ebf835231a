"""The run of one `convert`: the worker that it brings, when it gives up, and what it finishes before it leaves."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn

from docferry.client.client import Client
from docferry.errors import ConfigurationError, DocferryError, LedgerUnavailable, NotFound
from docferry.files.store import Store
from docferry.local.following import Following
from docferry.model.account import SANDBOX, Account
from docferry.model.blockers import Cause
from docferry.model.job import JobRecord
from docferry.model.status import AccountStatus
from docferry.model.text import counted
from docferry.settings import Settings
from docferry.workers.housekeeping import tidy_results
from docferry.workers.preflight import NO_KEY
from docferry.workers.supervisor import Supervisor

# Waiting doesn't mend these, and the person who can is at the keyboard.
_STOPS = ("key_refused", "no_credit", "wrong_base_url")
_LOST = "Redis has lost this batch. Run the same command again; it pays nothing twice."
_NO_LEDGER = "no_ledger"
_LOOK_EVERY, _LAST_RESULTS_SECONDS, _OUTBOX_SECONDS = 0.05, 3, 20

# Is told how the account stands, and which jobs have just ended.
Show = Callable[[AccountStatus, list[JobRecord]], None]


def _paid(status: AccountStatus) -> int:
    return status.counts["running"] + status.counts["downloading"]


def brings_worker(settings: Settings, account: Account) -> bool:
    return bool(account.api_key) and (settings.redis_url is None or settings.sandbox)


@contextmanager
def own_worker(client: Client) -> Iterator[Supervisor | None]:
    """A worker for this command's jobs alone. Yields None where the jobs are left to a deployment's workers."""
    settings, account = client.settings, client.account()
    if not account.api_key:
        served = any(each.id == account.id and each.serves_anyone() for each in client.status())
        if not served or account.service == SANDBOX:
            raise ConfigurationError(NO_KEY, code="no_api_key")
    if not brings_worker(settings, account):
        yield None
        return
    client.owner = os.urandom(6).hex()
    with open(settings.home / "convert.log", "ab") as log_file:
        log_file.truncate(0)
        with Supervisor(settings, owner=client.owner, log_file=log_file) as supervisor:
            yield supervisor


class ConvertRun:
    def __init__(
        self, client: Client, supervisor: Supervisor | None, note: Callable[[str], None], unattended: bool = False
    ) -> None:
        """An `unattended` run waits for a top-up, as workers do."""
        self._stops = [code for code in _STOPS if not (unattended and code == "no_credit")]
        self._ledger, self._owner = client.ledger, client.owner
        self._store = Store(client.settings)
        self._supervisor, self._note = supervisor, note
        self._account = client.account().id
        self._outbox_queues = ["delete", f"refund:{self._account}"] + ["webhook"] * bool(client.settings.webhook_secret)
        self._adopted_at = time.monotonic()
        self._told: set[str] = set()
        self._owners: set[str] = set()

    def follow(self, jobs: Following, show: Show) -> None:
        """Returns when the jobs have ended. Raises if they are held up by something that only a person can mend."""
        started = time.monotonic()
        while jobs.open:
            time.sleep(min(_LOOK_EVERY + (time.monotonic() - started) / 100, 0.25))
            self.look(jobs, show)

    def look(self, jobs: Following, show: Show) -> None:
        """One round of `follow`."""
        try:
            status, erased = self._status(), jobs.erased
            show(status, jobs.update())
            if jobs.erased > erased:
                self._note(f"Going on without {counted(jobs.erased - erased, 'job')} that someone has erased.")
            # A wait that is over is news when it comes again.
            self._told = self._told - {_NO_LEDGER} if jobs.open else set()
            if jobs.open:
                self._react(status, jobs)
        except LedgerUnavailable as error:
            self._tell(_NO_LEDGER, error)
        except NotFound:
            raise DocferryError(_LOST, code="ledger_lost", retryable=True) from None

    def adopt(self, jobs: Following) -> None:
        """Lets this command's worker launch those that no other worker will."""
        if self._supervisor:
            list(self._ledger.jobs.control("adopt", list(jobs.open), owner=self._owner))
            self._adopted_at = time.monotonic()

    def _status(self) -> AccountStatus:
        if self._supervisor:
            self._supervisor.restart_dead()
        if status := self._ledger.reports.status().get(self._account):
            return status
        raise NotFound(_LOST)

    def _tell(self, code: str, cause: object) -> None:
        if code not in self._told:
            self._told.add(code)
            self._note(f"Waiting: {cause}")

    def _react(self, status: AccountStatus, jobs: Following) -> None:
        # Until this command's worker has checked in, what the ledger says of the key and the credit is old news.
        if self._supervisor and not any(worker.owner == self._owner for worker in status.workers):
            return
        for cause in status.causes:
            if cause.code in self._stops:
                self._stop(cause, status)
            if cause.code not in ("abandoned", "credit_unproved"):
                self._tell(cause.code, cause)
        idle = status.counts["queued"] == status.unfinished and not status.paused
        earlier, self._owners = self._owners, {worker.owner for worker in status.workers}
        if self._supervisor and (earlier - self._owners or (idle and time.monotonic() - self._adopted_at > 2)):
            # Another command that asked for the same jobs may have owned them, and gone.
            self.adopt(jobs)

    def _stop(self, cause: Cause, status: AccountStatus) -> NoReturn:
        patience = time.monotonic() + (_LAST_RESULTS_SECONDS if self._supervisor and cause.code == "no_credit" else 0)
        while _paid(status) and time.monotonic() < patience:
            time.sleep(_LOOK_EVERY)
            status = self._status()
        self._kill_idle_worker(status)
        owed = f" It also collects {counted(_paid(status), 'paid result')}, so run it soon." * bool(_paid(status))
        if not self._supervisor:
            advice = f"{cause.action} The jobs stay with the workers, and `docferry wait` waits for them."
        else:
            # No worker stays behind, so nothing resumes by itself.
            mend = "Top it up." if cause.code == "no_credit" else cause.action
            advice = f"{mend} Then run the same command again.{owed}"
        raise DocferryError(f"{cause.message} {advice}", code=cause.code, retryable=True)

    def clear_up(self) -> None:
        """Nobody else may be left to collect what an abandoned batch paid for, or to empty the outbox."""
        if not self._supervisor:
            return
        status = self._status()
        if self._others_at_work(status):
            return
        if paid := _paid(status):
            self._note(f"Collecting {counted(paid, 'result')} that an earlier command paid for.")
        patience = time.monotonic() + _OUTBOX_SECONDS
        while self._owes(status, patience) and not self._others_at_work(status):
            time.sleep(_LOOK_EVERY)
            status = self._status()
        self._kill_idle_worker(status)
        tidy_results(self._store, self._ledger)
        if left := status.unfinished:
            self._note(
                f"Earlier commands left {counted(left, 'job')} unfinished, and nothing more is spent on them here. "
                "Run the same command again to go on, or see `docferry batches` and `docferry cancel`."
            )

    def _kill_idle_worker(self, status: AccountStatus) -> None:
        busy = status.in_doubt or status.counts["downloading"] or self._others_at_work(status)
        if self._supervisor and not busy:
            self._supervisor.kill()
            self._ledger.work.check_out(self._account, str(self._owner))

    def _owes(self, status: AccountStatus, patience: float) -> bool:
        collecting = _paid(status) > status.troubled_count
        if any(cause.code in ("key_refused", "service_unreachable", "wrong_base_url") for cause in status.causes):
            return False
        # Reconciling can find that queued jobs were paid for.
        unreconciled = status.unfinished > 0 and not status.reconciled
        untried = self._ledger.outbox.untried(self._outbox_queues)
        return collecting or ((unreconciled or untried or status.in_doubt) and time.monotonic() < patience)

    def _others_at_work(self, status: AccountStatus) -> bool:
        return any(worker.owner != self._owner for worker in status.workers)
