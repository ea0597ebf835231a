"""A file from a drop folder, whose name a scanner may use again for another book at any moment."""

from collections.abc import Iterator, Sequence

from docferry.client.submit.selection import Maker
from docferry.client.submit.submission import Candidate, Output, Submission
from docferry.errors import DocferryError
from docferry.files import locations, sources
from docferry.files.intake import folder_books
from docferry.files.intake.source import Source
from docferry.files.intake.spelling import safe_stem


def of_arrival(make: Maker, submission: Submission, source: Source, outputs: Sequence[Output]) -> Iterator[Candidate]:
    """Its result is marked with its content's hash if another book has the name, and its job reads a copy."""
    candidates = list(make(submission, source, outputs))
    if jobs := [candidate for candidate in candidates if "job" in candidate]:
        mark = jobs[0]["job"]["sha256"][:8]
        decisions = submission.ledger.jobs.plan(submission.account, jobs, {}, {})
        taken = any(each.error and each.error.code == "output_conflict" for each in decisions)
        marked_before = any(f"-{mark}" in (candidate["output"] or "") for candidate in jobs)
        if taken or marked_before:
            # Cut, so that a long name leaves room for the mark.
            stem = safe_stem(source.name).encode()[:180].decode(errors="ignore")
            candidates = list(make(submission, source.called(f"{stem}-{mark}"), outputs))
    for candidate in candidates:
        try:
            if "job" in candidate and candidate["found"] != "there":
                candidate["job"] |= {"source": _copy(submission, source.location), "stored": True}
        except DocferryError as error:
            candidate = {"source": source.location, "error": error.to_stored()}
        yield candidate


def _copy(submission: Submission, location: str) -> str:
    assert submission.store
    read = folder_books.pack if folder_books.is_book(location) else locations.open_read
    with locations.reaching(location), read(location) as file:
        return sources.put_in_store(submission.store, submission.ledger_id, file)
