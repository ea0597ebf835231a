"""What the pages say of jobs: a page of the list, and one job in full."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

from docferry.client.client import Client
from docferry.client.job import Job
from docferry.files import locations
from docferry.model.batch import Row
from docferry.model.blockers import Cause
from docferry.model.filters import Filters, JobFilter
from docferry.model.job import INCOMPLETE, MAIN_FILE, UNFINISHED, Status
from docferry.model.records import BatchRecord
from docferry.model.status import AccountStatus
from docferry.model.text import folded
from docferry.workers.flower.batches import SEARCHED

PAGE = 25
_UNLAUNCHED = (Status.QUEUED, Status.STAGING, Status.READY)
# What the list can be narrowed to.
STATES = {
    **{str(status): Filters(status=status) for status in Status},
    "unfinished": Filters(status=UNFINISHED),
    "incomplete": Filters(warning=INCOMPLETE),
}


@dataclass(frozen=True, slots=True)
class Query:
    text: str
    status: str
    tenant: str
    after: str

    def address(self, after: str | None) -> dict[str, str | None]:
        return {"q": self.text, "status": self.status, "tenant": self.tenant, "after": after}


@dataclass(frozen=True, slots=True)
class Refusal:
    """A source that has no job."""

    row: Row[Any]
    batch: BatchRecord
    #: As `Client.tenant` returns it.
    tenant: dict[str, Any] | None


@dataclass(frozen=True, slots=True)
class Listing:
    jobs: list[Job]
    after: str | None
    refusals: list[Refusal]


@dataclass(frozen=True, slots=True)
class Details:
    job: Job
    waits: str
    #: What holds up its account, if that bears on it.
    causes: list[Cause]
    #: Its first batch and the latest that repeated it, as far as they still exist.
    batches: list[BatchRecord]
    deliveries: list[dict[str, Any]]

    @property
    def can_be_stopped(self) -> bool:
        return self.job.status in _UNLAUNCHED or any(part.status in _UNLAUNCHED for part in self.job.parts)

    @property
    def timeline(self) -> list[tuple[int, str]]:
        """With the pauses of its batch. The ledger knows an account's pause only while that lasts."""
        record, blocker = self.job.record, self.job.outlook.blocker
        events = [(record.created, "submitted"), *record.timeline]
        for batch in (each for each in self.batches if each.id == record.batch):
            events += [(at, f"batch {event}") for at, event in batch.timeline if at <= (record.ended or at)]
        if blocker and blocker.code == "paused":
            events.append((blocker.since, "account paused"))
        return sorted(events, key=lambda event: event[0])

    @property
    def destination(self) -> str:
        record = self.job.record
        return locations.join(record.out, record.target) + f"/{MAIN_FILE}" * record.is_folder


def listing(client: Client, query: Query) -> Listing:
    filters, after = STATES.get(query.status, Filters(status=query.status or None)).copy(), query.after or None
    filters["tenant"] = query.tenant or None
    if query.text:
        refused = [] if after or query.status else refusals(client, query.text, query.tenant or None)
        return Listing(*client.search(query.text, limit=PAGE, after=after, **filters), refused)
    jobs = client.jobs(limit=PAGE + 1, after=after, **filters)
    return Listing(jobs[:PAGE], jobs[PAGE - 1].id if len(jobs) > PAGE else None, [])


def refusals(client: Client, text: str, tenant: str | None) -> list[Refusal]:
    """The last refusal of each source that holds the text, among the newest batches."""
    reports, wanted, text = client.ledger.reports, JobFilter.parse(tenant=tenant).tenant_id, folded(text.strip())
    found: dict[tuple[str, str | None], tuple[Row[Any], BatchRecord]] = {}
    for batch, row in reports.refusals(islice(reports.batch_ids(), SEARCHED), wanted):
        if text in folded(row.source):
            found.setdefault((row.source, batch.tenant_id), (row, batch))
        if len(found) == PAGE:
            break
    names = client.ledger.spending.tenant_names(own_id for _, own_id in found)
    tenants = {own_id: client.tenant(name) for own_id, name in names.items()}
    return [Refusal(row, batch, tenants.get(batch.tenant_id)) for row, batch in found.values()]


def details(client: Client, job_id: str) -> Details:
    job, reports = client.get(job_id), client.ledger.reports
    accounts = reports.status()
    batches = reports.batches([*filter(None, [job.record.batch]), *job.record.later_batches])
    causes = [cause for cause in accounts[job.record.account].job_causes if _bears_on(cause, job)]
    return Details(job, why_it_waits(job, accounts), causes, batches, client.deliveries(job.id))


def _bears_on(cause: Cause, job: Job) -> bool:
    """A blocker or its own error is in the job's trouble already, so this leaves what is inferred from a standstill."""
    is_inferred = "kind" not in cause.facts and cause.code != "jobs_in_trouble"
    return is_inferred and not job.status.finished and cause.facts.get("job", job.id) == job.id


def why_it_waits(job: Job, accounts: Mapping[str, AccountStatus]) -> str:
    """Unless it has a blocker, which its trouble explains."""
    record, account = job.record, accounts[job.record.account]
    if job.status in _UNLAUNCHED and record.cancel:
        return "It will be cancelled as soon as a worker has made sure that it wasn't launched."
    if job.status.finished or job.outlook.blocker:
        return ""
    if job.trouble:
        return f"It waits to try its {record.step or 'next'} step again."
    in_use = f"{len(account.holders)} of {account.slots} slots are in use"
    if record.turn == "in_parts":
        return f"It ends with its last part. Each takes its turn for a slot, and {in_use}."
    if record.joined and not record.step:
        return "It waits for another job with the same content. The two share one conversion, paid for once."
    place = f"is number {job.position:,}" if job.position else "waits"
    return {
        Status.QUEUED: f"It {place} in line, and {in_use}. A repeat with a higher priority would move it up.",
        Status.STAGING: "It is being uploaded, so that it is ready for a slot.",
        Status.READY: f"It is uploaded, and is launched when a slot is free for it: {in_use}.",
        Status.RUNNING: "It waits for the service, which is converting it.",
        Status.DOWNLOADING: "It is converted, and its result is being fetched.",
    }[job.status]
