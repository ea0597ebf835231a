"""What a batch does about a destination that another document's result has taken."""

from collections.abc import Iterable, Iterator

from docferry.client.submit.candidates import Candidate, Offered, Refusal, job_entries
from docferry.client.submit.inspection import Inspected
from docferry.client.submit.submission import Submission
from docferry.errors import OutputConflict
from docferry.files import locations
from docferry.files.intake.spelling import safe_stem
from docferry.files.results.folder import OutputFolder


def marked_if_taken(submission: Submission, arrival: Inspected, made: list[Candidate | Refusal]) -> Inspected | None:
    """A scanner may use a name again for another book, whose result is then marked with its content's hash."""
    mark = arrival.document.sha256[:8]
    decisions = submission.ledger.jobs.plan(submission.account, job_entries(made), {}, {})
    taken = any(each.error and each.error.code == "output_conflict" for each in decisions)
    marked_before = any(f"-{mark}" in (each.output or "") for each in made if isinstance(each, Candidate))
    # Cut, so that a long name leaves room for the mark.
    stem = safe_stem(arrival.source.name).encode()[:180].decode(errors="ignore")
    return Inspected(arrival.source.called(f"{stem}-{mark}"), arrival.document) if taken or marked_before else None


def spare_results(folder: OutputFolder, offered: Iterable[Offered]) -> Iterator[Offered]:
    """`overwrite` never moves aside what the same call reports as already there.

    What was moved to a destination may prove to be a later source's result, so what would replace it comes last.
    """
    owners: dict[str | None, str] = {}
    last: list[Candidate] = []
    for each in offered:
        if isinstance(each, Candidate) and each.found == "there":
            owners[each.output_place] = each.job["name"]
        if not isinstance(each, Candidate) or each.found != "conflict":
            yield each
        elif folder.is_as_delivered(each.job["target"]):
            yield _sparing(each, owners)
        else:
            last.append(each)
    yield from (_sparing(each, owners) for each in last)


def _sparing(candidate: Candidate, owners: dict[str | None, str]) -> Candidate:
    job = candidate.job
    if owner := owners.get(job["place"]):
        message = "$path is the result of $owner. Move it, or choose another folder."
        facts = {"path": locations.join(job["out"], job["target"]), "owner": owner}
        candidate.conflict, job["overwrite"] = OutputConflict(message, field="out", facts=facts).to_stored(), None
    return candidate
