"""A handle on a job."""

from typing import Any, BinaryIO, Self

from docferry.client import retries
from docferry.client.erasure import erase
from docferry.client.waiting import Waitable
from docferry.errors import InvalidRequest, NotFound
from docferry.files import locations
from docferry.files.results import reading
from docferry.ledger import Ledger
from docferry.ledger.jobs import Action, Outcome
from docferry.model.job import JobRecord, Status
from docferry.model.job_view import JobView


def find_job(ledger: Ledger, job_id: str) -> JobRecord:
    # Steps and logs name a part by its job's id, a hyphen and a number.
    if record := ledger.reports.jobs([job_id.partition("-")[0]])[0]:
        return record
    raise NotFound(f"There is no job {job_id[:40]!r}. Finished jobs are dropped after the retention time.")


class Job(JobView, Waitable):
    """Its attributes change only when one of its methods is called."""

    def __init__(self, ledger: Ledger, record: JobRecord, repeated: bool = False) -> None:
        super().__init__(record, repeated)
        self._ledger, self._account_id = ledger, record.account

    def reload(self) -> Self:
        self.record = find_job(self._ledger, self.id)
        self._ledger.reports.with_outlooks([self], forecast=True)
        return self

    def _look(self) -> str | None:
        return None if self.reload().status.finished else f"Job {self.id} is still {self.status}."

    def open(self, asset: str | None = None) -> BinaryIO:
        """The result, wherever it was delivered. For Markdown that is `document.md`, or the asset that it links to."""
        record = self.reload().record
        return reading.open_part(record, reading.delivered(self), asset, packed=not record.is_folder).file

    def read_text(self) -> str:
        """The Markdown, or a task's JSON."""
        if (to := self.record.parameters.to) not in ("markdown", "json"):
            raise InvalidRequest(f"The result is {to}, which isn't text. Use open().")
        with self.open() as file, locations.reaching(str(self.record.output)):
            return file.read().decode(errors="replace")

    def cancel(self, *, abandon: bool = False) -> bool:
        """Whether the job is now cancelled. A launched job can't be stopped, so its result is still delivered.

        If that delivery is stuck, the job ends once the result is safe in the store. `abandon` ends it at once,
        even if the result has yet to be fetched.
        """
        return self._control("abandon" if abandon else "cancel").status == Status.CANCELLED

    def retry(self, *, pay: bool = False, redo: bool = False) -> Self:
        """Delivers the result again if it can be had. Only `pay` buys a new one; raises PaymentRequired if it must.

        `redo` replaces the result that a job has with a new one, and moves the old one aside.
        """
        self._take(*retries.retry(self._ledger, retries.look_for_payments(self._ledger, [self.record]), pay, redo))
        self._ended_earlier = False
        return self

    def delete(self) -> dict[str, Any]:
        """Erases the job and its files in the store, as `Client.forget` does."""
        return erase(self._ledger, jobs=[self.id])

    def pause(self) -> Self:
        return self._control("pause")

    def resume(self) -> Self:
        return self._control("resume")

    def _control(self, action: Action) -> Self:
        return self._take(*self._ledger.jobs.control(action, [self.id]))

    def _take(self, outcome: Outcome) -> Self:
        self.record = outcome.job or find_job(self._ledger, self.id)
        self._ledger.reports.with_outlooks([self], forecast=True)
        if outcome.error:
            raise outcome.error
        return self
