"""Cuts pages out of a PDF, and joins PDFs. Its files have no names, so a killed worker leaves none behind."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from docferry import progress
from docferry.errors import DocferryError
from docferry.files import locations
from docferry.files.intake import readers
from docferry.files.intake.pdf import HEAD_BYTES, count_pdf_pages, find_header
from docferry.files.intake.refusals import refusal
from docferry.model.page_ranges import numbers_in

_PROGRAM = Path(__file__).with_name("pdf_binder.py")


def scratch_file() -> BinaryIO:
    with locations.reaching(tempfile.gettempdir()):
        return tempfile.TemporaryFile()


@contextmanager
def cut(source: Iterable[bytes], pages: str, name: str) -> Iterator[BinaryIO]:
    """A PDF of those pages. The same source and pages give the same bytes."""
    with scratch_file() as target:
        with scratch_file() as whole:
            for chunk in source:
                progress.report()
                with locations.reaching(tempfile.gettempdir()):
                    # qpdf looks no further than 1 KB for the header.
                    whole.write(chunk if whole.tell() else chunk[find_header(chunk[:HEAD_BYTES]) :])
                    whole.flush()
            fault = _bind([(whole, pages)], target)
        if fault or count_pdf_pages(target, name) != len(numbers_in(pages)):
            cause = f"can't be cut ({fault or 'pages are missing'}). Convert it whole, or print it to a new PDF"
            raise refusal("source_too_complex", name, cause)
        yield target


def join(parts: Sequence[BinaryIO], target: BinaryIO) -> None:
    with scratch_file() as joined:
        if fault := _bind([(part, None) for part in parts], joined):
            raise DocferryError(f"The parts can't be joined: {fault}.", code="join_failed", retryable=True)
        joined.seek(0)
        progress.copy(joined, target)


def _bind(sources: Sequence[tuple[BinaryIO, str | None]], target: BinaryIO) -> str | None:
    """Returns why it failed, if it did."""
    size = sum(file.seek(0, os.SEEK_END) for file, _ in sources)
    seconds = int(6 * (readers.SECONDS + size / readers.BYTES_PER_EXTRA_SECOND))
    request = {
        "seconds": seconds,
        "sources": [(file.fileno(), pages) for file, pages in sources],
        "target": target.fileno(),
    }
    descriptors = [target.fileno(), *(file.fileno() for file, _ in sources)]
    with scratch_file() as heard, scratch_file() as said:
        heard.write(json.dumps(request).encode())
        heard.seek(0)
        process = readers.start_program(
            _PROGRAM, "pikepdf", stdin=heard, stdout=said, stderr=said, pass_fds=descriptors
        )
        try:
            while process.returncode is None:
                progress.report()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(1)
        finally:
            process.kill()
            process.wait()
        said.seek(max(said.seek(0, os.SEEK_END) - 200, 0))
        last_words = said.read().decode(errors="replace").strip().rpartition("\n")[2].rstrip(".")
    if process.returncode < 0:
        return "that takes too much time or memory"
    return last_words if process.returncode else None
