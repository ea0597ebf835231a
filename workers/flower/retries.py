"""Retrying a job or a batch, for no more pages than the person agreed to, and only once for each agreement."""

import threading
from dataclasses import dataclass

from docferry.client.client import Client
from docferry.client.mounts import prepare_output
from docferry.files.results.folder import OutputFolder, host_marker
from docferry.ledger.jobs import Quote
from docferry.model.text import counted
from docferry.workers.flower.controls import Question, pages_of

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
    quotes = _quotes(client, kind, subject, anew, seen)
    if not quotes:
        state = f"The job is {client.get(subject).status}." if kind == "job" else "No job has failed or was cancelled."
        return Question("Nothing to retry", [state], None)
    paying, pages = [quote for quote in quotes if quote.pays], _pages(quotes)
    refusals = [quote.error for quote in quotes if quote.error]
    price, free = counted(pages, "page"), len(quotes) - len(paying) - len(refusals)
    lines = []
    if paying:
        account = paying[0].job.account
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
    with _one_at_a_time:
        agreed = agreed or Agreement(client.ledger.reports.now(), 0)
        quotes = _quotes(client, kind, subject, anew, agreed.seen)
        if _pages(quotes) > agreed.pages or (not agreed.pages and any(quote.pays for quote in quotes)):
            return False
        allowed = [quote for quote in quotes if not quote.error]
        if not allowed:
            return not quotes or not (client.get if kind == "job" else client.batch)(subject).status.finished
        prepare_output(client.ledger, OutputFolder.of(allowed[0].job))
        errors = []
        for pay in (False, True):
            ids = [quote.job.id for quote in allowed if quote.pays == pay]
            errors += [each.error for each in client.ledger.jobs.control("retry", ids, pay=pay, marker=host_marker())]
        # What was refused in the moment since the quote is asked about again.
        return not any(errors)


def _quotes(client: Client, kind: str, subject: str, anew: bool, seen: int) -> list[Quote]:
    reports = client.ledger.reports
    ids = [client.get(subject).id] if kind == "job" else reports.batch_members(client.batch(subject).id, "missing")
    ended = sorted((job.seq, job.id) for job in reports.each_job(ids) if job.ended and job.ended <= seen)
    return list(client.ledger.jobs.quote_retry([job_id for _, job_id in ended], pay=anew))


def _pages(quotes: list[Quote]) -> int:
    return pages_of(quote.job for quote in quotes if quote.pays)
