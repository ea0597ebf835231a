"""Makes the ledger's entries from files, folders, uploads and tasks."""

import hashlib
import io
import json
import os
import posixpath
import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any, BinaryIO

from docferry import sources, storage
from docferry.errors import DocferryError, InvalidRequest, OutputConflict
from docferry.intake.documents import Document, inspect, inspect_location
from docferry.intake.listing import is_within, real_location
from docferry.intake.names import output_name
from docferry.intake.refusals import unreadable
from docferry.intake.spelling import safe_stem
from docferry.intake.walk import PassedOver, Source, Unusable, walk
from docferry.request import Parameters
from docferry.results.folder import Finding
from docferry.results.receipts import Receipt
from docferry.submitting.order import Entry, Order, Path, Variant
from docferry.text import digest

Content = bytes | bytearray | memoryview | BinaryIO
# A file, a folder, or an upload with its name.
BatchSource = Path | tuple[str, Content]

MAX_TASK_INPUT = 2**20
_TASK_PATH = re.compile(r"(/[\w~-][\w.~-]*)+/?", re.ASCII)


def of_path(order: Order, path: Path, variant: Variant, key: str | None) -> Entry:
    source = Source(storage.locate(path))
    return _of_document(order, source, inspect_location(source.location), variant, key)


def of_upload(
    order: Order, content: Content, name: object, variant: Variant, key: str | None, *, namesakes: bool = False
) -> Entry:
    """Puts the bytes in the store. Whoever records the entry deletes them if the job doesn't take them."""
    # Flask's and FastAPI's uploads call it `filename`; Django's and open files call it `name`.
    name = name or getattr(content, "filename", None) or getattr(content, "name", None)
    with _seekable(content) as file:
        document = inspect(file, Source.named(name).name if isinstance(name, str) else "The document")
        source = Source.named(name if isinstance(name, str) else f"{document.sha256[:12]}.{document.format}")
        entry = _of_document(order, replace(source, origin=document.sha256), document, variant, key, namesakes)
        entry["job"]["upload"] = True
        if order.store:
            entry["job"] |= {"source": sources.put_in_store(order.store, order.ledger_id, file), "stored": True}
    return entry


def of_batch(order: Order, named: Iterable[BatchSource], variants: Sequence[Variant]) -> Iterator[Entry | PassedOver]:
    """A source that is refused becomes an entry too, and never stops the rest.

    `overwrite` never moves aside what the same call reports as already there. Something that was moved to a
    destination may prove to be a later source's result, so the entry that would replace it comes last.
    """
    owners: dict[str, str] = {}
    last: list[Entry] = []
    for entry in _each_entry(order, named, variants):
        if not order.overwrite or isinstance(entry, PassedOver) or "job" not in entry:
            yield entry
        elif entry["found"] == "conflict" and not order.folder.is_as_delivered(entry["job"]["target"]):
            last.append(entry)
        else:
            if entry["found"] == "there":
                owners[entry["output_place"]] = entry["job"]["name"]
            yield _sparing(entry, owners)
    yield from (_sparing(entry, owners) for entry in last)


def _sparing(entry: Entry, owners: dict[str, str]) -> Entry:
    job = entry["job"]
    if entry["found"] == "conflict" and (owner := owners.get(job["place"])):
        place = storage.join(job["out"], job["target"])
        message = f"{place} is the result of {owner}. Move it, or choose another folder."
        entry["conflict"], job["overwrite"] = OutputConflict(message, field="out").to_dict(), None
    return entry


def _each_entry(
    order: Order, named: Iterable[BatchSource], variants: Sequence[Variant]
) -> Iterator[Entry | PassedOver]:
    paths: list[Path] = []
    uploads: list[tuple[str, Content]] = []
    for number, each in enumerate(named, 1):
        if isinstance(each, str | os.PathLike):
            paths.append(each)
        elif isinstance(each, tuple) and len(each) == 2 and isinstance(each[0], str):
            uploads.append(each)
        else:
            error = InvalidRequest("Each source must be a path, or a pair of a name and its bytes.", field="sources")
            yield {"source": f"source {number} ({type(each).__name__})", "error": error.to_dict()}
    for found in walk(paths, order.folder.location, order.folder.is_result):
        if isinstance(found, PassedOver):
            yield found
        elif isinstance(found, Unusable):
            yield {"source": found.location, "error": found.error.to_dict()}
        else:
            yield from _of_source(order, found, variants)
    stems = Counter(_stem(name) for name, _ in uploads)
    for name, content in uploads:
        with ExitStack() as stack:
            file = None
            for variant in variants:
                try:
                    file = file or stack.enter_context(_seekable(content))
                    yield of_upload(order, file, name, variant, None, namesakes=stems[_stem(name)] > 1)
                except DocferryError as error:
                    yield _refusal(Source.named(name).name, variant, None, error)


