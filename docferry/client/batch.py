"""A batch as callers see it: one row for each source and output, refused files too."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from docferry import errors
from docferry.client.job import Job, timestamp
from docferry.client.mounts import prepare_output
from docferry.client.waiting import Waitable, pauses
from docferry.errors import DocferryError, NotFound
from docferry.files.results.folder import OutputFolder, host_marker
from docferry.ledger import Ledger
from docferry.ledger.jobs import Action
from docferry.model.job import Status


@dataclass(frozen=True, slots=True)
class Row:
    """`outcome` is delivered, already_there, refused, or the job's status."""

    source: str
    to: str | None
    translate: str | None
    pages: int | None
    outcome: str
    error: DocferryError | None = None
    output: str | None = None
    job: Job | None = None

    @classmethod
    def of_job(cls, job: Job) -> Self:
        succeeded = "already_there" if job.already_there else "delivered"
        outcome = succeeded if job.status == Status.SUCCEEDED else str(job.status)
        parameters, output = job.record.parameters, str(job.output) if job.output else None
        return cls(job.source, parameters.to, parameters.translate, job.pages, outcome, job.error, output, job)

    @classmethod
    def of_refusal(cls, refusal: Mapping[str, Any]) -> Self:
        parameters, error = refusal.get("parameters") or {}, errors.from_dict(refusal["error"])
        return cls(
            refusal["source"], parameters.get("to"), parameters.get("translate"), refusal.get("pages"), "refused", error
        )

    def to_dict(self) -> dict[str, Any]:
        plain = {name: getattr(self, name) for name in ("source", "to", "translate", "pages", "outcome", "output")}
        return plain | {"error": self.error and self.error.to_dict(), "job": self.job and self.job.id}


@dataclass(slots=True)
class Summary:
    counts: Counter[str] = field(default_factory=Counter)
    pages_delivered: int = 0
    passed_over: Mapping[str, int] = field(default_factory=dict)
    #: One for each missing output: the error's shape, with `source`, `to`, `translate` and `job`.
    warnings: list[dict[str, Any]] = field(default_factory=list)

    @classmethod
    def of(cls, rows: Iterable[Row], passed_over: Mapping[str, int]) -> Self:
        summary = cls(passed_over=passed_over)
        for row in rows:
            summary.counts[row.outcome] += 1
            if row.outcome == "delivered":
                summary.pages_delivered += row.pages or 0
            if row.error:
                where = {"source": row.source, "to": row.to, "translate": row.translate, "job": row.job and row.job.id}
                summary.warnings.append(row.error.to_dict() | where)
        return summary

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}


def find_batch(ledger: Ledger, batch_id: str) -> dict[str, Any]:
    if found := ledger.reports.batches([batch_id]):
        return found[0]
    raise NotFound(f"There is no batch {batch_id[:40]!r}. Finished batches are dropped after the retention time.")


def open_refusals(ledger: Ledger, newest: dict[tuple[str, str | None, str | None], int]) -> Iterator[Row]:
    """Each source and output's last refusal, unless `newest` has a later job's sequence number for it."""
    for batch_id in ledger.reports.batch_ids():
        for batch in ledger.reports.batches([batch_id]):
            for entry in ledger.reports.batch_entries(batch_id) if batch["refused"] else ():
                row = Row.of_refusal(entry) if isinstance(entry, dict) else None
                if row and newest.get((row.source, row.to, row.translate), 0) < batch["seq"]:
                    newest[row.source, row.to, row.translate] = batch["seq"]
                    yield row


class BatchView:
    """How a batch stood when it was last read."""

    def __init__(self, record: Mapping[str, Any]) -> None:
        self.record = record

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id} {self.status} {self.total - self.unfinished}/{self.total}>"

    @property
    def id(self) -> str:
        return str(self.record["id"])

    @property
    def total(self) -> int:
        return int(self.record["total"])

    @property
    def unfinished(self) -> int:
        return int(self.record["open"])

    @property
    def missing(self) -> int:
        """Outputs that were refused, failed or were cancelled."""
        return int(self.record["missing"])

    @property
    def status(self) -> Status:
        """A batch that delivers any part of its plan succeeds. `summary.warnings` has the rest."""
        if "ended" not in self.record:
            return Status.RUNNING
        return Status.FAILED if self.missing >= self.total > 0 else Status.SUCCEEDED

    def to_dict(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "status": str(self.status),
            "account": self.record["account"],
            "total": self.total,
            "unfinished": self.unfinished,
            "missing": self.missing,
            "created_at": timestamp(self.record["created"]),
            "ended_at": timestamp(self.record.get("ended")),
        }


class Batch(BatchView, Waitable):
    """A handle on a batch. `rows`, `jobs` and `summary` read the ledger each time."""

    def __init__(self, ledger: Ledger, record: Mapping[str, Any]) -> None:
        super().__init__(record)
        self._ledger = ledger

    def rows(self) -> Iterator[Row]:
        for entry in self._ledger.reports.batch_entries(self.id):
            if isinstance(entry, dict):
                yield Row.of_refusal(entry)
            else:
                record, repeated = entry
                earlier = repeated and (record.ended or float("inf")) <= self.record["created"]
                yield Row.of_job(Job(self._ledger, record, earlier))

    @property
    def jobs(self) -> list[Job]:
        return [row.job for row in self.rows() if row.job]

    @property
    def summary(self) -> Summary:
        return Summary.of(self.rows(), self.record.get("passed_over", {}))

    def reload(self) -> Self:
        self.record = find_batch(self._ledger, self.id)
        return self

    def waiting(self, timeout: float | None = None) -> Iterator[float]:
        def look() -> str | None:
            return None if self.reload().status.finished else f"Batch {self.id} has {self.unfinished} unfinished."

        return pauses(self._ledger, self.record["account"], timeout, look)

    def cancel(self, *, abandon: bool = False) -> list[Job]:
        """As `Job.cancel`, for each job. Returns the jobs that were unfinished, as they now stand."""
        return self._control("abandon" if abandon else "cancel")

    def pause(self) -> Self:
        self._control("pause")
        return self

    def resume(self) -> Self:
        self._control("resume")
        return self

    def retry(self, *, pay: bool = False) -> list[tuple[Job, DocferryError | None]]:
        """Retries each failed or cancelled job. One that can't be retried comes with the reason."""
        ids = self._ledger.reports.batch_members(self.id, "missing")
        for record in self._ledger.reports.each_job(ids[:1]):
            prepare_output(self._ledger, OutputFolder.of(record))
        outcomes = list(self._ledger.jobs.control("retry", ids, pay=pay, marker=host_marker()))
        self.reload()
        return [(Job(self._ledger, outcome.job), outcome.error) for outcome in outcomes if outcome.job]

    def _control(self, action: Action) -> list[Job]:
        # Last first, so that a job that makes room doesn't start one that is about to be stopped.
        unfinished = self._ledger.reports.each_job(self._ledger.reports.batch_members(self.id, "open"))
        ids = [job_id for _, job_id in sorted(((job.seq, job.id) for job in unfinished), reverse=action != "resume")]
        outcomes = list(self._ledger.jobs.control(action, ids))
        self.reload()
        return [Job(self._ledger, outcome.job) for outcome in outcomes if outcome.job]
