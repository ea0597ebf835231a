"""Records an order's jobs in the ledger: one at a time, or a batch in chunks so that work starts at once."""

import io
import os
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

from docferry import sources, storage
from docferry.errors import InvalidRequest
from docferry.intake.documents import inspect, inspect_location
from docferry.intake.walk import PassedOver, Source
from docferry.ledger import Ledger
from docferry.ledger.jobs import CHUNK, Outcome
from docferry.submission import Entry, Order, Path

Content = bytes | bytearray | memoryview | BinaryIO

_CHUNK_SECONDS = 0.1


def submit_path(ledger: Ledger, order: Order, path: Path, key: str | None) -> Outcome:
    source = Source(storage.locate(path))
    return _record(ledger, order, order.entry(source, inspect_location(source.location), order.variants[0], key))


def submit_content(
    ledger: Ledger, order: Order, content: Content, name: str | None, key: str | None, store: str
) -> Outcome:
    # Flask's and FastAPI's uploads call it `filename`; Django's and open files call it `name`.
    name = name or getattr(content, "filename", None) or getattr(content, "name", None)
    with _seekable(content) as file:
        document = inspect(file, Source.named(name).name if isinstance(name, str) else "The document")
        source = Source.named(name if isinstance(name, str) else f"{document.sha256[:12]}.{document.format}")
        entry = order.entry(source, document, order.variants[0], key)
        stored = sources.put_in_store(store, file)
    entry["job"] |= {"source": stored, "stored": True}
    # If Redis doesn't answer, the job may be recorded all the same, so the file stays.
    outcome = _record(ledger, order, entry)
    if outcome.stored_source != stored:
        sources.delete(stored)
    return outcome


@contextmanager
def _seekable(content: Any) -> Iterator[BinaryIO]:
    if isinstance(content, bytes | bytearray | memoryview):
        yield io.BytesIO(content)
        return
    # FastAPI's upload has asynchronous methods, and the plain file behind them.
    file = content.file if hasattr(content, "filename") and hasattr(content, "file") else content
    if not hasattr(file, "read") or isinstance(file, io.TextIOBase):
        raise InvalidRequest("source must be a path, bytes, or a file that is open in binary mode.", field="source")
    if hasattr(file, "seekable") and file.seekable():
        yield file
        return
    with tempfile.TemporaryFile() as spool:
        shutil.copyfileobj(file, spool)
        yield spool


def _record(ledger: Ledger, order: Order, entry: Entry) -> Outcome:
    order.folder.prepare()
    return ledger.jobs.submit(order.account, [entry])[0]


def submit_batch(ledger: Ledger, order: Order, paths: Iterable[Path], batch: dict[str, Any]) -> None:
    passed_over: Counter[str] = Counter()
    chunk: list[Entry] = []
    offset, flushed, prepared = 0, time.monotonic(), False

    def flush(**more: Any) -> None:
        nonlocal offset, flushed
        ledger.jobs.submit(order.account, chunk, batch | {"offset": offset} | more)
        offset, flushed = offset + len(chunk), time.monotonic()
        chunk.clear()

    try:
        for entry in order.entries(paths):
            if isinstance(entry, PassedOver):
                passed_over[entry.reason] += 1
                continue
            if "job" in entry and not prepared:
                order.folder.prepare()
                prepared = True
            chunk.append(entry)
            if len(chunk) >= CHUNK or time.monotonic() - flushed > _CHUNK_SECONDS:
                flush()
    except BaseException:
        if not offset:
            raise
        # What is recorded goes ahead, so its batch must be able to end.
        chunk.clear()
        flush(sealed=True)
        raise
    flush(sealed=True, passed_over=dict(passed_over))


def new_batch_id() -> str:
    return f"b{os.urandom(5).hex()}"