def of_task(order: Order, path: str, task_input: Any, name: str | None, key: str | None) -> Entry:
    if not isinstance(path, str) or len(path) > 500 or not _TASK_PATH.fullmatch(path):
        raise InvalidRequest("path must be the task's path under the base URL, such as /v1/tasks/draw.", field="path")
    try:
        text = json.dumps(task_input, sort_keys=True, allow_nan=False, separators=(",", ":"))
    except (TypeError, ValueError) as error:
        raise InvalidRequest(f"input can't be written as JSON: {error}.", field="input") from None
    if len(text) > MAX_TASK_INPUT:
        raise InvalidRequest(f"input may have at most {MAX_TASK_INPUT:,} bytes of JSON.", field="input")
    sha256, variant = hashlib.sha256(f"{path} {text}".encode()).hexdigest(), Variant.of(Parameters("json"))
    stem = (
        Source.named(name).name
        if name
        else f"{path.strip('/').rpartition('/')[2]}-{digest(sha256, str(key), length=8)}"
    )
    target = posixpath.join(order.subfolder, f"{safe_stem(stem.removesuffix('.json') + '.pdf')}.json")
    # The same input may be meant to give a new result each time, so tasks never share a conversion.
    conversion = digest("task", order.job_id(sha256, variant, target, key), length=24)
    wanted = replace(order.wanted(sha256, variant), conversion=conversion)
    fields = {"name": path, "source": path, "format": "json", "size": len(text), "pages": 0}
    finding = order.folder.search(target, False, wanted)
    return order.entry(wanted, variant, target, finding, key, task={"path": path, "input": text}, **fields)


def _stem(name: str) -> str:
    return safe_stem(Source.named(name).name).casefold()


def _of_source(order: Order, source: Source, variants: Sequence[Variant]) -> Iterator[Entry]:
    document = None
    for variant in variants:
        try:
            document = document or inspect_location(source.location)
            yield _of_document(order, source, document, variant, None)
        except DocferryError as error:
            yield _refusal(source.location, variant, document, error)


def _refusal(source: str, variant: Variant, document: Document | None, error: DocferryError) -> Entry:
    parameters, pages = variant.parameters.to_dict(), document and document.pages
    return {"source": source, "parameters": parameters, "pages": pages, "error": error.to_dict()}


def _of_document(
    order: Order, source: Source, document: Document, variant: Variant, key: str | None, namesakes: bool = False
) -> Entry:
    if order.account.provider == "refabric":
        raise InvalidRequest(f"Account {order.account.name} takes tasks, not documents.", field="account")
    variant.parameters.check_input(document.format)
    wanted = order.wanted(document.sha256, variant)
    target, finding = _destination(order, source, wanted, variant, namesakes)
    with storage.reaching(source.location):
        device = os.stat(source.location).st_dev if storage.is_local(source.location) else None
    fields = {"format": document.format, "size": document.size, "pages": document.pages, "device": device}
    return order.entry(wanted, variant, target, finding, key, name=source.name, source=source.location, **fields)


def _destination(
    order: Order, source: Source, wanted: Receipt, variant: Variant, namesakes: bool
) -> tuple[str, Finding]:
    names = output_name(source, variant.parameters, variant.zip)
    is_folder = variant.parameters.to == "markdown" and not variant.zip
    contested = names.contested or namesakes
    plain, distinct = (posixpath.join(order.subfolder, each) for each in (names.plain, names.distinct))
    name, other = (distinct, plain) if contested else (plain, distinct)
    # A namesake may have come or gone since this source was converted. Its result keeps the name that it got.
    if (earlier := order.folder.receipt_at(other)) and not (contested and earlier.differs_from(wanted)):
        own = order.folder.receipt_at(name)
        name = name if own and not own.differs_from(wanted) else other
    finding = order.folder.search(name, is_folder, wanted)
    place = storage.join(order.folder.real_location, name)
    replacing = finding.state == "conflict" and order.overwrite
    if replacing and is_within(real_location(source.location), place):
        raise OutputConflict(f"Replacing {place} would destroy the source. Choose another folder.", field="out")
    if replacing and (refusal := order.folder.refusal_to_replace(name)):
        raise refusal
    return name, finding


@contextmanager
def _seekable(content: Any) -> Iterator[BinaryIO]:
    if isinstance(content, bytes | bytearray | memoryview):
        yield io.BytesIO(content)
        return
    # FastAPI's upload has asynchronous methods, and the plain file behind them.
    file = content.file if hasattr(content, "filename") and hasattr(content, "file") else content
    if not hasattr(file, "read") or isinstance(file, io.TextIOBase) or getattr(file, "closed", False):
        raise InvalidRequest("source must be a path, bytes, or a file that is open in binary mode.", field="source")
    if hasattr(file, "seekable") and file.seekable():
        yield file
        return
    with tempfile.TemporaryFile() as spool:
        try:
            shutil.copyfileobj(file, spool)
        except (OSError, TypeError, ValueError) as error:
            raise unreadable("The upload", error) from None
        yield spool
