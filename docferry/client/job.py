"""A job as callers see it."""

from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from docferry import errors
from docferry.client.mounts import prepare_output
from docferry.client.waiting import Waitable, pauses
from docferry.errors import DocferryError, NotFound
from docferry.files import locations
from docferry.files.results.folder import OutputFolder, host_marker
from docferry.ledger import Ledger
from docferry.ledger.jobs import Action
from docferry.model.job import MAIN_FILE, PRIORITIES, JobRecord, Status


def moment(milliseconds: int) -> datetime:
    return datetime.fromtimestamp(milliseconds / 1000, UTC)


def timestamp(milliseconds: int | None) -> str | None:
    return moment(milliseconds).isoformat(timespec="milliseconds") if milliseconds else None


def find_job(ledger: Ledger, job_id: str) -> JobRecord:
    if record := ledger.reports.jobs([job_id])[0]:
        return record
    raise NotFound(f"There is no job {job_id[:40]!r}. Finished jobs are dropped after the retention time.")


class JobView:
    """How a job stood when it was last read."""

    def __init__(self, record: JobRecord, repeated: bool = False) -> None:
        self.record = record
        #: The submit that gave this handle found the job already recorded.
        self.repeated = repeated
        self._ended_earlier = repeated and record.status.finished

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id} {self.status} {self.record.name!r}>"

    @property
    def id(self) -> str:
        return self.record.id

    @property
    def status(self) -> Status:
        return self.record.status

    @property
    def source(self) -> str:
        """The file's location, or the name that was given with its bytes."""
        return self.record.source if self.record.source.endswith(f"/{self.record.name}") else self.record.name

    @property
    def pages(self) -> int:
        return self.record.pages

    @property
    def output(self) -> Path | str | None:
        """The delivered file, with a Markdown result's assets beside it. A Path, or a URL on an object store."""
        location = self.record.output
        if location and self.record.is_folder:
            location = locations.join(location, MAIN_FILE)
        return Path(location) if location and locations.is_local(location) else location

    @property
    def already_there(self) -> bool:
        """The result was delivered before this submit, which cost nothing."""
        return self.record.already_there or (self._ended_earlier and self.status == Status.SUCCEEDED)

    @property
    def error(self) -> DocferryError | None:
        shape = self.record.error
        if shape is None:
            return None
        if self._ended_earlier and self.record.ended and not shape["message"].startswith("Not run again"):
            hint = "" if "docferry retry" in shape["message"] else f" To try again: docferry retry {self.id} --pay"
            when = f"{moment(self.record.ended):%Y-%m-%d %H:%M} UTC"
            shape = {**shape, "message": f"Not run again, since it ended earlier ({when}): {shape['message']}{hint}"}
        return errors.from_dict(shape)

    @property
    def trouble(self) -> DocferryError | None:
        """Why an unfinished job is waiting to try again, if it is."""
        return errors.from_dict(self.record.trouble) if self.record.trouble else None

    @property
    def warnings(self) -> list[DocferryError]:
        return [errors.from_dict(shape) for shape in self.record.warnings]

    @property
    def why_not_cancelled(self) -> DocferryError | None:
        """After a cancel: what keeps the job from being cancelled."""
        if self.status == Status.CANCELLED:
            return None
        if self.status.finished:
            return DocferryError(f"The job has already {self.status}.", code="already_ended")
        if self.status in (Status.RUNNING, Status.DOWNLOADING):
            message = "The job is launched, and the service has no cancel. Its result will still be delivered."
            return DocferryError(message, code="already_launched")
        return DocferryError("The job will be cancelled, unless it proves to be launched.", code="cancel_pending")

    def to_dict(self) -> dict[str, Any]:
        record, error, output = self.record, self.error, self.output
        return {
            "id": record.id,
            "status": str(record.status),
            "source": self.source,
            "name": record.name,
            "parameters": record.parameters.to_dict(),
            "pages": record.pages,
            "priority": PRIORITIES[record.priority],
            "account": record.account,
            "batch": record.batch,
            "budget": record.budget,
            "idempotency_key": record.key,
            "remote_id": record.remote_id,
            "output": output and str(output),
            "already_there": self.already_there,
            "error": error and error.to_dict(),
            "trouble": record.trouble,
            "warnings": list(record.warnings),
            "refund": record.refund,
            "paused": record.paused,
            "cancel_requested": record.cancel is not None,
            "created_at": timestamp(record.created),
            "ended_at": timestamp(record.ended),
        }

    def timeline(self) -> list[dict[str, Any]]:
        events = [(self.record.created, "submitted"), *self.record.timeline]
        return [{"at": timestamp(at), "event": event} for at, event in events]


class Job(JobView, Waitable):
    """A handle on a job. Its attributes change only when one of its methods is called."""

    def __init__(self, ledger: Ledger, record: JobRecord, repeated: bool = False) -> None:
        super().__init__(record, repeated)
        self._ledger = ledger

    def reload(self) -> Self:
        self.record = find_job(self._ledger, self.id)
        return self

    def waiting(self, timeout: float | None = None) -> Iterator[float]:
        def look() -> str | None:
            return None if self.reload().status.finished else f"Job {self.id} is still {self.status}."

        return pauses(self._ledger, self.record.account, timeout, look)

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
        if outcome.error:
            raise outcome.error
        return self
