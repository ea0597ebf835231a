"""Makes candidates for the ledger from files, folders, uploads, URLs and tasks."""

import hashlib
import io
import json
import os
import posixpath
import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, BinaryIO

from docferry.client.submit.arrivals import of_arrival
from docferry.client.submit.selection import Selection, as_row
from docferry.client.submit.submission import Candidate, Output, Path, Submission
from docferry.client.submit.urls import Url, as_url
from docferry.errors import DocferryError, InvalidRequest, OutputConflict
from docferry.files import locations, sources
from docferry.files.intake.documents import Document, inspect, inspect_location
from docferry.files.intake.listing import is_within, real_location
from docferry.files.intake.lists import ListRow
from docferry.files.intake.names import output_name
from docferry.files.intake.read_ahead import with_documents
from docferry.files.intake.refusals import unreadable
from docferry.files.intake.spelling import safe_stem
from docferry.files.intake.walk import PassedOver, Source, walk
from docferry.files.paid import Paid
from docferry.files.results.receipts import Receipt
from docferry.model.parameters import Parameters
from docferry.model.text import digest

Content = bytes | bytearray | memoryview | BinaryIO
# A file, a folder, a URL, an upload with its name, a row of a list, or what has settled in a drop folder.
BatchSource = Path | Url | tuple[str, Content] | Mapping[str, Any] | Source

_TASK_PATH = re.compile(r"(/[\w~-][\w.~-]*)+/?", re.ASCII)


def of_one(
    submission: Submission, given: Path | Url | Content, name: str | None, output: Output, key: str | None
) -> Candidate:
    if url := as_url(given):
        with url.fetched(submission.most_download_mb) as file:
            return _of_upload(submission, file, name or url.name, output, key)
    if isinstance(given, str | os.PathLike):
        source = Source(locations.locate(given)).called(name)
        return _of_document(submission, source, inspect_location(source.location), output, key)
    return _of_upload(submission, given, name, output, key)


def _of_upload(
    submission: Submission, content: object, name: object, output: Output, key: str | None, *, namesakes: bool = False
) -> Candidate:
    """Puts the bytes in the store. Whoever records the candidate deletes them if the job doesn't take them."""
    # Flask's and FastAPI's uploads call it `filename`; Django's and open files call it `name`.
    name = name or getattr(content, "filename", None) or getattr(content, "name", None)
    with _seekable(content) as file:
        document = inspect(file, Source.named(name).name if isinstance(name, str) else "The document")
        source = Source.named(name if isinstance(name, str) else f"{document.sha256[:12]}.{document.format}")
        candidate = _of_document(submission, replace(source, origin=document.sha256), document, output, key, namesakes)
        candidate["job"]["upload"] = True
        if submission.store:
            stored = sources.put_in_store(submission.store, submission.ledger_id, file)
            candidate["job"] |= {"source": stored, "stored": True}
    return candidate


def of_batch(
    submission: Submission, given: Path | Url | Iterable[BatchSource], selection: Selection
) -> Iterator[Candidate | PassedOver]:
    """A source that is refused becomes a candidate too, and never stops the rest.

    `overwrite` never moves aside what the same call reports as already there. Something that was moved to a
    destination may prove to be a later source's result, so the candidate that would replace it comes last.
    """
    named = [given] if isinstance(given, str | os.PathLike | Url | Mapping) else given
    owners: dict[str, str] = {}
    last: list[Candidate] = []
    for candidate in _each_candidate(submission, named, selection):
        if not submission.overwrite or isinstance(candidate, PassedOver) or "job" not in candidate:
            yield candidate
        elif candidate["found"] == "conflict" and not submission.folder.is_as_delivered(candidate["job"]["target"]):
            last.append(candidate)
        else:
            if candidate["found"] == "there":
                owners[candidate["output_place"]] = candidate["job"]["name"]
            yield _sparing(candidate, owners)
    yield from (_sparing(candidate, owners) for candidate in last)


