"""Retrying a job or a batch, for no more pages than the person agreed to, and only once for each agreement.

The action `retry` pays only where it must. `pay` buys a new conversion even where the old one could be asked for, and
`redo` replaces a result that was delivered.
"""

import threading
from dataclasses import dataclass

from docferry.client import retries
from docferry.client.batch import Batch, jobs_to_retry
from docferry.client.client import Client
from docferry.ledger.jobs import Decision, Proofs
from docferry.model.job import JobRecord
from docferry.model.text import counted
from docferry.workers.flower.controls import Question, handle, pages_of

type Quotes = list[tuple[JobRecord, Decision]]

_REFUSALS_SHOWN = 5
# The second request of a double click must find the first one's work done.
_one_at_a_time = threading.Lock()


@dataclass(frozen=True, slots=True)
class Agreement:
    """Covers the jobs that had ended by the time `seen`, so a form that is sent again finds nothing to pay for."""

    seen: int
    pages: int


def question(client: Client, kind: str, subject: str, action: str) -> Question:
    seen = client.ledger.reports.now()
    _, quotes = _quote(client, kind, subject, action, seen)
    if not quotes:
        none = "No result is incomplete." if action == "redo" else "No job has failed or was cancelled."
        state = f"The job is {client.get(subject).status}." if kind == "job" else none
        return Question("Nothing to retry", [state], None)
    paying, refusals = _paying(quotes), [(decision.error, job.tenant) for job, decision in quotes if decision.error]
    pages = _price(quotes)
    price, free = counted(pages, "page"), len(quotes) - len(paying) - len(refusals)
    lines = []
    if paying:
        account = paying[0].account
        lines.append(f"This buys a new conversion for {counted(len(paying), 'job')}, charged to the account {account}.")
    if free:
        lines.append(f"It asks for the paid result of {counted(free, 'job')} again, for free.")
    if action == "redo" and (paying or free):
        lines.append("Each old result moves to .docferry/replaced/ in its output folder.")
    if refusals:
        lines.append(f"{counted(len(refusals), 'job')} can't be retried:")
    title, button = (f"Pay for {price}?", f"Pay for {price} and retry") if paying else ("Retry for free?", "Retry")
    if not paying and not free:
        return Question("A retry would be refused", lines, None, refusals=refusals[:_REFUSALS_SHOWN])
    return Question(title, lines, button, {"seen": seen, "pages": pages}, refusals[:_REFUSALS_SHOWN])


def carry_out(client: Client, kind: str, subject: str, action: str, agreed: Agreement | None) -> bool:
    """False if the person must be asked first. With no agreement, only a retry that is free goes ahead."""
    seen = agreed.seen if agreed else client.ledger.reports.now()
    with _one_at_a_time:
        proofs, quotes = _quote(client, kind, subject, action, seen)
        costs_more = _price(quotes) > agreed.pages if agreed else bool(_paying(quotes))
        if costs_more:
            return False
        allowed = {job.id: decision.verdict == "convert" for job, decision in quotes if not decision.error}
        if not allowed:
            # Either it is under way already, or the person is to see why it is refused.
            return not quotes or not handle(client, kind, subject).status.finished
        errors = []
        for pay in (False, True):
            chosen = {job_id: proofs[job_id] for job_id, pays in allowed.items() if pays == pay}
            errors += [each.error for each in retries.retry(client.ledger, chosen, pay, action == "redo")]
        # What was refused in the moment since the quote is asked about again.
        return not any(errors)


def _quote(client: Client, kind: str, subject: str, action: str, seen: int) -> tuple[Proofs, Quotes]:
    found, redo = handle(client, kind, subject), action == "redo"
    jobs = jobs_to_retry(client.ledger, found, redo) if isinstance(found, Batch) else [found.record]
    ended = sorted((job for job in jobs if job.ended and job.ended <= seen), key=lambda job: job.seq)
    proofs = retries.look_for_payments(client.ledger, ended)
    return proofs, list(client.ledger.jobs.plan_retry(proofs, pay=action != "retry", redo=redo))


def _paying(quotes: Quotes) -> list[JobRecord]:
    return [job for job, decision in quotes if decision.verdict == "convert"]


def _price(quotes: Quotes) -> int:
    return pages_of((job.conversion, job.pages_to_pay) for job in _paying(quotes))
