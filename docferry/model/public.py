"""The types of the dictionaries that applications get. Each has the fields of its report in reports.py."""

from typing import Any, Literal, NotRequired, ReadOnly, TypedDict

from docferry.model.job import Priority

#: What `to` may be.
type To = Literal["markdown", "md", "epub", "pdf"]
type StatusName = Literal["queued", "staging", "ready", "running", "downloading", "succeeded", "failed", "cancelled"]


class ErrorDict(TypedDict):
    code: str
    message: str
    retryable: bool
    field: NotRequired[str]


class ProgressDict(TypedDict):
    pages_done: int
    pages: int


class PartDict(TypedDict):
    range: str
    pages: int
    status: StatusName
    remote_id: str | None
    error: ErrorDict | None


class Outcome(TypedDict):
    """The result of `convert`. A document that was refused has no id, account or time of creation."""

    id: ReadOnly[str | None]
    account: ReadOnly[str | None]
    created_at: ReadOnly[str | None]
    status: StatusName
    source: str
    name: str
    parameters: dict[str, str | bool]
    pages: int
    charged_pages: int
    priority: Priority
    batch: str | None
    budget: str | None
    tenant: str | None
    metadata: dict[str, str]
    idempotency_key: str | None
    remote_id: str | None
    output: str | None
    result_url: str | None
    already_there: bool
    error: ErrorDict | None
    trouble: ErrorDict | None
    warnings: list[ErrorDict]
    position: int | None
    eta: float | None
    progress: ProgressDict | None
    parts: list[PartDict]
    refund: str | None
    paused: bool
    cancel_requested: bool
    ended_at: str | None
    timeline: list[dict[str, str]]


class JobDict(Outcome):
    id: str
    account: str
    created_at: str


class BatchDict(TypedDict):
    id: str
    status: StatusName
    account: str
    total: int
    unfinished: int
    missing: int
    created_at: str
    ended_at: str | None


class _EndedBatch(BatchDict):
    summary: dict[str, Any]


class JobEvent(TypedDict):
    type: Literal["job.succeeded", "job.failed", "job.cancelled"]
    timestamp: str
    data: JobDict


class BatchEvent(TypedDict):
    type: Literal["batch.succeeded", "batch.failed"]
    timestamp: str
    data: _EndedBatch


type Event = JobEvent | BatchEvent


class _Pages(TypedDict):
    account: str
    charged_pages: int
    failed_pages: int
    refunded_pages: int
    billable_pages: int


class UsageDict(_Pages):
    group: str | None
    conversions: int


class PaymentDict(_Pages):
    id: str
    paid_at: str
    tenant: str | None
    budget: str | None
    job: str | None
    remote_id: str | None
