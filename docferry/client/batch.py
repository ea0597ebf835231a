"""A handle on a batch."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import batched
from typing import Self

from docferry.client import retries
from docferry.client.job import Job
from docferry.client.waiting import Waitable
from docferry.errors import DocferryError, NotFound
from docferry.ledger import Ledger
from docferry.ledger.jobs import CHUNK, Action
from docferry.model.batch import BatchView, Row, Summary
from docferry.model.job import JobRecord
from docferry.model.records import BatchRecord


def find_batch(ledger: Ledger, batch_id: str) -> BatchRecord:
    if found := ledger.reports.batches([batch_id]):
        return found[0]
    raise NotFound(f"There is no batch {batch_id[:40]!r}. Finished batches are dropped after the retention time.")


def open_refusals(ledger: Ledger, newest: dict[tuple[str, str | None, str | None], int]) -> Iterator[Row[Job]]:
    """Each source and output's last refusal, unless `newest` has a later job's sequence number for it."""
    for batch, row in ledger.reports.refusals(ledger.reports.batch_ids()):
        if newest.get((row.source, row.to, row.translate), 0) < batch.seq:
            newest[row.source, row.to, row.translate] = batch.seq
            yield row


def jobs_to_retry(ledger: Ledger, batch: Batch, redo: bool) -> Iterable[JobRecord]:
    if redo:
        return [job.record for job in batch.jobs if job.incomplete]
    return ledger.reports.each_job(ledger.reports.batch_members(batch.id, "missing"))


@dataclass(frozen=True, slots=True)
class _Member:
    """As much of a job's record as it takes to pause or cancel a batch. A large one is read several times faster so."""

    id: str
    seq: int
    batch: str | None = None
    paused: bool | None = None
    owner: str | None = None


class Batch(BatchView, Waitable):
    """`rows`, `jobs` and `summary` read the ledger each time."""

    def __init__(self, ledger: Ledger, record: BatchRecord) -> None:
        super().__init__(record)
        self._ledger, self._account_id = ledger, record.account

    def rows(self, span: tuple[int, int | None] = (0, None), only_missing: bool = False) -> Iterator[Row[Job]]:
        reports = self._ledger.reports
        for rows in batched(reports.batch_rows(self.record, self._view, span, only_missing), CHUNK, strict=False):
            reports.with_outlooks(row.job for row in rows if row.job)
            yield from rows

    @property
    def jobs(self) -> list[Job]:
        return [row.job for row in self.rows() if row.job]

    @property
    def summary(self) -> Summary:
        rows = self._ledger.reports.batch_rows(self.record, self._view)
        return Summary(rows, self.record.passed_over, self.record.created)

    def reload(self) -> Self:
        super().__init__(find_batch(self._ledger, self.id))
        return self

    def _look(self) -> str | None:
        return None if self.reload().status.finished else f"Batch {self.id} has {self.unfinished} unfinished."

    def cancel(self, *, abandon: bool = False) -> list[Job]:
        """As `Job.cancel`, for each job. Returns the jobs that were unfinished, as they now stand."""
        self._ledger.jobs.hold_batch("cancel", self.id)
        return self._control("abandon" if abandon else "cancel")

    def pause(self) -> Self:
        """Also holds the jobs that its submit has yet to record."""
        self._ledger.jobs.hold_batch("pause", self.id)
        # That doesn't reach the jobs that it only repeats, or those that were resumed by themselves.
        self._control("pause", lambda job: job.batch != self.id or job.paused is False)
        return self

    def resume(self) -> Self:
        self._ledger.jobs.hold_batch("resume", self.id)
        self._control("resume", lambda job: job.batch != self.id or bool(job.paused or job.owner))
        return self

    def retry(self, *, pay: bool = False, redo: bool = False) -> list[tuple[Job, DocferryError | None]]:
        """Retries each failed or cancelled job, or redoes each incomplete one. A refusal comes with its reason."""
        proofs = retries.look_for_payments(self._ledger, jobs_to_retry(self._ledger, self, redo))
        outcomes = retries.retry(self._ledger, proofs, pay, redo)
        self.reload()
        return [(Job(self._ledger, outcome.job), outcome.error) for outcome in outcomes if outcome.job]

    def _view(self, record: JobRecord, repeated: bool) -> Job:
        return Job(self._ledger, record, repeated)

    def _control(self, action: Action, wanted: Callable[[_Member], bool] = bool) -> list[Job]:
        # Last first, so that a job that makes room doesn't start one that is about to be stopped.
        reports = self._ledger.reports
        unfinished = filter(wanted, reports.each(_Member, reports.batch_members(self.id, "open")))
        ids = [job.id for job in sorted(unfinished, key=lambda job: job.seq, reverse=action != "resume")]
        outcomes = list(self._ledger.jobs.control(action, ids))
        self.reload()
        return [Job(self._ledger, outcome.job) for outcome in outcomes if outcome.job]
