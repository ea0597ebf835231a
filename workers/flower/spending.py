"""What has been charged, and the limits on it: for everyone, or for one tenant with its waiting jobs."""

from dataclasses import dataclass
from datetime import date, datetime, time
from difflib import get_close_matches
from typing import Any, Self

from docferry.client.client import Client
from docferry.client.job import Job
from docferry.model.job import UNFINISHED
from docferry.model.public import PaymentDict, UsageDict
from docferry.model.store import StoreReport
from docferry.model.tenants import tenant_id
from docferry.model.text import folded, moment
from docferry.workers.flower import jobs


@dataclass(frozen=True, slots=True)
class Period:
    """Whole days in UTC, with both ends."""

    first: date
    last: date

    @classmethod
    def of(cls, client: Client, first: date | None, last: date | None) -> Self:
        """This month, unless it is told otherwise."""
        last = last or moment(client.ledger.reports.now()).date()
        return cls(first or last.replace(day=1), last)

    @property
    def filters(self) -> dict[str, Any]:
        return {"since": self.first, "until": datetime.combine(self.last, time.max)}


@dataclass(frozen=True, slots=True)
class Spending:
    """The rows are those of `Client.usage`, `tenants` and `budgets`."""

    days: list[UsageDict]
    #: Those who have spent most this month come first.
    tenants: list[dict[str, Any]]
    budgets: list[dict[str, Any]]
    stores: list[StoreReport]


@dataclass(frozen=True, slots=True)
class Statement:
    """One tenant's. Its lists hold one more than a page shows, if there are more."""

    limits: dict[str, Any]
    days: list[UsageDict]
    #: One for each account.
    totals: list[UsageDict]
    payments: list[PaymentDict]
    #: The file of each job that paid and is still on record, by its id.
    names: dict[str, str]
    #: Each with its reason, unless its trouble is that.
    waiting: list[tuple[Job, str]]
    refusals: list[jobs.Refusal]


def spending(client: Client, period: Period) -> Spending:
    return Spending(
        client.usage(by="day", **period.filters),
        sorted(client.tenants(), key=lambda each: -each["spent"]),
        client.budgets(),
        # Not `client.stores()`, which falls back on this host's store. Flower's host may have none.
        client.ledger.reports.stores(),
    )


def statement(client: Client, tenant: str, period: Period, after: str | None) -> Statement | None:
    """None if there is no such tenant."""
    if not client.ledger.spending.tenant_names([tenant_id(tenant)]):
        return None
    reports, wanted = client.ledger.reports, period.filters | {"tenant": tenant}
    payments = client.payments(limit=jobs.PAGE + 1, after=after, **wanted)
    waiting, accounts = client.jobs(tenant=tenant, status=UNFINISHED, limit=jobs.PAGE + 1), reports.status()
    return Statement(
        client.tenant(tenant),
        client.usage(by="day", **wanted),
        client.usage(by="tenant", **wanted),
        payments,
        {job.id: job.name for job in reports.each_job(each["job"] for each in payments if each["job"])},
        [(job, jobs.why_it_waits(job, accounts)) for job in waiting],
        jobs.refusals(client, "", tenant),
    )


def near_matches(client: Client, tenant: str) -> list[str]:
    names = [each["name"] for each in client.tenants()]
    near = get_close_matches(folded(tenant), map(folded, names))
    return [name for match in dict.fromkeys(near) for name in names if folded(name) == match]
