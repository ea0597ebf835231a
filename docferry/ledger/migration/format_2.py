"""From format 2 to format 3, whose limits add up the payments, and whose holds on work are blockers."""

from typing import Any

from docferry.ledger.migration.part import SIZE, Part, Record, each_key

_OLD_JOB_FIELDS = (
    *("share", "sent", "claimed", "claimed_with", "crashed_with", "watched"),
    *("troubles", "troubles_alike", "crashes", "stalls", "lapses", "expiries", "early_polls"),
)
# A request that fails again brings its blocker back.
_OLD_ACCOUNT_FIELDS = (
    *("paused", "held", "failing", "refused", "no_credit", "full", "redis_full", "setbacks", "stage_after", "hangs"),
    *("duty_trouble", "duty_failures", "duty_after", "served", "sampled"),
)


def _block(part: Part, account_id: str, code: str, scope: str = "account", **fields: Any) -> None:
    blocker = {"account": account_id, "code": code, "scope": scope, "since": part.now, "tries": 0}
    part.records[f"account:{account_id}:blocker:{code}:{scope}"] = blocker | fields


def _account(part: Part, name: str) -> None:
    if name.endswith(":capped"):
        part.commands.append(["UNLINK", name])
    if name.count(":") > 1:
        return
    account = part.get(name)
    if "paused" in account:
        _block(part, account["id"], "paused")
    if "held" in account:
        _block(part, account["id"], "rate_limited", **account["held"])
    if "ends" in (failing := account.get("failing", {})):
        facts = {"ends": failing["ends"], "error": failing["error"], "failures": failing["count"]}
        evidence = {document: document for document in failing["documents"]}
        _block(part, account["id"], "tasks_failing", tries=failing["probes"], evidence=evidence, **facts)
    account |= dict.fromkeys(_OLD_ACCOUNT_FIELDS)


def _is_open_in_batch(job: Record) -> bool:
    return "batch" in job and "ended" not in job


def _unpaused_job(part: Part, name: str) -> None:
    """A batch was paused if all its unfinished jobs were. `_job` has paused each batch in which any was."""
    if _is_open_in_batch(job := part.get(name)) and not job.get("paused"):
        part.commands.append(["DEL", f"account:{job['account']}:blocker:jobs_paused:batch:{job['batch']}"])


def _limit(part: Part, name: str) -> None:
    """All that a budget has spent starts as its opening balance. `_payments` takes off what the records explain."""
    if (name.startswith("budget:") or name.count(":") == 1) and "spent" in (limit := part.get(name)):
        spent = limit.pop("spent")
        limit |= {"held": None, "month": None, "opening": spent if name.startswith("budget:") else None}


def _job(part: Part, name: str) -> None:
    job = part.get(name)
    job |= dict.fromkeys(_OLD_JOB_FIELDS)
    if _is_open_in_batch(job) and job.get("paused"):
        _block(part, job["account"], "jobs_paused", f"batch:{job['batch']}")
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
    each_key("account:*", _account, are_records=False),
    each_key("job:*", _job),
    each_key("job:*", _unpaused_job),
    each_key("errand:*", _refund),
    _payments,
)
