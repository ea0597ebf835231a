"""A job as callers see it."""

from datetime import datetime
from pathlib import Path
from typing import Any, cast

from docferry.errors import DocferryError
from docferry.model.blockers import trouble_of
from docferry.model.job import INCOMPLETE, MAIN_FILE, PRIORITIES, JobRecord, Part, Priority, Status
from docferry.model.public import JobDict
from docferry.model.records import Outlook, Progress
from docferry.model.reports import JobReport
from docferry.model.text import moment, timestamp


class JobView:
    """How a job stood when it was last read."""

    def __init__(self, record: JobRecord, repeated: bool = False) -> None:
        self.record, self.outlook = record, Outlook()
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
    def charged_pages(self) -> int:
        """The pages of each launch that it paid for. 0 if it shared another job's, or its result was already there."""
        return self.record.charged

    @property
    def tenant(self) -> str | None:
        return self.record.tenant

    @property
    def metadata(self) -> dict[str, str]:
        return dict(self.record.metadata)

    @property
    def budget(self) -> str | None:
        return self.record.budget

    @property
    def created_at(self) -> datetime:
        return moment(self.record.created)

    @property
    def parameters(self) -> dict[str, str | bool]:
        return self.record.parameters.to_dict()

    @property
    def priority(self) -> Priority:
        return PRIORITIES[self.record.priority]

    @property
    def position(self) -> int | None:
        """Its place in line for a slot, where 1 is next. Far back in a backlog it is an estimate."""
        return self.outlook.position

    @property
    def eta(self) -> float | None:
        """The seconds until its conversion is expected to end, if no other job arrives."""
        return None if self.outlook.eta is None else round(self.outlook.eta / 1000, 1)

    @property
    def parts(self) -> list[Part]:
        """Each has its `range`, `pages`, `status`, `remote_id` and `error`. A job that isn't split has none."""
        return list(self.record.split_parts)

    @property
    def progress(self) -> Progress | None:
        """`pages_done` of `pages`, where the service has said how far it is or some parts are done."""
        converted = (Status.DOWNLOADING, Status.SUCCEEDED)
        if self.status in converted:
            return Progress(self.pages, self.pages) if self.pages else None
        if not self.parts:
            return self.outlook.progress
        done = sum(part.pages for part in self.parts if part.status in converted)
        return Progress(done + (self.outlook.progress.pages_done if self.outlook.progress else 0), self.pages)

    @property
    def output(self) -> Path | str | None:
        """The delivered file, with a Markdown result's assets beside it. A Path, or a URL on an object store."""
        location = self.record.output
        if location and self.record.is_folder:
            location = f"{location}/{MAIN_FILE}"
        return Path(location) if location and location.startswith("/") else location

    @property
    def result_url(self) -> str | None:
        return f"/v1/jobs/{self.id}/result" if self.record.output else None

    @property
    def already_there(self) -> bool:
        """The result was delivered before this submit, which cost nothing."""
        return self.record.already_there or (self._ended_earlier and self.status == Status.SUCCEEDED)

    @property
    def error(self) -> DocferryError | None:
        error, ended = self.record.error, self.record.ended
        if error and (done := self.progress) and done.pages_done:
            missing = ",".join(part.range for part in self.parts if part.status != Status.SUCCEEDED)
            kept = f"The other {done.pages_done:,} pages are kept, and won't be bought again."
            error = error.within(f"The parts with pages {missing} are missing: $cause. {kept}")
        if not (error and ended and (self.record.failed_earlier or self._ended_earlier)):
            return error
        how = "failed earlier" if self.record.failed_earlier else f"ended earlier ({moment(ended):%Y-%m-%d %H:%M} UTC)"
        hint = "" if error.remedy == "retry_paying" else ". To try again: $remedy"
        return error.within(f"Not run again, since it {how}: $cause{hint}", "retry_paying", job=self.id)

    @property
    def trouble(self) -> DocferryError | None:
        """Why an unfinished job waits, unless it only waits for its turn."""
        record, outlook = self.record, self.outlook
        return trouble_of(record.trouble or outlook.trouble, outlook.blocker, record.account, outlook.at)

    @property
    def paused(self) -> bool:
        """Whether it or its batch is paused."""
        return self.outlook.paused

    @property
    def warnings(self) -> list[DocferryError]:
        return list(self.record.warnings)

    @property
    def incomplete(self) -> DocferryError | None:
        """The warning that its result lacks part of the source, if it has that."""
        return next((warning for warning in self.record.warnings if warning.code == INCOMPLETE), None)

    @property
    def why_not_cancelled(self) -> DocferryError | None:
        """After a cancel: what keeps the job from being cancelled."""
        if self.status == Status.CANCELLED:
            return None
        if self.status.finished:
            return DocferryError(f"The job has already {self.status}.", code="already_ended")
        if self.record.cancel and self.record.cancel.code == "abandoned":
            message = "The job's delivery is stuck. It will be given up once its result is safe in the store."
            return DocferryError(message, code="cancel_pending")
        if any(part.status == Status.CANCELLED for part in self.parts):
            message = "Its unlaunched parts are cancelled. The job ends once the others are safe in the store."
            return DocferryError(message, code="cancel_pending")
        if self.status in (Status.RUNNING, Status.DOWNLOADING):
            message = "The job is launched, and the service has no cancel. Its result will still be delivered."
            return DocferryError(message, code="already_launched")
        return DocferryError("The job will be cancelled, unless it proves to be launched.", code="cancel_pending")

    def to_dict(self) -> JobDict:
        return cast(JobDict, JobReport.of(self).model_dump())

    def timeline(self) -> list[dict[str, Any]]:
        events = [(self.record.created, "submitted"), *self.record.timeline]
        return [{"at": timestamp(at), "event": event} for at, event in events]
