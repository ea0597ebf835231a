"""Whether a PDF is whole, whether it opens, how many pages it has, and whether they hold the document."""

import os
import re
from collections.abc import Sequence
from typing import BinaryIO

from docferry.files.intake import readers
from docferry.files.intake.refusals import refusal

HEAD_BYTES = 8192

_SCAN_BYTES = 1 << 16
# No honest page in a smaller file passes the readers' limits.
_SMALL_BYTES = 1 << 18
_HEADER = re.compile(rb"%PDF-\d")
_END = b"%%EOF"
# A linearised or updated PDF has end markers in its middle too. These tell them from the last one.
_FIRST_TRAILER = re.compile(rb"startxref\s+0+\s+\Z")
_MORE_BODY = re.compile(rb"\s*+(%[^\r\n]*+\s++)*+(\d++\s++\d++\s++obj|xref|endstream)")

_REFUSALS = {
    "password": ("password_required", "needs a password. Save a copy without one"),
    "drm": ("password_required", "is locked with DRM or a certificate. Use an unlocked copy"),
    "unreadable": ("source_damaged", "is damaged: no page of it can be read"),
    "empty": ("no_content", "has only empty pages"),
    "portfolio": (
        "content_embedded",
        "is a portfolio: a cover with its documents attached. Save the attachments as files, and submit those",
    ),
    "xfa": (
        "content_embedded",
        "is an XFA form, whose pages only ask for another viewer. Print it to a new PDF from Adobe Acrobat Reader",
    ),
}


def find_header(head: bytes) -> int | None:
    match = _HEADER.search(head)
    return match.start() if match else None


def is_cut_short(file: BinaryIO, size: int) -> bool:
    """pdfium can't tell: it repairs what it can, and opens half a book as if that were all."""
    end = _find_last_end(file, size)
    if end is None:
        return True
    file.seek(max(0, end - 64))
    before, after = file.read(min(end, 64)), file.read(1024)[len(_END) :]
    return bool(_FIRST_TRAILER.search(before) or _MORE_BODY.match(after))


def count_pdf_pages(file: BinaryIO, name: str = "The PDF", *, require_content: bool = False) -> int:
    """Raises InvalidDocument, a DocferryError if no reader can start, or whatever reading the file raised."""
    pdf = _opened(file, name)
    try:
        found = readers.examine(pdf, readers.Wanted(look_inside=require_content))
    except readers.ReaderDied as death:
        if death.found.pages and pdf.size > _SMALL_BYTES:
            # It opened, and a page was too much to look at, as a map may be. That page is certainly not empty.
            return death.found.pages
        memory = f"needs over {readers.MEMORY_BYTES >> 20} MiB of memory to open, or crashes the PDF reader"
        cause = "takes too long to open" if death.out_of_time else memory
        raise refusal("source_too_complex", name, f"{cause}. If it opens in a viewer, print it to a new PDF") from None
    if found.fault:
        code, cause = _REFUSALS[found.fault]
        raise refusal(code, name, cause)
    return found.pages


def read_pdf_texts(file: BinaryIO, pages: Sequence[int]) -> Sequence[str]:
    """The text layers of those pages, counted from 0. Raises ReaderDied for a document that passes the limits."""
    return readers.examine(_opened(file, "The PDF"), readers.Wanted(texts=pages)).texts


def read_pdf_outline(file: BinaryIO) -> list[set[int]]:
    """For each of its upper levels, the pages that its entries start on, counted from 1."""
    try:
        levels = readers.examine(_opened(file, "The PDF"), readers.Wanted(outline=True)).outline
    except readers.ReaderDied:
        return []
    return [{index + 1 for index in level} for level in levels]


def _opened(file: BinaryIO, name: str) -> readers.Pdf:
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    header = find_header(file.read(HEAD_BYTES)) or 0
    return readers.Pdf(file, name, header, size - header)


def _find_last_end(file: BinaryIO, size: int) -> int | None:
    for stop in range(size, 0, -_SCAN_BYTES):
        start = max(0, stop - _SCAN_BYTES)
        file.seek(start)
        found = file.read(stop - start + len(_END)).rfind(_END)
        if found >= 0:
            return start + found
    return None
