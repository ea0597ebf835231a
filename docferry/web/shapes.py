"""What the API answers. A job has all its fields, and anything else only those named here. No path is shown whole."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, Self, cast

from fastapi import Path, Query
from pydantic import BaseModel, BeforeValidator, Field, create_model

from docferry.model import reports
from docferry.model.job import JobRecord
from docferry.model.job_view import JobView
from docferry.model.reports import Error, Report
from docferry.model.wording import RemoteWording
from docferry.web.url_prefix import public_path
from docferry.wording import Remedy

_ID = r"^[A-Za-z0-9_]{1,64}$"
_FIELD_NAMES = {"source": "file", "idempotency_key": "Idempotency-Key", "start_timeout": "Start-Timeout"}

Id = Annotated[str, Path(pattern=_ID)]
Cursor = Annotated[str | None, Query(pattern=r"^[0-9]{1,15}$", description="`next_cursor` of the page before.")]
ResultUrl = Annotated[str | None, BeforeValidator(lambda path: path and public_path(path))]
Limit = Annotated[int, Query(ge=1, le=500)]


class _HttpWording(RemoteWording):
    def command(self, remedy: Remedy) -> str:
        method, path = super().command(remedy).split(" ", 1)
        return f"{method} {public_path(path)}"

    def field(self, name: str) -> str:
        return _FIELD_NAMES.get(name, name)


class Answer(Report):
    wording = _HttpWording()


def _allowing[Shape: Report](*lines: str) -> Callable[[type[Shape]], type[Shape]]:
    """Leaves a report only the fields that are named."""

    def narrow(shape: type[Shape]) -> type[Shape]:
        fields = {name: shape.model_fields[name] for name in " ".join(lines).split()}
        typed: dict[str, Any] = {name: (field.annotation, field) for name, field in fields.items()}
        return cast(type[Shape], create_model(shape.__name__, __base__=Answer, **typed))

    return narrow


def _own_output(job: JobRecord) -> object:
    return None if job.temporary_out else JobView(job).output


class Problem(Answer):
    error: Error


class Items[Item](BaseModel):
    items: list[Item]


class Page[Item](Items[Item]):
    next_cursor: str | None

    @classmethod
    def of(cls, found: Mapping[Any, Any], limit: int) -> Self:
        """`found` has one more than `limit` if another page follows, each under its sequence number."""
        numbers, items = list(found), list(found.values())
        return cls(items=items[:limit], next_cursor=str(numbers[limit - 1]) if items[limit:] else None)


class Job(Answer, reports.JobReport):
    """The same in every answer and webhook. An answer has only the last part of `source` and `output`."""

    output: Annotated[reports.Location | None, BeforeValidator(_own_output)] = Field(validation_alias="record")
    result_url: ResultUrl


class Outcome(Answer):
    """What became of a cancel or a retry. `error` says why it wasn't done."""

    job: Job
    error: Error | None


@_allowing("source to translate pages outcome error warnings job result_url")
class Row(reports.RowReport):
    result_url: ResultUrl = reports.read_at("job", "result_url")


@_allowing("counts pages_delivered warnings")
class Summary(reports.SummaryReport): ...


@_allowing("id status account total unfinished missing created_at ended_at")
class Batch(reports.BatchReport): ...


class BatchInFull(Batch):
    rows: Annotated[list[Row], BeforeValidator(lambda read: list(read()))]
    summary: Summary


@_allowing("source action pages reason")
class PlannedRow(reports.PlannedRowReport): ...


class Plan(Answer):
    documents: int
    pages: int
    rows: list[PlannedRow]


@_allowing("id type subject url state attempts created_at log")
class Delivery(reports.Delivery): ...


@_allowing("name pages held spent left holders")
class Budget(reports.BudgetReport): ...


@_allowing("name max_running monthly_pages held spent")
class Tenant(reports.TenantReport): ...


@_allowing("group account conversions charged_pages failed_pages refunded_pages billable_pages")
class Usage(reports.UsageReport): ...


@_allowing("id paid_at account tenant budget job remote_id charged_pages failed_pages refunded_pages billable_pages")
class Payment(reports.PaymentReport): ...


@_allowing("jobs running pending folders notice")
class Erasure(reports.ErasureReport): ...


@_allowing("account service causes paused counts slots holders workers troubled oldest_wait_seconds")
class AccountStatus(reports.StatusReport): ...
