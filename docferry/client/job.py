"""A handle on a job."""

from typing import Any, Self

from docferry.client.mounts import prepare_output
from docferry.client.waiting import Waitable
from docferry.errors import NotFound
from docferry.files.results.folder import OutputFolder, host_marker
from docferry.ledger import Ledger
from docferry.ledger.jobs import Action
from docferry.model.job import JobRecord, Status
from docferry.model.job_view import JobView
from docferry.model.records import Forecast


def find_job(ledger: Ledger, job_id: str) -> JobRecord:
    if record := ledger.reports.jobs([job_id])[0]:
        return record
    raise NotFound(f"There is no job {job_id[:40]!r}. Finished jobs are dropped after the retention time.")


class Job(JobView, Waitable):
    """Its attributes change only when one of its methods is called."""

    def __init__(self, ledger: Ledger, record: JobRecord, repeated: bool = False) -> None:
        super().__init__(record, repeated)
        self._ledger, self._account_id = ledger, record.account

    def reload(self) -> Self:
        self.record = find_job(self._ledger, self.id)
        add_forecasts(self._ledger, [self])
        return self

    def _look(self) -> str | None:
        return None if self.reload().status.finished else f"Job {self.id} is still {self.status}."

    def cancel(self, *, abandon: bool = False) -> bool:
        """Whether the job is now cancelled. A launched job can't be stopped, so its result is still delivered.

        If that delivery is stuck, the job ends once the result is safe in the store. `abandon` ends it at once,
        even if the result has yet to be fetched.
        """
        return self._control("abandon" if abandon else "cancel").status == Status.CANCELLED

    def retry(self, *, pay: bool = False) -> Self:
        """Delivers the result again if it can be had. Only `pay` buys a new one; raises PaymentRequired if it must."""
        prepare_output(self._ledger, OutputFolder.of(self.record))
        self._control("retry", pay=pay, marker=host_marker())
        self._ended_earlier = False
        return self

    def pause(self) -> Self:
        return self._control("pause")

    def resume(self) -> Self:
        return self._control("resume")

    def _control(self, action: Action, **details: Any) -> Self:
        (outcome,) = self._ledger.jobs.control(action, [self.id], **details)
        self.record = outcome.job or find_job(self._ledger, self.id)
        add_forecasts(self._ledger, [self])
        if outcome.error:
            raise outcome.error
        return self


def add_forecasts(ledger: Ledger, jobs: list[Job]) -> list[Job]:
    """Gives the jobs their `position` and `eta`, and returns them."""
    unfinished = [job.id for job in jobs if not job.status.finished]
    forecasts = dict(zip(unfinished, ledger.reports.forecasts(unfinished), strict=True))
    for job in jobs:
        job.forecast = forecasts.get(job.id, Forecast())
    return jobs
