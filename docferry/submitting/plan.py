"""A dry run: what a submit would convert, skip and refuse. It creates nothing."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from docferry import storage
from docferry.intake.walk import PassedOver
from docferry.job import JobRecord, Status
from docferry.ledger import Ledger
from docferry.submitting.order import Entry
from docferry.text import counted

Action = Literal["convert", "skip", "refuse"]


@dataclass(frozen=True, slots=True)
class PlannedRow:
    source: str
    action: Action
    pages: int | None = None
    output: str | None = None
    reason: str | None = None


@dataclass(slots=True)
class Plan:
    rows: list[PlannedRow] = field(default_factory=list)
    passed_over: int = 0

    @property
    def documents(self) -> int:
        return sum(row.action == "convert" for row in self.rows)

    @property
    def pages(self) -> int:
        return sum(row.pages or 0 for row in self.rows if row.action == "convert")

    def to_dict(self) -> dict[str, Any]:
        return {"documents": self.documents, "pages": self.pages, **asdict(self)}


def make_plan(entries: Iterable[Entry | PassedOver], account_id: str, ledger: Ledger) -> Plan:
    plan, planned = Plan(), set[str]()
    left = {each["name"]: each["left"] for each in ledger.reports.budgets()}
    for entry in entries:
        if isinstance(entry, PassedOver):
            plan.passed_over += 1
        elif "error" in entry:
            plan.rows.append(PlannedRow(entry["source"], "refuse", reason=entry["error"]["message"]))
        else:
            job = entry["job"]
            earlier = ledger.reports.jobs([job["id"]])[0]
            shared = job["conversion"] in planned or ledger.reports.is_paid(account_id, job["conversion"])
            action, reason = _verdict(entry, earlier, shared)
            holds = job["budget"] and not earlier and action != "refuse" and entry["found"] in ("free", "conflict")
            if holds and (refusal := _hold(job["budget"], job["pages"], left)):
                action, reason = "refuse", refusal
            if action == "convert":
                planned.add(job["conversion"])
            output = storage.join(job["out"], job["target"])
            plan.rows.append(PlannedRow(job["source"], action, job["pages"], output, reason))
    return plan


def _hold(budget: str, pages: int, left: dict[str, int]) -> str | None:
    if budget not in left:
        return f"There is no budget named {budget}."
    if pages > left[budget]:
        return f"It needs {counted(pages, 'page')}, and budget {budget} would have {max(left[budget], 0):,} left."
    left[budget] -= pages
    return None


def _verdict(entry: Entry, earlier: JobRecord | None, shared: bool) -> tuple[Action, str | None]:
    if entry["found"] == "there":
        return "skip", "already there"
    if entry["conflict"] and not entry["job"]["overwrite"]:
        return "refuse", entry["conflict"]["message"]
    if earlier and earlier.status in (Status.FAILED, Status.CANCELLED) and not earlier.restarts_when_submitted:
        return "refuse", f"It ended earlier as {earlier.status}. To try again: docferry retry {earlier.id} --pay"
    if entry["found"] == "gone" or (earlier and earlier.status == Status.SUCCEEDED):
        return "skip", "paid for earlier; fetched again if the service still has it"
    if shared:
        return "skip", "shares another job's conversion"
    return "convert", None