def _sparing(candidate: Candidate, owners: dict[str, str]) -> Candidate:
    job = candidate["job"]
    if candidate["found"] == "conflict" and (owner := owners.get(job["place"])):
        message = "$path is the result of $owner. Move it, or choose another folder."
        facts = {"path": locations.join(job["out"], job["target"]), "owner": owner}
        candidate["conflict"], job["overwrite"] = OutputConflict(message, field="out", facts=facts).to_stored(), None
    return candidate


def _each_candidate(
    submission: Submission, named: Iterable[BatchSource], selection: Selection
) -> Iterator[Candidate | PassedOver]:
    paths: list[Path] = []
    uploads: list[tuple[str, Content | Url, ListRow | None]] = []
    for number, each in enumerate(named, 1):
        if isinstance(each, Mapping | ListRow):
            if not isinstance(row := as_row(each, number), ListRow):
                yield row
            elif url := as_url(row.source):
                uploads.append((row.name or url.name, url, row))
            else:
                paths.append(row)
        elif url := as_url(each):
            uploads.append((url.name, url, None))
        elif isinstance(each, Source):
            yield from selection.of_found(submission, each, partial(of_arrival, _of_source))
        elif isinstance(each, str | os.PathLike):
            paths.append(each)
        elif isinstance(each, tuple) and len(each) == 2 and isinstance(each[0], str):
            uploads.append((*each, None))
        else:
            error = InvalidRequest(
                "Each source must be a path, a URL, or a pair of a name and its bytes.", field="sources"
            )
            yield {"source": f"source {number} ({type(each).__name__})", "error": error.to_stored()}
    walked = walk(paths, submission.folder.location, submission.folder.is_result)
    for found, document in with_documents(walked, selection.sure_to_be_read):
        if isinstance(found, PassedOver):
            yield found
        else:
            yield from selection.of_found(submission, found, partial(_of_source, document=document))
    stems = Counter(_stem(name) for name, _, _ in uploads)
    for name, content, in_row in uploads:
        make = partial(_of_named, name=name, content=content, namesakes=stems[_stem(name)] > 1)
        yield from selection.of_upload(submission, name, in_row, make)


def _of_named(
    submission: Submission, outputs: Sequence[Output], name: str, content: Content | Url, namesakes: bool
) -> Iterator[Candidate]:
    opening = content.fetched(submission.most_download_mb) if isinstance(content, Url) else _seekable(content)
    with ExitStack() as stack:
        try:
            file = stack.enter_context(opening)
        except DocferryError as error:
            yield from (_refused(Source.named(name).name, output, None, error) for output in outputs)
            return
        for output in outputs:
            try:
                yield _of_upload(submission, file, name, output, None, namesakes=namesakes)
            except DocferryError as error:
                yield _refused(Source.named(name).name, output, None, error)


def of_task(submission: Submission, path: str, task_input: Any, name: str | None, key: str | None) -> Candidate:
    if not isinstance(path, str) or len(path) > 500 or not _TASK_PATH.fullmatch(path):
        raise InvalidRequest("path must be the task's path under the base URL, such as /v1/tasks/draw.", field="path")
    try:
        text = json.dumps(task_input, sort_keys=True, allow_nan=False, separators=(",", ":"))
    except (TypeError, ValueError) as error:
        raise InvalidRequest(f"input can't be written as JSON: {error}.", field="input") from None
    sha256, output = hashlib.sha256(f"{path} {text}".encode()).hexdigest(), Output.of(Parameters("json"))
    submission.account.accepts.check(submission.account.name, "json", len(text), output.parameters)
    unnamed = f"{path.strip('/').rpartition('/')[2]}-{digest(sha256, str(key), length=8)}"
    stem = Source.named(name).name if name else unnamed
    subfolder = submission.subfolder(stem, sha256, output, key)
    target = posixpath.join(subfolder, f"{safe_stem(stem.removesuffix('.json') + '.pdf')}.json")
    # The same input may be meant to give a new result each time, so tasks never share a conversion.
    conversion = digest("task", submission.job_id(sha256, output, target, key), length=24)
    wanted = replace(submission.wanted(sha256, output), conversion=conversion)
    fields = {"name": path, "source": path, "format": "json", "size": len(text), "pages": 0}
    paid = submission.find_paid(wanted, target, is_folder=False)
    return submission.candidate(wanted, output, target, paid, key, task={"path": path, "input": text}, **fields)


