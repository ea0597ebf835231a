"""Runs a step under its lease, and tells the ledger about whatever stops it."""

import logging
import os
import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from docferry import progress, providers
from docferry.conversion import Trouble
from docferry.errors import ConfigurationError, DocferryError, LedgerUnavailable
from docferry.files.paid import Order
from docferry.files.results.destination import Destination
from docferry.files.store import Store
from docferry.ledger import Ledger
from docferry.ledger.pace import SharedPace
from docferry.ledger.work import Lease, StepResult
from docferry.model.account import Account
from docferry.monitoring import tracing
from docferry.providers.base import Provider, declared
from docferry.settings import Settings
from docferry.tasks.keeper import RENEW_EVERY, LeaseKeeper
from docferry.tasks.step import Interrupted, Step

log = logging.getLogger("docferry.steps")

StepFunction = Callable[[Step], StepResult]


class Runner:
    """One for each worker. Its pool processes each get their own connections and their own thread for leases."""

    def __init__(self, settings: Settings, ledger: Ledger) -> None:
        self.ledger = ledger
        self.accounts = {account.id: account for account in settings.accounts_with_keys()}
        self.store = Store(settings)
        self._paces = {account_id: SharedPace(ledger.connection, account_id) for account_id in self.accounts}
        self._stall_seconds = settings.stall_seconds
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._providers: dict[str, Provider] = {}
        self._keeper = LeaseKeeper(self._stall_seconds)
        self._answers: Counter[str] = Counter()
        self._thread: threading.Thread | None = None

    def provider(self, account: Account) -> Provider:
        self._start_keeper()
        if account.id not in self._providers:
            self._providers[account.id] = self.connect(account)
        return self._providers[account.id]

    def connect(self, account: Account) -> Provider:
        def on_answer(status: str) -> None:
            progress.report()
            self._answers[f"answers:{account.id}:{status}"] += 1

        return providers.connect(account, self._stall_seconds, on_answer, self._paces[account.id])

    def enter_pool_process(self) -> None:
        self._keeper.enter_pool_process()
        self._start_keeper()

    def _start_keeper(self) -> None:
        if self._thread is None:
            self._thread = threading.Thread(target=self._keep_leases, name="leases", daemon=True)
            self._thread.start()

    def run(self, function: StepFunction, account_id: str, job_id: str, fence: int) -> StepResult:
        account, name = self.accounts[account_id], function.__name__
        try:
            lease = self.ledger.work.claim(account, job_id, fence, name)
            if lease is None:
                return StepResult()
            result = run_and_record(name, lease, lambda: self._run_leased(function, account, lease))
        except LedgerUnavailable as error:
            # The lease expires, and the step runs again.
            log.warning("%s: %s", name, error, extra={"job": job_id})
            return StepResult("ledger unavailable")
        log.info("%s: %s", name, result.status or "lease lost", extra=_ids(lease))
        return result

    def _run_leased(self, function: StepFunction, account: Account, lease: Lease) -> StepResult:
        self._paces[account.id].is_clear = not lease.paced
        span = tracing.span(f"docferry.{function.__name__}", lease.job.trace, {"docferry.job.id": lease.job.id})
        with span, self._keeper.holding(lease):
            job, order = lease.job, Order.of(lease.job, account.service, lease.conversion)
            provider, destination = self.provider(account), Destination(job, order.receipt)
            lease = replace(lease, free=declared(provider, "free"))
            return Step(job, lease.conversion, lease, provider, order, destination, self.store).run(function)

    def _keep_leases(self) -> None:
        while True:
            time.sleep(RENEW_EVERY)
            try:
                self._keeper.look()
                if self._answers:
                    answers, self._answers = self._answers, Counter()
                    self.ledger.work.count(answers)
            except Exception as error:
                # Without this thread, the process would lose every lease and notice no hang.
                if not isinstance(error, LedgerUnavailable):
                    log.exception("The thread that renews leases met an error, and carries on.")


def run_and_record(name: str, lease: Lease, attempt: Callable[[], StepResult]) -> StepResult:
    try:
        return attempt()
    except Interrupted:
        return lease.record_failure(Trouble(DocferryError("The step was interrupted."), "interrupted"))
    except LedgerUnavailable:
        raise
    except DocferryError as error:
        # Another worker may have the configuration that this one lacks.
        trouble = Trouble(error, "job") if isinstance(error, ConfigurationError) else Trouble.of(error)
    except Trouble as raised:
        trouble = raised
    log.warning("%s: %s: %s", name, trouble.error.code, trouble, extra=_ids(lease))
    return replace(lease.record_failure(trouble), trouble=trouble.error.code)


def _ids(lease: Lease) -> dict[str, str | None]:
    return {"job": lease.job.id, "remote_id": lease.conversion.remote_id}
