"""A source's way to a job. `submit_one` shows it whole, and a batch takes the same stages.

    finding       what the caller named      -> a File or an Upload
    wants         the options, or a row      -> a Want for each output
    inspection    a File or an Upload        -> Inspected: its format, hash and pages
    destinations  Inspected and a Want       -> a Destination: the result's name, and what lies there
    candidates    all of these               -> a Candidate, which the ledger can take
    recording     Candidates                 -> jobs. In a dry run, `plan` takes its place

No stage calls a later one, or this file. A batch's candidates also pass through `conflicts`.
"""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import Any

from docferry.client.job import Job
from docferry.client.submit import candidates, conflicts, destinations, finding, inspection, recording
from docferry.client.submit.candidates import Candidate, Offered, Refusal
from docferry.client.submit.finding import BatchSources, File, OneSource, Upload
from docferry.client.submit.inspection import Inspected
from docferry.client.submit.submission import Submission
from docferry.client.submit.wants import BatchRequest, Want
from docferry.errors import DocferryError
from docferry.files.intake.lists import ListRow
from docferry.files.intake.source import Source
from docferry.files.intake.walk import PassedOver, Unusable

BEYOND_THE_LIMIT = "beyond the limit"


def submit_one(submission: Submission, source: OneSource, name: str | None, want: Want) -> Job:
    found = finding.find_one(source, name)
    with ExitStack() as open_files:
        inspected = inspection.inspect_found(found, submission.most_download_mb, open_files)
        candidate = _candidate(submission, inspected, want)
    return recording.record_job(submission, candidate)


def _candidate(submission: Submission, inspected: Inspected, want: Want) -> Candidate:
    want = want.of(inspected.source.name, inspected.document)
    destination = destinations.choose_destination(submission, inspected, want)
    return candidates.document_candidate(submission, inspected, want, destination)


def batch_candidates(submission: Submission, sources: BatchSources, request: BatchRequest) -> Iterable[Offered]:
    """All stages but the last, a source at a time. One that is refused never stops the rest."""
    offered = _of_sources(submission, sources, request)
    return conflicts.spare_results(submission.folder, offered) if submission.overwrite else offered


def _of_sources(submission: Submission, sources: BatchSources, request: BatchRequest) -> Iterator[Offered]:
    left = request.limit
    for found in finding.find_all(sources, submission.folder, request.exclude, read_ahead=left is None):
        if isinstance(found, PassedOver):
            yield found
        elif isinstance(found, Unusable):
            yield from _refusals(found)
        elif left is None:
            yield from _of_source(submission, request, found)
        # A URL's bad row is refused even beyond the limit.
        elif left > 0 or (isinstance(found, Upload) and isinstance(next(request.wants_of(found.source)), Unusable)):
            made = list(_of_source(submission, request, found))
            decisions = submission.ledger.jobs.plan(submission.account, candidates.job_entries(made), {}, {})
            # A document that is done or can't be done doesn't count, or reruns would stall.
            left -= any(each.verdict in ("convert", "collect") and not each.failed for each in decisions)
            yield from made
        else:
            yield PassedOver(found.source.location, BEYOND_THE_LIMIT)


def _of_source(submission: Submission, request: BatchRequest, found: File | Upload) -> Iterator[Candidate | Refusal]:
    for wants in request.wants_of(found.source):
        if isinstance(wants, Unusable):
            yield from _refusals(wants)
            continue
        with ExitStack() as open_files:
            try:
                inspected = inspection.inspect_found(found, submission.most_download_mb, open_files)
            except DocferryError as error:
                yield from (_refusal(found, want, error) for want in wants)
                continue
            if isinstance(found, File) and found.is_arrival:
                made = [_of_output(submission, found, inspected, want) for want in wants]
                if marked := conflicts.marked_if_taken(submission, inspected, made):
                    made = [_of_output(submission, found, marked, want) for want in wants]
                yield from (candidates.with_copy(submission, each) for each in made)
            else:
                yield from (_of_output(submission, found, inspected, want) for want in wants)


def _of_output(submission: Submission, found: File | Upload, inspected: Inspected, want: Want) -> Candidate | Refusal:
    try:
        return _candidate(submission, inspected, want)
    except DocferryError as error:
        return _refusal(found, want, error, inspected.document.pages)


def _refusal(found: File | Upload, want: Want, error: DocferryError, pages: int | None = None) -> Refusal:
    name, stored, parameters = found.source.location, _numbered(error, want.row), want.output.parameters.to_dict()
    if isinstance(found, Upload):
        return Refusal(Source.named(name).name, stored, parameters)
    return Refusal(name, stored, parameters, pages)


def _refusals(unusable: Unusable) -> list[Refusal]:
    """One for each time that it was named."""
    return [Refusal(unusable.location, _numbered(unusable.error, each)) for each in unusable.arguments or [""]]


def _numbered(error: DocferryError, argument: object) -> dict[str, Any]:
    prefix = f"Row {argument.number}: " if isinstance(argument, ListRow) and argument.number else ""
    return error.to_stored() | {"message": prefix + error.template}
