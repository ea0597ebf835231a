"""From format 2, whose limits counted a job's pages as it ended, to format 3, whose limits add up the payments."""

from typing import Any

from docferry.ledger.migration.part import SIZE, Part, each_key


def _limit(part: Part, name: str) -> None:
    """All that a budget has spent starts as its opening balance. `_payments` takes off what the records explain."""
    if (name.startswith("budget:") or name.count(":") == 1) and "spent" in (limit := part.get(name)):
        spent = limit.pop("spent")
        limit |= {"held": None, "month": None, "opening": spent if name.startswith("budget:") else None}


def _job(part: Part, name: str) -> None:
    job = part.get(name)
    held, paid_at = job.pop("held", False), job.pop("charged_at", None)
    if held and job.get("pays") and (budget := part.get(f"budget:{job.get('budget')}")):
        budget["opening"] += job["pages"]
    if job.get("pays") or "ended" in job:
        job.pop("may_pay", None)
    if paid_at is not None and (conversion := part.conversion_of(job)):
        payment = part.get(f"payment:{conversion.get('payment')}")
        if payment and payment["at"] == paid_at:
            payment["job"] = job["id"]
            # A failed launch used to be struck off its job.
            job["pays"] = job.get("pays") or paid_at >= job["asked"] or None


def _refund(part: Part, name: str) -> None:
    item = part.get(name)
    if item["kind"] == "refund" and "payment" not in item and (job := part.get(f"job:{item['subject']}")):
        item["payment"] = (part.conversion_of(job) or {}).get("payment")


def _payments(part: Part, cursor: Any) -> int | None:
    """Newest first. Once they explain all that a budget has spent, the rest were for an earlier one of its name."""
    last = (part.get("sequence") or 0) if cursor is None else cursor
    numbers = range(last, max(last - SIZE, 0), -1)
    part.load([f"payment:{number}" for number in numbers])
    for number in numbers:
        if not (payment := part.get(f"payment:{number}")):
            continue
        payment["id"] = number
        budget = "budget" in payment and part.get(f"budget:{payment['budget']}")
        if budget and not payment.get("failed") and "since" not in budget:
            if not budget["opening"]:
                budget["since"] = number
            budget["opening"] = max(budget["opening"] - payment["pages"], 0)
    return last - SIZE if last > SIZE else None


PASSES = (
    each_key("budget:*", _limit),
    each_key("tenant:*", _limit, are_records=False),
    each_key("job:*", _job),
    each_key("errand:*", _refund),
    _payments,
)
