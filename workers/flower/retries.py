"""Retrying a job or a batch, for no more pages than the person agreed to, and only once for each agreement."""

import threading
from dataclasses import dataclass

from docferry.client import retries
from docferry.client.client import Client
from docferry.ledger.jobs import Decision, Proofs
from docferry.model.job import JobRecord
from docferry.model.text import counted
from docferry.workers.flower.controls import Question, handle, pages_of

_REFUSALS_SHOWN = 5
# The second request of a double click must find the first one's work done.
_one_at_a_time = threading.Lock()


@dataclass(frozen=True, slots=True)
class Agreement:
    """Covers the jobs that had ended by the time `seen`, so a form that is sent again finds nothing to pay for."""

    seen: int
    pages: int


def question(client: Client, kind: str, subject: str, anew: bool) -> Question:
    """`anew` buys a new conversion even where the old one could be asked for."""
    seen = client.ledger.reports.now()
    quotes = list(client.ledger.jobs.plan_retry(_ended(client, kind, subject, seen), pay=anew))
    if not quotes:
        state = f"The job is {client.get(subject).status}." if kind == "job" else "No job has failed or was cancelled."
        return Question("Nothing to retry", [state], None)
    paying, refusals = _paying(quotes), [decision.error for _, decision in quotes if decision.error]
    pages = pages_of(paying)
    price, free = counted(pages, "page"), len(quotes) - len(paying) - len(refusals)
    lines = []
    if paying:
        account = paying[0].account
        lines.append(f"This buys a new conversion for {counted(len(paying), 'job')}, charged to the account {account}.")
    if free:
        lines.append(f"It asks for the paid result of {counted(free, 'job')} again, for free.")
    if refusals:
        lines.append(f"{counted(len(refusals), 'job')} can't be retried:")
    title, button = (f"Pay for {price}?", f"Pay for {price} and retry") if paying else ("Retry for free?", "Retry")
    if not paying and not free:
        return Question("A retry would be refused", lines, None, refusals=refusals[:_REFUSALS_SHOWN])
    return Question(title, lines, button, bool(paying), {"seen": seen, "pages": pages}, refusals[:_REFUSALS_SHOWN])


def carry_out(client: Client, kind: str, subject: str, anew: bool, agreed: Agreement | None) -> bool:
    """False if the person must be asked first. With no agreement, only a retry that is free goes ahead."""
    seen = agreed.seen if agreed else client.ledger.reports.now()
    with _one_at_a_time:
        proofs = _ended(client, kind, subject, seen)
        quotes = list(client.ledger.jobs.plan_retry(proofs, pay=anew))
        costs_more = pages_of(_paying(quotes)) > agreed.pages if agreed else bool(_paying(quotes))
        if costs_more:
            return False
        allowed = {job.id: decision.verdict == "convert" for job, decision in quotes if not decision.error}
        if not allowed:
            # Either it is under way already, or the person is to see why it is refused.
            return not quotes or not handle(client, kind, subject).status.finished
        errors = []
        for pay in (False, True):
            chosen = {job_id: proofs[job_id] for job_id, pays in allowed.items() if pays == pay}
            errors += [each.error for each in retries.retry(client.ledger, chosen, pay)]
        # What was refused in the moment since the quote is asked about again.
        return not any(errors)


def _ended(client: Client, kind: str, subject: str, seen: int) -> Proofs:
    reports, found = client.ledger.reports, handle(client, kind, subject)
    ids = [found.id] if kind == "job" else reports.batch_members(found.id, "missing")
    jobs = sorted((job for job in reports.each_job(ids) if job.ended and job.ended <= seen), key=lambda job: job.seq)
    return retries.look_for_payments(client.ledger, jobs)


def _paying(quotes: list[tuple[JobRecord, Decision]]) -> list[JobRecord]:
    return [job for job, decision in quotes if decision.verdict == "convert"]
