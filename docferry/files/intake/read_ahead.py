"""Inspects a batch's small PDFs ahead of their turn, so that the reader and the submitter work at the same time.

This only ever vouches for a sound document. Anything else is left to `documents.py`, which can say what is wrong.
"""

import hashlib
import io
import os
import stat
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress

from docferry.files import locations
from docferry.files.intake import readers
from docferry.files.intake.documents import Document, is_unchanged
from docferry.files.intake.pdf import HEAD_BYTES, find_header, is_cut_short

# Enough to keep the reader busy while Redis records a chunk, and few enough for the answers to fit a socket's buffer.
_AHEAD = 80


def with_documents[Item](
    items: Iterable[Item], location_of: Callable[[Item], str | None]
) -> Iterator[tuple[Item, Document | None]]:
    """Each item in its order, with its document if that proved sound. An item without a location isn't read."""
    waiting: deque[tuple[Item, Callable[[], Document | None]]] = deque()

    def in_turn(keep: int) -> Iterator[tuple[Item, Document | None]]:
        while len(waiting) > keep:
            item, document = waiting.popleft()
            yield item, document()

    with closing(readers.Pipeline()) as pipeline:
        for item in items:
            location = location_of(item)
            content = _whole_small_pdf(location) if location and locations.is_local(location) else None
            waiting.append((item, _begin(content, pipeline) if content else lambda: None))
            yield from in_turn(keep=_AHEAD)
        yield from in_turn(keep=0)


def _whole_small_pdf(path: str) -> bytes | None:
    with suppress(OSError, ValueError):
        before = os.stat(path)
        if stat.S_ISREG(before.st_mode) and before.st_size <= readers.SENT_WHOLE_BYTES:
            with open(path, "rb", buffering=0) as file:
                content = file.read(before.st_size)
            if len(content) == before.st_size and is_unchanged(path, before) and _is_plain_pdf(content):
                return content
    return None


def _is_plain_pdf(content: bytes) -> bool:
    return find_header(content[:HEAD_BYTES]) == 0 and not is_cut_short(io.BytesIO(content), len(content))


def _begin(content: bytes, pipeline: readers.Pipeline) -> Callable[[], Document | None]:
    answer, sha256, size = pipeline.send(content), hashlib.sha256(content).hexdigest(), len(content)

    def document() -> Document | None:
        found = answer()
        return Document("pdf", sha256, size, found.pages) if found and not found.fault else None

    return document
