"""What the API answers. A field that isn't named here never leaves the server, and no path is named here."""

from typing import Annotated, Any, Generic, Literal, Self, TypeVar

from fastapi import Path, Query
from pydantic import AfterValidator, BaseModel, Field, ValidationInfo, field_validator

from docferry.client import batch
from docferry.client.job import JobView
from docferry.errors import DocferryError
from docferry.ledger.outbox import OutboxState
from docferry.model.job import Priority, Status
from docferry.model.text import printable
from docferry.web.wording import FIELD_NAMES, OWN_MESSAGES, for_callers

_ID = r"^[A-Za-z0-9_]{1,64}$"
_Item = TypeVar("_Item")

Id = Annotated[str, Path(pattern=_ID)]
Cursor = Annotated[str | None, Query(pattern=_ID, description="`next_cursor` of the page before.")]
Limit = Annotated[int, Query(ge=1, le=500)]

FileName = Annotated[str, AfterValidator(lambda location: printable(location.rpartition("/")[2]))]
Time = Annotated[str, Field(json_schema_extra={"format": "date-time"})]
Wording = Annotated[str, AfterValidator(for_callers)]


class Error(BaseModel):
    code: str
    message: str
    retryable: bool = False
    field: str | None = Field(None, exclude_if=lambda field: field is None)

    @field_validator("message")
    @classmethod
    def _reword(cls, message: str, info: ValidationInfo) -> str:
        return OWN_MESSAGES.get(info.data["code"]) or for_callers(message)

    @field_validator("field")
    @classmethod
    def _rename(cls, field: str | None) -> str | None:
        return field and FIELD_NAMES.get(field, field)


class Problem(BaseModel):
    error: Error


class Items(BaseModel, Generic[_Item]):
    items: list[_Item]


class Page(Items[_Item], Generic[_Item]):
    next_cursor: str | None

    @classmethod
    def of(cls, found: list[Any], limit: int) -> Self:
        """`found` has one more than `limit` if another page follows."""
        return cls(items=found[:limit], next_cursor=found[limit - 1].id if found[limit:] else None)


class Event(BaseModel):
    at: Time
    event: str


class Job(BaseModel):
    id: str
    status: Status
    name: FileName
    parameters: dict[str, str | bool]
    pages: int
    priority: Priority
    account: str
    batch: str | None
    budget: str | None
    idempotency_key: str | None
    remote_id: str | None
    result_url: str | None
    error: Error | None
    trouble: Error | None = Field(description="Why an unfinished job is waiting to try again.")
    warnings: list[Error]
    refund: str | None
    paused: bool
    cancel_requested: bool
    created_at: Time
    ended_at: Time | None
    timeline: list[Event]

    @classmethod
    def of(cls, job: JobView) -> Self:
        return cls(**job.to_dict(), timeline=job.timeline(), result_url=_result_url(job))


def _result_url(job: JobView | None) -> str | None:
    return f"/v1/jobs/{job.id}/result" if job and job.record.temporary_out and job.output else None


class Outcome(BaseModel):
    """What became of a cancel or a retry. `error` says why it wasn't done."""

    job: Job
    error: Error | None

    @classmethod
    def of(cls, job: JobView, error: DocferryError | None) -> Self:
        return cls(job=Job.of(job), error=error and error.to_dict())


class Row(BaseModel):
    source: FileName
    to: str | None
    translate: str | None
    pages: int | None
    outcome: str = Field(description="delivered, already_there, refused, or the job's status.")
    error: Error | None
    job: str | None
    result_url: str | None

    @classmethod
    def of(cls, row: batch.Row) -> Self:
        return cls(**row.to_dict(), result_url=_result_url(row.job))


class MissingOutput(Error):
    source: FileName
    to: str | None
    translate: str | None
    job: str | None


class Summary(BaseModel):
    counts: dict[str, int]
    pages_delivered: int
    warnings: list[MissingOutput]


class Batch(BaseModel):
    id: str
    status: Status
    account: str
    total: int
    unfinished: int
    missing: int
    created_at: Time
    ended_at: Time | None


class BatchInFull(Batch):
    rows: list[Row]
    summary: Summary

    @classmethod
    def of(cls, whole: batch.Batch) -> Self:
        rows = list(whole.rows())
        return cls(**whole.to_dict(), rows=list(map(Row.of, rows)), summary=batch.Summary.of(rows, {}).to_dict())


class PlannedRow(BaseModel):
    source: FileName
    action: Literal["convert", "skip", "refuse"]
    pages: int | None
    reason: Wording | None


class Plan(BaseModel):
    documents: int
    pages: int
    rows: list[PlannedRow]


class Attempt(BaseModel):
    at: Time
    state: OutboxState
    http_status: int | None
    detail: str | None


class Delivery(BaseModel):
    id: str = Field(description="The `webhook-id` header of every attempt.")
    type: str
    subject: str
    url: str
    state: OutboxState
    attempts: int
    created_at: Time
    log: list[Attempt]


class Budget(BaseModel):
    name: str
    pages: int
    held: int
    spent: int
    left: int


class Cause(BaseModel):
    code: str
    message: Wording
    action: Wording


class Slot(BaseModel):
    job: str | None = Field(description="Null for another program's task.")
    name: FileName
    remote_id: str | None
    seconds: float
    overdue: bool


class Worker(BaseModel):
    host: str
    pid: int


class AccountStatus(BaseModel):
    account: str
    service: str
    causes: list[Cause] = Field(description="What holds work up, and what to do about it.")
    paused: bool
    counts: dict[str, int]
    slots: int
    holders: list[Slot]
    workers: list[Worker]
    troubled: int
    oldest_wait_seconds: float