def _stem(name: str) -> str:
    return safe_stem(Source.named(name).name).casefold()


def _of_source(
    submission: Submission, source: Source, outputs: Sequence[Output], document: Document | None = None
) -> Iterator[Candidate]:
    for output in outputs:
        try:
            document = document or inspect_location(source.location)
            yield _of_document(submission, source, document, output, None)
        except DocferryError as error:
            yield _refused(source.location, output, document, error)


def _refused(source: str, output: Output, document: Document | None, error: DocferryError) -> Candidate:
    parameters, pages = output.parameters.to_dict(), document and document.pages
    return {"source": source, "parameters": parameters, "pages": pages, "error": error.to_stored()}


def _of_document(
    submission: Submission, source: Source, document: Document, output: Output, key: str | None, namesakes: bool = False
) -> Candidate:
    submission.account.accepts.check(submission.account.name, document.format, document.size, output.parameters)
    output.parameters.check_input(document.format)
    wanted = submission.wanted(document.sha256, output)
    target, paid = _destination(submission, source, wanted, output, key, namesakes)
    with locations.reaching(source.location):
        device = os.stat(source.location).st_dev if locations.is_local(source.location) else None
    fields = {"name": source.name, "format": document.format, "size": document.size, "pages": document.pages}
    return submission.candidate(wanted, output, target, paid, key, source=source.location, device=device, **fields)


def _destination(
    submission: Submission, source: Source, wanted: Receipt, output: Output, key: str | None, namesakes: bool
) -> tuple[str, Paid]:
    names = output_name(source, output.parameters, output.zip)
    is_folder = output.parameters.to == "markdown" and not output.zip
    contested = names.contested or namesakes
    subfolder = submission.subfolder(source.name, wanted.sha256, output, key)
    plain, distinct = (posixpath.join(subfolder, each) for each in (names.plain, names.distinct))
    name, other = (distinct, plain) if contested else (plain, distinct)
    # A namesake may have come or gone since this source was converted. Its result keeps the name that it got.
    if (earlier := submission.folder.receipt_at(other)) and not (contested and earlier.differs_from(wanted)):
        own = submission.folder.receipt_at(name)
        name = name if own and not own.differs_from(wanted) else other
    paid = submission.find_paid(wanted, name, is_folder)
    place = locations.join(submission.folder.real_location, name)
    replacing = paid.finding.state == "conflict" and submission.overwrite
    if replacing and is_within(real_location(source.location), place):
        message = "Replacing $path would destroy the source. Choose another folder."
        raise OutputConflict(message, field="out", facts={"path": place})
    if replacing and (refusal := submission.folder.refusal_to_replace(name)):
        raise refusal
    return name, paid


@contextmanager
def _seekable(content: Any) -> Iterator[BinaryIO]:
    if isinstance(content, bytes | bytearray | memoryview):
        yield io.BytesIO(content)
        return
    # FastAPI's upload has asynchronous methods, and the plain file behind them.
    file = content.file if hasattr(content, "filename") and hasattr(content, "file") else content
    if not hasattr(file, "read") or isinstance(file, io.TextIOBase) or getattr(file, "closed", False):
        raise InvalidRequest(
            "source must be a path, a URL, bytes, or a file that is open in binary mode.", field="source"
        )
    if hasattr(file, "seekable") and file.seekable():
        yield file
        return
    with tempfile.TemporaryFile() as spool:
        try:
            shutil.copyfileobj(file, spool)
        except (OSError, TypeError, ValueError) as error:
            raise unreadable("The upload", error) from None
        yield spool
