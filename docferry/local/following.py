"""How far the jobs that a command waits for have got."""

import time
from collections.abc import Collection, Iterable

from docferry.client.batch import Batch
from docferry.errors import NotFound
from docferry.ledger import Ledger
from docferry.model.job import JobRecord, Status


class Following:
    """Counts only the jobs that were unfinished when they were added."""

    def __init__(self, ledger: Ledger, jobs: Iterable[JobRecord] = ()) -> None:
        self._reports, self._started = ledger.reports, time.monotonic()
        #: The pages of each unfinished job, by its id.
        self.open: dict[str, int] = {}
        self.total = self.pages = self.pages_ended = self.failed = self.erased = 0
        self._epoch: str | None = None
        self.add(jobs)

    def add(self, jobs: Iterable[JobRecord]) -> None:
        if not self.open:
            self._epoch = self._reports.epoch()
        for job in jobs:
            if not job.status.finished and job.id not in self.open:
                self.open[job.id] = job.pages
                self.total, self.pages = self.total + 1, self.pages + job.pages

    @property
    def ended(self) -> int:
        return self.total - len(self.open)

    @property
    def seconds_left(self) -> float | None:
        """At the pace of the pages that have ended."""
        if not self.pages_ended:
            return None
        return (time.monotonic() - self._started) * (self.pages - self.pages_ended) / self.pages_ended

    def update(self) -> list[JobRecord]:
        """Returns the jobs that have ended since the last call. Raises NotFound if Redis has lost them."""
        read = self._read()
        ended = [job for job in read.values() if job and job.status.finished and job.id in self.open]
        for job in ended:
            self.pages_ended += self.open.pop(job.id)
            self.failed += job.status != Status.SUCCEEDED
        for job_id in [job_id for job_id, job in read.items() if not job and job_id in self.open]:
            self.pages_ended += self.open.pop(job_id)
            self.erased += 1
        return ended

    def _read(self) -> dict[str, JobRecord | None]:
        """By id, with None for a job that was erased."""
        epoch, jobs = self._reports.epoch(), self._records(self.open)
        if None in jobs.values() and not (self._epoch and self._epoch == self._reports.epoch()):
            raise NotFound("Redis has lost a job.")
        self._epoch = epoch
        return jobs

    def _records(self, ids: Collection[str]) -> dict[str, JobRecord | None]:
        return dict.fromkeys(ids) | {job.id: job for job in self._reports.each_job(ids)}


class FollowingBatch(Following):
    """A batch lists its jobs as they end, so a look costs the same however large it is."""

    def __init__(self, ledger: Ledger, batch: Batch) -> None:
        self._batch, self._seen = batch, len(ledger.reports.batch_ended(batch.id, 0))
        super().__init__(ledger, ledger.reports.each_job(ledger.reports.batch_members(batch.id, "open")))

    def _read(self) -> dict[str, JobRecord | None]:
        self._batch.reload()
        ids = self._reports.batch_ended(self._batch.id, self._seen)
        jobs = self._records(ids)
        self._seen += len(ids)
        return jobs
