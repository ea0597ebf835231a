"""A dry run: what a submit would convert, skip and refuse. It creates nothing."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from itertools import islice
from typing import Any, Literal

from docferry.client.submit.submission import Candidate, Submission
from docferry.files import locations
from docferry.files.intake.walk import PassedOver
from docferry.ledger.jobs import CHUNK

Action = Literal["convert", "skip", "refuse"]


@dataclass(frozen=True, slots=True)
class PlannedRow:
    source: str
    action: Action
    pages: int | None = None
    output: str | None = None
    reason: str | None = None
    #: What `overwrite` would move aside.
    replaces: str | None = None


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


def make_plan(submission: Submission, candidates: Iterable[Candidate | PassedOver]) -> Plan:
    """The ledger decides, as it would for a submit. This only puts its decisions into words."""
    plan, remaining = Plan(), iter(candidates)
    held: dict[str, int] = {}
    places: dict[str, str] = {}
    bought: set[str] = set()
    while chunk := list(islice(remaining, CHUNK)):
        jobs = [candidate for candidate in chunk if not isinstance(candidate, PassedOver) and "job" in candidate]
        decisions = iter(submission.ledger.jobs.plan(submission.account, jobs, held, places))
        for candidate in chunk:
            if isinstance(candidate, PassedOver):
                plan.passed_over += 1
            elif "job" in candidate:
                plan.rows.append(_row(candidate, next(decisions), bought))
            else:
                plan.rows.append(PlannedRow(candidate["source"], "refuse", reason=candidate["error"]["message"]))
    return plan


def _row(candidate: Candidate, decision: dict[str, Any], bought: set[str]) -> PlannedRow:
    job = candidate["job"]
    action, reason = _in_words(decision, job["conversion"] in bought)
    if action == "convert":
        bought.add(job["conversion"])
    output = decision.get("output") or locations.join(job["out"], job["target"])
    replaces = output if action != "refuse" and candidate["conflict"] and decision.get("overwrite") else None
    return PlannedRow(job["source"], action, job["pages"], output, reason, replaces)


def _in_words(decision: dict[str, Any], shared: bool) -> tuple[Action, str | None]:
    match decision:
        case {"verdict": "refused", "error": error}:
            return "refuse", error["message"]
        case {"verdict": "ended", "job": job}:
            return "refuse", f"It ended earlier as {job['status']}. To try again: docferry retry {job['id']} --pay"
        case {"verdict": "already_there"}:
            return "skip", "already there"
        case _ if shared:
            return "skip", "shares another job's conversion"
        case {"verdict": "collect", "failed": error}:
            return "refuse", f"It failed earlier: {error['message']} To pay for another try, pass --pay."
        case {"verdict": "collect"}:
            return "skip", "paid for earlier; delivered for free if the store or the service still has it"
        case {"paid_before": True}:
            return "convert", "paid for earlier; bought again only if no copy can be had"
    return "convert", None
