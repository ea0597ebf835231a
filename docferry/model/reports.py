"""What a report says of each thing: in `to_dict()`, `--json`, webhooks and, as far as it allows, the HTTP API."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AliasPath, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, model_validator

from docferry.model.job import Priority, Status
from docferry.model.text import timestamp
from docferry.wording import COMMAND_LINE, Wording

DeliveryState = Literal["pending", "delivered", "failed"]
PlannedAction = Literal["convert", "skip", "refuse"]

Location = Annotated[str, BeforeValidator(lambda location, info: info.context.location(str(location)))]
Time = Annotated[
    str,
    BeforeValidator(lambda time: time if isinstance(time, str) else timestamp(time)),
    Field(json_schema_extra={"format": "date-time"}),
]


def read_at(*path: str) -> Any:
    """A field that is read from further inside the thing, and is null where that is missing."""
    # A plain default would be in the OpenAPI file, even for a field that is never null.
    return Field(default_factory=lambda: None, validation_alias=AliasPath(*path))


class Report(BaseModel):
    """Reads its fields from the thing's attributes."""

    model_config = ConfigDict(
        from_attributes=True,
        use_enum_values=True,
        defer_build=True,
        json_schema_serialization_defaults_required=True,
    )
    wording: ClassVar[Wording] = COMMAND_LINE

    @classmethod
    def of(cls, thing: Any, wording: Wording | None = None) -> Self:
        return cls.model_validate(thing, context=wording or cls.wording)


class Worded(Report):
    """The report of a thing that puts itself into words."""

    @model_validator(mode="before")
    @classmethod
    def _word(cls, thing: Any, info: ValidationInfo) -> Any:
        return thing.to_dict(info.context)


class Error(Worded):
    code: str
    message: str
    retryable: bool
    field: str | None = Field(None, exclude_if=lambda field: field is None)


class Event(Report):
    at: Time
    event: str


class ProgressReport(Report):
    pages_done: int
    pages: int


class PartReport(Report):
    range: str = Field(description="Its pages, by their numbers in the source.")
    pages: int
    status: Status
    remote_id: str | None
    error: Error | None


class JobReport(Report):
    id: str
    status: Status
    source: Location
    name: Location = read_at("record", "name")
    parameters: dict[str, str | bool]
    pages: int
    charged_pages: int = Field(description="0 if it shared another job's conversion, or was already there.")
    priority: Priority
    account: str = read_at("record", "account")
    batch: str | None = read_at("record", "batch")
    budget: str | None = read_at("record", "budget")
    tenant: str | None = read_at("record", "tenant")
    metadata: dict[str, str] = read_at("record", "metadata")
    idempotency_key: str | None = read_at("record", "key")
    remote_id: str | None = read_at("record", "remote_id")
    output: Location | None
    result_url: str | None = Field(description="Where the HTTP API has the result.")
    already_there: bool
    error: Error | None
    trouble: Error | None = Field(description="Why an unfinished job waits, unless it only waits for its turn.")
    warnings: list[Error]
    position: int | None = Field(description="Its place in line for a slot, where 1 is next.")
    eta: float | None = Field(description="The seconds until its conversion is expected to end.")
    progress: ProgressReport | None
    parts: list[PartReport] = Field(description="Empty unless it is split.")
    refund: str | None = read_at("record", "refund")
    paused: bool
    cancel_requested: Annotated[bool, BeforeValidator(bool)] = read_at("record", "cancel")
    created_at: Time = read_at("record", "created")
    ended_at: Time | None = read_at("record", "ended")
    timeline: Annotated[list[Event], BeforeValidator(lambda read: read())]


class BatchReport(Report):
    id: str
    status: Status
    account: str = read_at("record", "account")
    total: int
    unfinished: int
    missing: int
    created_at: Time = read_at("record", "created")
    ended_at: Time | None = read_at("record", "ended")


class RowReport(Report):
    source: Location
    to: str | None
    translate: str | None
    pages: int | None
    outcome: str = Field(description="delivered, already_there, refused, or the job's status.")
    output: Location | None
    error: Error | None
    warnings: list[Error]
    job: str | None = read_at("job", "id")


