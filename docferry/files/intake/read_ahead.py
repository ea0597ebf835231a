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
    waiting: deque[tuple[Item, str | None, int]] = deque()
    with closing(readers.Pipeline()) as pipeline:

        def next_in_turn() -> tuple[Item, Document | None]:
            item, sha256, size = waiting.popleft()
            if sha256 and (found := pipeline.next_answer()) and not found.fault:
                return item, Document("pdf", sha256, size, found.pages)
            return item, None

        for item in items:
            if isinstance(item, Source) and (content := _whole_small_pdf(item.location)):
                pipeline.send(content)
                waiting.append((item, hashlib.sha256(content).hexdigest(), len(content)))
            else:
                waiting.append((item, None, 0))
            if len(waiting) > _AHEAD:
                yield next_in_turn()
        while waiting:
            yield next_in_turn()


def _whole_small_pdf(path: str) -> bytes | None:
    with suppress(OSError, ValueError):
        before = os.stat(path) if locations.is_local(path) else None
        if before and stat.S_ISREG(before.st_mode) and (size := before.st_size) <= readers.SENT_WHOLE_BYTES:
            with open(path, "rb", buffering=0) as file:
                content = file.read(size)
            is_plain = find_header(content[:HEAD_BYTES]) == 0 and not is_cut_short(io.BytesIO(content), size)
            return content if is_plain and len(content) == size and is_unchanged(path, before) else None
    return None
