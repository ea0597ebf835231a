"""What the pages say of a batch."""

import posixpath
from dataclasses import dataclass
from typing import Self

from docferry.client.batch import Batch
from docferry.client.client import Client
from docferry.client.job import Job
from docferry.model.batch import Row
from docferry.model.blockers import Cause
from docferry.model.job import INCOMPLETE, Status
from docferry.model.status import AccountStatus
from docferry.model.tenants import tenant_id
from docferry.model.text import duration
from docferry.workers.flower.times import clock

PAGE = 50
_LISTED, SEARCHED = 25, 1000
_PACE_JOBS, _FIRST_ROWS = 30, 10


@dataclass(frozen=True, slots=True)
class BatchCard:
    batch: Batch
    folder: str
    out: str | None
    tenant: str | None
    #: Its time left, or why it has none.
    pace: str
    #: How many of its missing outputs were cancelled on purpose.
    cancelled: int

    @classmethod
    def of(cls, client: Client, batch: Batch, account: AccountStatus | None) -> Self:
        """Its first rows speak for it."""
        first = list(batch.rows((0, _FIRST_ROWS)))
        job = next((row.job for row in first if row.job), None)
        folder = _folder_of(job) if job else posixpath.dirname(first[0].source) if first else ""
        record, ledger = batch.record, client.ledger
        tenant = job.tenant if job else ledger.spending.tenant_names([record.tenant_id]).get(record.tenant_id)
        cancelled = ledger.reports.batch_cancelled(record) if record.missing > record.refused else 0
        folder = folder or ("Uploads" if first else batch.id)
        return cls(batch, folder, job.record.out if job else None, tenant, _pace(client, batch, account), cancelled)

    @property
    def particulars(self) -> str:
        """What tells it from another batch of the same folder."""
        return " · ".join(filter(None, [self.tenant, clock(self.batch.record.created), self.out and f"to {self.out}"]))

    @property
    def label(self) -> str:
        return f"{self.folder} · {self.particulars}"

    @property
    def delivered(self) -> int:
        return max(self.batch.total - self.batch.unfinished - self.batch.missing, 0)


def cards(client: Client, batches: list[Batch], accounts: dict[str, AccountStatus]) -> list[BatchCard]:
    return [BatchCard.of(client, batch, accounts.get(batch.record.account)) for batch in batches]


def listing(client: Client, tenant: str, after: str | None) -> tuple[list[BatchCard], str | None]:
    """A page of batches, newest first, and the `after` of the next page. A tenant's are looked for among more."""
    limit = SEARCHED if tenant else _LISTED
    read = client.batches(limit=limit, after=after)
    found = [batch for batch in read if not tenant or batch.record.tenant_id == tenant_id(tenant)][:_LISTED]
    last = found[-1].id if len(found) == _LISTED else read[-1].id if len(read) == limit else None
    return cards(client, found, client.ledger.reports.status()), last


def details(client: Client, batch_id: str) -> tuple[BatchCard, list[Cause]]:
    """With what holds up its whole account, or this batch itself."""
    batch = client.batch(batch_id)
    account = client.ledger.reports.status()[batch.record.account]
    causes = [each for each in account.job_causes if batch.unfinished and each.facts.get("batch", batch.id) == batch.id]
    return BatchCard.of(client, batch, account), causes


def has_incomplete(client: Client, batch: Batch, rows: list[Row[Job]]) -> bool:
    """The filter knows only the jobs that the batch recorded, so the rows at hand speak for its repeats."""
    shown = any(row.job.incomplete for row in rows if row.job)
    return shown or bool(client.jobs(batch=batch.id, warning=INCOMPLETE, limit=1))


def _folder_of(job: Job) -> str:
    """Results mirror the submitted folder, so that is the file's own without the subfolders that its result has."""
    return posixpath.dirname(job.source).removesuffix(f"/{posixpath.dirname(job.record.target)}")


def _pace(client: Client, batch: Batch, account: AccountStatus | None) -> str:
    """By the batch's own recent pace, which already reflects its share of the slots."""
    if batch.record.ended:
        return f"took {duration((batch.record.ended - batch.record.created) / 1000)}"
    if batch.record.paused:
        return "paused"
    if account and account.held_up_by:
        return "paused with its account" if account.paused else "held up"
    reports = client.ledger.reports
    now, recent = reports.now(), list(reports.each_job(reports.batch_ended(batch.id, -_PACE_JOBS)))
    # Cancelled jobs and results that were already there end at once, and say nothing of the pace.
    worked = [job for job in recent if job.ended and job.status != Status.CANCELLED and not job.already_there]
    if not worked:
        return "no estimate yet"
    if len(recent) == _PACE_JOBS and len(worked) > 1:
        since, finished = worked[0].ended or now, len(worked) - 1
    else:
        began = (at for job in worked for at, event in job.timeline if event == Status.STAGING)
        since, finished = min(began, default=batch.record.created), len(worked)
    return f"about {duration(batch.unfinished * (now - since) / finished / 1000)} left"