class MissingOutput(Error):
    source: Location
    to: str | None
    translate: str | None
    job: str | None

    @model_validator(mode="before")
    @classmethod
    def _word(cls, row: Any, info: ValidationInfo) -> Any:
        where = {"source": row.source, "to": row.to, "translate": row.translate, "job": row.job and row.job.id}
        return row.problem.to_dict(info.context) | where


class SummaryReport(Report):
    counts: dict[str, int]
    pages_delivered: int
    passed_over: dict[str, int]
    warnings: list[MissingOutput] = Field(validation_alias="missing")


class PlannedRowReport(Report):
    source: Location
    action: PlannedAction
    pages: int | None
    output: Location | None
    reason: Annotated[str, BeforeValidator(lambda why, info: info.context.say(why))] | None = read_at("why")
    replaces: Location | None


class PlanReport(Report):
    documents: int
    pages: int
    rows: list[PlannedRowReport]
    passed_over: int


class Attempt(Report):
    at: Time
    state: DeliveryState
    http_status: int | None = None
    detail: str | None = None


class Delivery(Report):
    id: str = Field(description="The `webhook-id` header of every attempt.")
    type: str
    subject: str
    url: str
    state: DeliveryState
    attempts: int
    created_at: Time
    log: list[Attempt]


class HolderReport(Report):
    batch: str
    pages: int


class BudgetReport(Report):
    name: str
    pages: int
    held: int = Field(description="Reserved by the jobs that may yet pay.")
    spent: int = Field(description="Charged, and not refunded.")
    left: int
    holders: list[HolderReport] = Field(description="The batches that hold most. Cancelling one releases its pages.")


class TenantReport(Report):
    name: str
    max_running: int | None
    monthly_pages: int | None = read_at("pages")
    held: int
    spent: int = Field(description="Charged in this calendar month, in UTC, and not refunded.")


FailedPages = Annotated[int, Field(description="Those of the charged pages whose conversion failed.")]
RefundedPages = Annotated[int, Field(description="Those of the failed pages whose refund the service has accepted.")]
BillablePages = Annotated[int, Field(description="The charged pages that didn't fail.")]


class UsageReport(Report):
    group: str | None = Field(description="The month, day, tenant or budget. Null for none, and for erased tenants.")
    account: str
    conversions: int
    charged_pages: int
    failed_pages: FailedPages
    refunded_pages: RefundedPages
    billable_pages: BillablePages


class PaymentReport(Report):
    id: Annotated[str, BeforeValidator(str)]
    paid_at: Time = read_at("at")
    account: str
    tenant: str | None
    budget: str | None
    job: str | None = Field(description="The job that paid. Its record may have been dropped since.")
    remote_id: str | None
    charged_pages: int = read_at("pages")
    failed_pages: FailedPages
    refunded_pages: RefundedPages
    billable_pages: BillablePages


class ErasureReport(Report):
    jobs: int = Field(description="How many were erased by this call.")
    running: int = Field(description="Those that the service may still be converting. No result will be fetched.")
    pending: int = Field(description="Records whose files this host can't reach. A worker that can deletes them.")
    folders: list[Location] = Field(description="The caller's own output folders, which are left as they are.")
    notice: str


class CauseReport(Worded):
    code: str
    message: str
    action: str


class SlotReport(Report):
    job: str | None = Field(description="Null for another program's task.")
    name: Location
    remote_id: str | None
    seconds: float
    overdue: bool


class WorkerReport(Report):
    host: str
    pid: int


class StatusReport(Report):
    account: str = read_at("id")
    service: str
    causes: list[CauseReport] = Field(description="What holds work up, and what to do about it.")
    paused: bool
    counts: dict[str, int]
    slots: int
    holders: list[SlotReport]
    workers: list[WorkerReport]
    troubled: int = read_at("troubled_count")
    oldest_wait_seconds: float = read_at("oldest_wait")
