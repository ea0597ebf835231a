"""A dry run: what a submit would convert, skip and refuse. It creates nothing."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from itertools import batched
from typing import Any

from docferry.client.submit.candidates import Candidate, Offered, job_entries
from docferry.client.submit.submission import Submission
from docferry.errors import DocferryError
from docferry.files import locations
from docferry.files.intake.walk import PassedOver
from docferry.ledger.jobs import CHUNK, Decision
from docferry.model.problems import revive
from docferry.model.reports import PlannedAction, PlanReport


@dataclass(frozen=True, slots=True)
class PlannedRow:
    source: str
    action: PlannedAction
    pages: int | None = None
    output: str | None = None
    why: DocferryError | None = None
    #: What `overwrite` would move aside.
    replaces: str | None = None

    @property
    def reason(self) -> str | None:
        return self.why.message if self.why else None


@dataclass(slots=True)
class Plan:
    rows: list[PlannedRow] = field(default_factory=list)
    #: What was passed over, each with its `location`, `reason` and `looks_like`.
    left_out: list[PassedOver] = field(default_factory=list)

    @property
    def passed_over(self) -> int:
        return len(self.left_out)

    @property
    def documents(self) -> int:
        return sum(row.action == "convert" for row in self.rows)

    @property
    def pages(self) -> int:
        return sum(row.pages or 0 for row in self.rows if row.action == "convert")

    def to_dict(self) -> dict[str, Any]:
        return PlanReport.of(self).model_dump() | {"left_out": [asdict(each) for each in self.left_out]}


def make_plan(submission: Submission, candidates: Iterable[Offered]) -> Plan:
    """The ledger decides, as it would for a submit. This only puts its decisions into words."""
    plan = Plan()
    held: dict[str, Any] = {}
    places: dict[str, str] = {}
    bought: set[str] = set()
    for chunk in batched(candidates, CHUNK, strict=False):
        decisions = iter(submission.ledger.jobs.plan(submission.account, job_entries(chunk), held, places))
        for candidate in chunk:
            if isinstance(candidate, PassedOver):
                plan.left_out.append(candidate)
            elif isinstance(candidate, Candidate):
                plan.rows.append(_row(candidate, next(decisions), bought))
            else:
                plan.rows.append(PlannedRow(candidate.source, "refuse", why=revive(candidate.error)))
    return plan


def _row(candidate: Candidate, decision: Decision, bought: set[str]) -> PlannedRow:
    job = candidate.job
    action, why = _in_words(decision, job["id"], job["conversion"] in bought)
    if action == "convert":
        bought.add(job["conversion"])
    output = decision.output or locations.join(job["out"], job["target"])
    replaces = output if action != "refuse" and candidate.conflict and decision.overwrite else None
    pages = decision.price if action == "convert" and decision.price is not None else job["pages"]
    return PlannedRow(job["source"], action, pages, output, why, replaces)


def _in_words(decision: Decision, job_id: str, shared: bool) -> tuple[PlannedAction, DocferryError | None]:
    if decision.error:
        return "refuse", decision.error
    if decision.ended:
        message = f"It ended earlier as {decision.ended}. To try again: $remedy"
        return "refuse", DocferryError(message, facts={"job": job_id}, remedy="retry_paying")
    if decision.verdict == "already_there":
        return "skip", DocferryError("already there", code="already_there")
    if shared:
        return "skip", DocferryError("shares another job's conversion")
    if decision.failed:
        return "refuse", decision.failed.within("It failed earlier: $cause. To pay for another try, pass --pay.")
    if decision.verdict == "collect":
        return "skip", DocferryError("paid for earlier; delivered for free if the store or the service still has it")
    again = DocferryError("paid for earlier; bought again only if no copy can be had")
    return "convert", again if decision.paid_before else None
