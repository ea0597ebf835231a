"""What the pages say of jobs: a page of the list, and one job in full."""

from dataclasses import dataclass
from typing import Any

from docferry.client.client import Client
from docferry.client.job import Job
from docferry.files import locations
from docferry.model.blockers import Cause
from docferry.model.filters import Filters
from docferry.model.job import MAIN_FILE, Status
from docferry.model.status import AccountStatus

PAGE = 25
UNLAUNCHED = (Status.QUEUED, Status.STAGING, Status.READY)


@dataclass(frozen=True, slots=True)
class Query:
    text: str
    status: str
    tenant: str
    after: str

    def address(self, after: str | None) -> dict[str, str | None]:
        return {"q": self.text, "status": self.status, "tenant": self.tenant, "after": after}


@dataclass(frozen=True, slots=True)
class Listing:
    jobs: list[Job]
    after: str | None


@dataclass(frozen=True, slots=True)
class Details:
    job: Job
    waits: str
    #: What holds up its account, if that bears on it.
    causes: list[Cause]
    #: Its first batch and the latest that repeated it, as far as they still exist.
    batches: list[str]
    deliveries: list[dict[str, Any]]

    @property
    def destination(self) -> str:
        record = self.job.record
        return locations.join(record.out, record.target) + f"/{MAIN_FILE}" * record.is_folder


def listing(client: Client, query: Query) -> Listing:
    filters, after = Filters(status=query.status or None, tenant=query.tenant or None), query.after or None
    if query.text:
        return Listing(*client.search(query.text, limit=PAGE, after=after, **filters))
    jobs = client.jobs(limit=PAGE + 1, after=after, **filters)
    return Listing(jobs[:PAGE], jobs[PAGE - 1].id if len(jobs) > PAGE else None)


def details(client: Client, job_id: str) -> Details:
    job, reports = client.get(job_id), client.ledger.reports
    account = reports.status()[job.record.account]
    batches = reports.batches([*filter(None, [job.record.batch]), *job.record.later_batches])
    causes = [cause for cause in account.job_causes if _bears_on(cause, job)]
    return Details(job, _why_it_waits(job, account), causes, [each.id for each in batches], client.deliveries(job_id))


def _bears_on(cause: Cause, job: Job) -> bool:
    """A blocker or its own error is in the job's trouble already, so this leaves what is inferred from a standstill."""
    is_inferred = "kind" not in cause.facts and cause.code != "jobs_in_trouble"
    return is_inferred and not job.status.finished and cause.facts.get("job", job.id) == job.id


def _why_it_waits(job: Job, account: AccountStatus) -> str:
    """Unless it has a blocker, which its trouble explains."""
    record = job.record
    if job.status in UNLAUNCHED and record.cancel:
        return "It will be cancelled as soon as a worker has made sure that it wasn't launched."
    if job.status.finished or job.outlook.blocker:
        return ""
    if job.trouble:
        return f"It waits to try its {record.step or 'next'} step again."
    if record.joined and not record.step:
        return "It waits for another job with the same content. The two share one conversion, paid for once."
    in_use = f"{len(account.holders)} of {account.slots} slots are in use"
    return {
        Status.QUEUED: f"It waits for its turn in the queue, and {in_use}.",
        Status.STAGING: "It is being uploaded, so that it is ready for a slot.",
        Status.READY: f"It is uploaded and waits for its launch: {in_use}.",
        Status.RUNNING: "It waits for the service, which is converting it.",
        Status.DOWNLOADING: "It is converted, and its result is being fetched.",
    }[job.status]
