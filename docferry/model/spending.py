"""Payments, and the figures that are sums of them. All amounts are in pages."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from docferry.errors import InvalidRequest
from docferry.model.text import moment

Grouping = Literal["month", "day", "tenant", "budget"]

NOT_THE_INVOICE = "These are pages, not credits: the service's price also depends on how much is translated."


@dataclass(frozen=True, slots=True)
class Payment:
    """One launch that the service accepted."""

    id: int
    conversion: str
    generation: int
    account: str
    pages: int
    at: int
    remote_id: str | None = None
    job: str | None = None
    budget: str | None = None
    tenant_id: str | None = None
    # The name is looked up when the payment is read, so that erasing a tenant removes it.
    tenant: str | None = None
    failed: bool = False
    refund: str | None = None

    @property
    def failed_pages(self) -> int:
        return self.pages * self.failed

    @property
    def refunded_pages(self) -> int:
        return self.pages * (self.refund == "submitted")

    @property
    def billable_pages(self) -> int:
        return self.pages - self.failed_pages


@dataclass(frozen=True, slots=True)
class Holder:
    batch: str
    pages: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Limit:
    """Its record has a tally for real accounts and one for the sandbox. A reader gets one as `held` and `spent`."""

    name: str
    real: Mapping[str, int] | None = None
    rehearsed: Mapping[str, int] | None = None
    # Reserved by the jobs that may yet pay.
    held: int = 0
    # Paid, and not refunded.
    spent: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Budget(Limit):
    pages: int
    # Only payments with a higher id count, since an earlier budget may have had the same name.
    since: int = 0
    # What was spent before the ledger kept payment records.
    opening: int = 0
    # The batches that hold most of it.
    holders: Sequence[Holder] = ()

    @property
    def left(self) -> int:
        return self.pages - self.held - self.spent


@dataclass(frozen=True, slots=True, kw_only=True)
class Tenant(Limit):
    """It has spent what was paid in this calendar month, in UTC."""

    id: str
    pages: int | None = None
    max_running: int | None = None


@dataclass(slots=True)
class Usage:
    """Accounts are kept apart, so that a rehearsal in the sandbox is never added to what was really paid."""

    group: str | None
    account: str
    conversions: int = 0
    charged_pages: int = 0
    failed_pages: int = 0
    refunded_pages: int = 0
    billable_pages: int = 0


_GROUP_OF: dict[str, Callable[[Payment], str | None]] = {
    "month": lambda payment: f"{moment(payment.at):%Y-%m}",
    "day": lambda payment: f"{moment(payment.at):%Y-%m-%d}",
    "tenant": lambda payment: payment.tenant,
    "budget": lambda payment: payment.budget,
}


def add_up(payments: Iterable[Payment], by: str) -> list[Usage]:
    """In the order of the groups' names, with the payments that belong to none last."""
    if by not in _GROUP_OF:
        raise InvalidRequest(f"by must be one of: {', '.join(_GROUP_OF)}.", field="by")
    totals: dict[tuple[str | None, str], Usage] = {}
    for payment in payments:
        key = _GROUP_OF[by](payment), payment.account
        total = totals.setdefault(key, Usage(*key))
        total.conversions += 1
        total.charged_pages += payment.pages
        total.failed_pages += payment.failed_pages
        total.refunded_pages += payment.refunded_pages
        total.billable_pages += payment.billable_pages
    return sorted(totals.values(), key=lambda total: (total.group is None, total.group, total.account))
