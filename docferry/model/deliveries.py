"""What `status` says of overdue webhooks, callbacks and refunds. Their jobs have ended, so nothing else would."""

from collections.abc import Iterator

from docferry.model.causes import STANDSTILL, Cause
from docferry.model.records import Backlog
from docferry.model.text import counted, duration

FAILURES_TO_REPORT = 3

_WHO_SENDS = {
    "webhook": "Run a worker that has DOCFERRY_WEBHOOK_SECRET and serves control.",
    "callback": "Run a worker that serves control.",
    "refund": "Run a worker that has the account's API key and serves control.",
}
_HOW_TO_MEND = {
    "webhook": "Mend the receiver.",
    "callback": "Mend the broker. If its password has changed, submit any job with `on_done` and the new one.",
    "refund": "If this lasts, ask the service's support before the task expires.",
}


def waited(backlog: Backlog, now: int) -> float:
    """Seconds for which the oldest has been owed."""
    return (now - backlog.oldest.since) / 1000 if backlog.oldest else 0


def is_stuck(backlog: Backlog, now: int) -> bool:
    failures = backlog.oldest.attempts if backlog.oldest else 0
    return failures >= FAILURES_TO_REPORT or waited(backlog, now) >= STANDSTILL


def causes(kind: str, backlog: Backlog, now: int) -> Iterator[Cause]:
    if (oldest := backlog.oldest) and is_stuck(backlog, now):
        owed = f"{counted(backlog.owed, kind)} owed, the oldest for {duration(waited(backlog, now))}."
        if oldest.attempts:
            command = "show" if kind == "refund" else "deliveries"
            action = f"{_HOW_TO_MEND[kind]} Workers keep trying: see `docferry {command} {oldest.subject}`."
            yield Cause(f"{kind}s_failing", f"{owed} {oldest.detail}", action)
        else:
            yield Cause(f"{kind}s_unsent", f"{owed} No worker has tried to send it.", _WHO_SENDS[kind])
    if last := backlog.last_given_up:
        message = f"{counted(backlog.given_up, kind)} given up in the last hour. {last.detail}"
        yield Cause(f"{kind}s_given_up", message, f"{_HOW_TO_MEND[kind]} Then run `docferry redeliver {last.id}`.")
