"""Inspects a batch's small PDFs ahead of their turn, so that the reader and the submitter work at the same time.

This only ever vouches for a sound document. Anything else is left to `documents.py`, which can say what is wrong.
"""

import hashlib
import io
import os
import stat
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress

from docferry.files import locations
from docferry.files.intake import readers
from docferry.files.intake.documents import Document, is_unchanged
from docferry.files.intake.pdf import HEAD_BYTES, find_header, is_cut_short
from docferry.files.intake.source import Source

# Enough to keep the reader busy while Redis records a chunk, and few enough for the answers to fit a socket's buffer.
_AHEAD = 80


def with_documents[Item](items: Iterable[Item]) -> Iterator[tuple[Item, Document | None]]:
    """Each item in its order, with its document if it is a source that proved sound."""
    waiting: deque[tuple[Item, Document | None]] = deque()
    with closing(readers.Pipeline()) as pipeline:
        for item in items:
            uncounted = None
            if (
                isinstance(item, Source)
                and locations.is_local(item.location)
                and (content := _whole_small_pdf(item.location))
            ):
                pipeline.send(content)
                uncounted = Document("pdf", hashlib.sha256(content).hexdigest(), len(content), pages=0)
            waiting.append((item, uncounted))
            if len(waiting) > _AHEAD:
                yield _counted(*waiting.popleft(), pipeline)
        yield from (_counted(*each, pipeline) for each in waiting)


def _counted[Item](item: Item, sent: Document | None, pipeline: readers.Pipeline) -> tuple[Item, Document | None]:
    if sent and (found := pipeline.next_answer()) and not found.fault:
        return item, Document(sent.format, sent.sha256, sent.size, found.pages)
    return item, None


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
