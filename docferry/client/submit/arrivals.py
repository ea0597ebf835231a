"""A file from a drop folder, whose name a scanner may use again for another book at any moment."""

from dataclasses import replace

from docferry.client.submit.candidates import Candidate, Refusal, job_entries
from docferry.client.submit.inspection import Inspected
from docferry.client.submit.submission import Submission
from docferry.errors import DocferryError
from docferry.files import locations, sources
from docferry.files.intake import folder_books
from docferry.files.intake.spelling import safe_stem


def marked_if_taken(submission: Submission, arrival: Inspected, made: list[Candidate | Refusal]) -> Inspected | None:
    """The arrival under a name that is marked with its content's hash, if another book has or had its own."""
    mark = arrival.document.sha256[:8]
    decisions = submission.ledger.jobs.plan(submission.account, job_entries(made), {}, {})
    taken = any(each.error and each.error.code == "output_conflict" for each in decisions)
    if not taken and not any(isinstance(each, Candidate) and f"-{mark}" in (each.output or "") for each in made):
        return None
    # Cut, so that a long name leaves room for the mark.
    stem = safe_stem(arrival.source.name).encode()[:180].decode(errors="ignore")
    return replace(arrival, source=arrival.source.called(f"{stem}-{mark}"))


def with_copy(submission: Submission, made: Candidate | Refusal) -> Candidate | Refusal:
    """The job reads a copy in the store."""
    if isinstance(made, Candidate) and made.found != "there" and submission.store:
        location = made.job["source"]
        try:
            read = folder_books.pack if folder_books.is_book(location) else locations.open_read
            with locations.reaching(location), read(location) as file:
                made.job |= {
                    "source": sources.put_in_store(submission.store, submission.ledger_id, file),
                    "stored": True,
                }
        except DocferryError as error:
            return Refusal.of(location, error)
    return made
