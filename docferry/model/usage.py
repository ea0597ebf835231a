"""What was paid for, added up from the payment records."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

from docferry.errors import InvalidRequest
from docferry.model.records import Payment
from docferry.model.text import moment

Grouping = Literal["month", "day", "tenant", "budget"]

NOT_THE_INVOICE = "These are pages, not credits: the service's price also depends on how much is translated."

_GROUP_OF: dict[str, Callable[[Payment], str | None]] = {
    "month": lambda payment: f"{moment(payment.at):%Y-%m}",
    "day": lambda payment: f"{moment(payment.at):%Y-%m-%d}",
    "tenant": lambda payment: payment.tenant_id,
    "budget": lambda payment: payment.budget,
}


@dataclass(slots=True)
class Usage:
    """Accounts are kept apart, so that a rehearsal in the sandbox is never added to what was really paid."""

    group: str | None
    account: str
    conversions: int = 0
    charged_pages: int = 0
    failed_pages: int = 0
    refunded_pages: int = 0


def add_up(payments: Iterable[Payment], by: str) -> list[Usage]:
    """By tenant, each group is the tenant's id."""
    if by not in _GROUP_OF:
        raise InvalidRequest(f"by must be one of: {', '.join(_GROUP_OF)}.", field="by")
    totals: dict[tuple[str | None, str], Usage] = {}
    for payment in payments:
        key = _GROUP_OF[by](payment), payment.account
        total = totals.setdefault(key, Usage(*key))
        total.conversions += 1
        total.charged_pages += payment.pages
        total.failed_pages += payment.pages * payment.failed
        total.refunded_pages += payment.pages * (payment.refund == "submitted")
    return list(totals.values())
