"""What has been charged, the limits on it, and how full the stores are."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from docferry.client.client import Client
from docferry.model.public import UsageDict
from docferry.model.store import StoreReport
from docferry.model.text import moment

DAYS, _TENANTS_SHOWN = 30, 50


@dataclass(frozen=True, slots=True)
class Spending:
    """The rows are those of `Client.usage`, `tenant` and `budgets`."""

    days: list[UsageDict]
    #: The tenants, with those who have spent most this month first.
    tenants: list[dict[str, Any]]
    tenants_not_shown: int
    budgets: list[dict[str, Any]]
    stores: list[StoreReport]


def spending(client: Client, tenant: str | None) -> Spending:
    since = moment(client.ledger.reports.now()).date() - timedelta(DAYS - 1)
    tenants = [client.tenant(tenant)] if tenant else sorted(client.tenants(), key=lambda each: -each["spent"])
    return Spending(
        client.usage(by="day", tenant=tenant, since=since)[::-1],
        tenants[:_TENANTS_SHOWN],
        len(tenants[_TENANTS_SHOWN:]),
        client.budgets(),
        # Not `client.stores()`, which falls back on this host's store. Flower's host may have none.
        client.ledger.reports.stores(),
    )
