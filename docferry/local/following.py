"""How far the jobs that a command waits for have got."""

import time
from collections.abc import Iterable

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
        self.total = self.pages = self.pages_ended = self.failed = 0
        self.add(jobs)

    def add(self, jobs: Iterable[JobRecord]) -> None:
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
        ended = {job.id: job for job in self._read() if job.status.finished and job.id in self.open}
        for job in ended.values():
            self.pages_ended += self.open.pop(job.id)
            self.failed += job.status != Status.SUCCEEDED
        return list(ended.values())

    def _read(self) -> list[JobRecord]:
        jobs = list(self._reports.each_job(self.open))
        if len(jobs) < len(self.open):
            raise NotFound("A job is gone.")
        return jobs


class FollowingBatch(Following):
    """A batch lists its jobs as they end, so a look costs the same however large it is."""

    def __init__(self, ledger: Ledger, batch: Batch) -> None:
        self._batch, self._seen = batch, len(ledger.reports.batch_ended(batch.id, 0))
        super().__init__(ledger, ledger.reports.each_job(ledger.reports.batch_members(batch.id, "open")))

    def _read(self) -> list[JobRecord]:
        self._batch.reload()
        ids = self._reports.batch_ended(self._batch.id, self._seen)
        jobs = list(self._reports.each_job(ids))
        self._seen += len(ids)
        return jobs
