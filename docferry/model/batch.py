"""A batch as callers see it: one row for each source and output, refused files too."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, cast

from docferry.errors import DocferryError
from docferry.model.account import is_rehearsal
from docferry.model.job import Status
from docferry.model.job_view import JobView
from docferry.model.public import BatchDict
from docferry.model.records import BatchRecord, RefusedSource
from docferry.model.reports import BatchReport, MissingOutput, RowReport, SummaryReport
from docferry.model.text import moment


@dataclass(frozen=True, slots=True)
class Row[AnyJob: JobView]:
    """`outcome` is delivered, already_there, refused, or the job's status."""

    source: str
    to: str | None
    translate: str | None
    pages: int | None
    outcome: str
    error: DocferryError | None = None
    output: str | None = None
    job: AnyJob | None = None

    @property
    def problem(self) -> DocferryError | None:
        """Why its output is missing, or what that lacks."""
        return self.error or (self.job.incomplete if self.job else None)

    @property
    def warnings(self) -> list[DocferryError]:
        return self.job.warnings if self.job else []

    def to_dict(self) -> dict[str, Any]:
        return RowReport.of(self).model_dump()


def job_row[AnyJob: JobView](job: AnyJob) -> Row[AnyJob]:
    succeeded = "already_there" if job.already_there else "delivered"
    outcome = succeeded if job.status == Status.SUCCEEDED else str(job.status)
    parameters, output = job.record.parameters, str(job.output) if job.output else None
    return Row(job.source, parameters.to, parameters.translate, job.pages, outcome, job.error, output, job)


def refused_row(refused: RefusedSource) -> Row[Any]:
    to, translate = refused.parameters.get("to"), refused.parameters.get("translate")
    return Row(refused.source, to, translate, refused.pages, "refused", refused.error)


def bill(job: JobView) -> dict[str, object]:
    """What an accountant needs to know of a job."""
    record = job.record
    who = {"account": record.account, "tenant": record.tenant, "budget": record.budget}
    charged = 0 if is_rehearsal(record.account) else job.charged_pages
    return {"date": f"{moment(record.created):%Y-%m-%d %H:%M:%S}", **who, "charged_pages": charged}


class Summary:
    def __init__(self, rows: Iterable[Row[Any]], passed_over: Mapping[str, int] | None = None, since: int = 0) -> None:
        #: For the jobs that began at `since` or later.
        self.pages_charged = 0
        self.counts: Counter[str] = Counter()
        self.pages_delivered, self.passed_over = 0, passed_over or {}
        self.missing: list[Row[Any]] = []
        for row in rows:
            self.counts[row.outcome] += 1
            if (job := row.job and row.job.record) and job.asked >= since:
                self.pages_charged += 0 if is_rehearsal(job.account) else job.pages_paid
            if row.outcome == "delivered":
                self.pages_delivered += row.pages or 0
            if row.problem:
                self.missing.append(row)

    @property
    def warnings(self) -> list[dict[str, Any]]:
        """One for each missing or incomplete output: the error's shape, with `source`, `to`, `translate` and `job`."""
        return [MissingOutput.of(row).model_dump() for row in self.missing]

    def to_dict(self) -> dict[str, Any]:
        return SummaryReport.of(self).model_dump()


class BatchView:
    """How a batch stood when it was last read."""

    #: The submit that gave this handle found the batch already recorded under its idempotency key.
    repeated = False

    def __init__(self, record: BatchRecord) -> None:
        self.record = record
        self.id, self.total, self.unfinished = record.id, record.total, record.open
        #: Outputs that were refused, failed or were cancelled.
        self.missing = record.missing

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id} {self.status} {self.total - self.unfinished}/{self.total}>"

    @property
    def status(self) -> Status:
        """A batch that delivers any part of its plan succeeds. `summary.warnings` has the rest."""
        if self.record.ended is None:
            return Status.RUNNING
        return Status.FAILED if self.missing >= self.total > 0 else Status.SUCCEEDED

    def to_dict(self) -> BatchDict:
        return cast(BatchDict, BatchReport.of(self).model_dump())
