"""The words for each problem that the ledger's scripts report as a code and its facts."""

from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple

from pydantic import PlainValidator

from docferry import errors
from docferry.model.text import counted, moment
from docferry.wording import Remedy


class _Problem(NamedTuple):
    template: str
    remedy: Remedy | None = None
    field: str | None = None
    retryable: bool = False


_GIVE_UP = "or give the job up: $remedy"
_PROBLEMS = {
    "unknown_budget": _Problem("There is no budget named $budget. Make one with: $remedy", "set_budget", "budget"),
    "idempotency_conflict": _Problem(
        "That idempotency key belongs to job $job, which has another source, other parameters or another destination.",
        field="idempotency_key",
    ),
    "metadata_conflict": _Problem(
        "This repeats job $job, whose metadata has another value for $key, or no room for it. "
        "A repeat can add keys, but not change them. Repeat it without that key, or give it an idempotency key of "
        "its own: that makes another job, which shares the conversion and is not charged again.",
        field="metadata",
    ),
    "output_conflict": _Problem(
        "Job $job is about to write $path from another source or with other parameters. Wait for it, or cancel it.",
        field="out",
    ),
    "payment_required": _Problem("A retry of $name would pay for $pages. To go ahead: $remedy", "retry_paying", "pay"),
    "already_redone": _Problem(
        "$name was bought again less than a day ago, so nothing more is paid for it now.", field="redo"
    ),
    "source_missing": _Problem(
        "$name was deleted from the store when it was delivered, so it can't be converted again.", field="source"
    ),
    "cancelled": _Problem("The job was cancelled before its launch."),
    "revoked": _Problem("The job's Celery task was revoked before its launch."),
    "workflow_ended": _Problem("A Celery workflow has gone on without this job's result, and a retry can't resume it."),
    "superseded": _Problem("Job $job took over its destination."),
    "start_timeout": _Problem("The job was not launched in time. Nothing was paid.", retryable=True),
    "abandoned": _Problem("The job was given up, though it may have been paid for."),
    "upload_expired": _Problem("The task expired before its launch, so it is made anew.", retryable=True),
    "other_store": _Problem(
        f"The result is only in the store of $host. Start a worker there, {_GIVE_UP}", "abandon", retryable=True
    ),
    "other_key": _Problem(
        "The task was created with another API key, and this one does not find it. "
        f"Start a worker with the first key, {_GIVE_UP}",
        "abandon",
        retryable=True,
    ),
    "result_missing": _Problem(
        "The service does not find the task. It is asked again for a few minutes.", retryable=True
    ),
    "copy_reserved": _Problem("Job $job is about to replace the last copy of the result.", retryable=True),
    "worker_lost": _Problem(
        "A worker was lost during $step. If that keeps happening, it may be out of memory.", retryable=True
    ),
}
# What a job that was stopped before its launch is known to have cost.
_COSTS = {
    None: "",
    "nothing": " Nothing was paid.",
    "unchecked": " It launched nothing. No worker has checked yet whether an earlier submit of this file was paid for.",
}


def _problem(code: str, facts: Mapping[str, Any]) -> _Problem:
    if code == "result_expired":
        when = f" on {moment(facts['paid_at']):%Y-%m-%d at %H:%M} UTC" if facts.get("paid_at") else ""
        where = " It last lay at $path." if "path" in facts else ""
        gone = f"This was paid for{when}, but neither the service nor the store has the result any more.{where}"
        return _Problem(f"{gone} To pay for $pages again: $remedy", "retry_paying")
    if code == "budget_exceeded":
        field = "budget" if "budget" in facts else "tenant"
        left = "budget $budget has $left left" if "budget" in facts else "its tenant has $left left this month"
        if "batch" not in facts:
            return _Problem(f"$name needs $pages, and {left}.", field=field)
        holder = "Batch $batch holds $held for jobs that haven't paid yet. To release them: $remedy"
        return _Problem(f"$name needs $pages, and {left}. {holder}", "cancel_batch", field)
    if code == "payment_required" and "workflow" in facts:
        ended = "A Celery workflow has gone on without $name, and can't be resumed. Start it again with pay=True."
        return _Problem(f"{ended} To pay for $pages and get only the file: $remedy", "redo_paying", "pay")
    if code == "payment_required" and "redo" in facts:
        return _Problem("Buying $name again would pay for $pages. To go ahead: $remedy", "redo_paying", "pay")
    if code == "output_conflict" and "job" not in facts:
        return _Problem("$path is taken. Choose another folder.", field="out")
    if code == "worker_crashed":
        return _Problem("The $step step crashed its worker: $cause", retryable="final" not in facts)
    if code == "abandoned" and "kept" in facts:
        given_up = "The result could not be delivered, and the job was given up."
        return _Problem(f"{given_up} Submit the file to any folder, and it comes free if a copy is still left.")
    return _PROBLEMS[code]


def revive(stored: Mapping[str, Any]) -> errors.DocferryError:
    """An error that Python raised was stored with its message, and a script's without."""
    if "message" in stored:
        return errors.from_stored(**stored)
    code, facts = stored["code"], dict(stored.get("facts", {}))
    template, remedy, field, retryable = _problem(code, facts)
    for name in facts.keys() & {"pages", "held"}:
        facts[name] = counted(facts[name], "page")
    template += _COSTS[stored.get("cost")]
    return errors.from_stored(code, template, retryable=retryable, field=field, facts=facts, remedy=remedy)


StoredError = Annotated[errors.DocferryError, PlainValidator(revive)]
