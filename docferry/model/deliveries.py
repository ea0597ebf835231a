"""What `status` says of overdue outbox items and erasures. Their jobs have ended, so nothing else would."""

from collections.abc import Iterator
from typing import NamedTuple

from docferry.model.blockers import Cause
from docferry.model.causes import STANDSTILL
from docferry.model.records import Backlog
from docferry.model.text import counted, duration

FAILURES_TO_REPORT = 3


class _Words(NamedTuple):
    noun: str
    worker_needed: str
    mend: str
    # The command that says more, given the job's id.
    command: str | None = None


_KINDS = {
    "webhook": _Words("webhook", "has DOCFERRY_WEBHOOK_SECRET and serves control", "Mend the receiver.", "deliveries"),
    "callback": _Words(
        "callback",
        "serves control",
        "Mend the broker. If its password has changed, submit any job with `on_done` and the new one.",
        "deliveries",
    ),
    "refund": _Words(
        "refund",
        "has the account's API key and serves control",
        "If this lasts, ask the service's support before the task expires.",
        "show",
    ),
    "delete": _Words(
        "deletion", "serves control", "Mount that folder or make it again, and let the workers' user delete from it."
    ),
    "erasure": _Words(
        "erasure",
        "has that store",
        "Run a worker that may delete from that store. If the folder is gone for good, make it again, empty.",
    ),
}


def waited(backlog: Backlog, now: int) -> float:
    """Seconds for which the oldest has been owed."""
    return (now - backlog.oldest.since) / 1000 if backlog.oldest else 0


def is_stuck(backlog: Backlog, now: int) -> bool:
    failures = backlog.oldest.attempts if backlog.oldest else 0
    return failures >= FAILURES_TO_REPORT or waited(backlog, now) >= STANDSTILL


def causes(kind: str, backlog: Backlog, now: int) -> Iterator[Cause]:
    noun, worker_needed, mend, command = _KINDS[kind]
    if (oldest := backlog.oldest) and is_stuck(backlog, now):
        owed = f"{counted(backlog.owed, noun)} owed, the oldest for {duration(waited(backlog, now))}."
        if oldest.attempts:
            more = f": see `docferry {command} {oldest.subject}`" if command else ""
            yield Cause(f"{noun}s_failing", f"{owed} {oldest.detail}".strip(), f"{mend} Workers keep trying{more}.")
        else:
            yield Cause(f"{noun}s_unsent", f"{owed} No worker has tried it.", f"Run a worker that {worker_needed}.")
    if last := backlog.last_given_up:
        message = f"{counted(backlog.given_up, noun)} given up in the last hour. {last.detail}"
        yield Cause(f"{noun}s_given_up", message, f"{mend} Then run `docferry redeliver {last.id}`.")
