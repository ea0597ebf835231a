"""Whether a PDF is whole, whether it opens, and how many pages it has."""

import ctypes
import os
import re
import threading
from typing import Any, BinaryIO

import pypdfium2.raw as pdfium

from docferry.files.intake.refusals import refusal

HEAD_BYTES = 8192

_IN_MEMORY_BYTES = 1 << 20
_SCAN_BYTES = 1 << 16
_HEADER = re.compile(rb"%PDF-\d")
_END = b"%%EOF"
# A linearised or updated PDF has end markers in its middle too. These tell them from the last one.
_FIRST_TRAILER = re.compile(rb"startxref\s+0+\s+\Z")
_MORE_BODY = re.compile(rb"\s*+(%[^\r\n]*+\s++)*+(\d++\s++\d++\s++obj|xref|endstream)")

# pdfium has global state and no locks. A fork waits for this one, so that no child starts in the middle of a call.
pdfium_lock = threading.Lock()
os.register_at_fork(before=pdfium_lock.acquire, after_in_parent=pdfium_lock.release, after_in_child=pdfium_lock.release)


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


def count_pdf_pages(file: BinaryIO, name: str = "The PDF") -> int:
    """Raises InvalidDocument (`source_damaged`, `password_required`), or whatever reading the file raised."""
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    # pdfium itself looks no further than 1 KB for the header.
    start = find_header(file.read(HEAD_BYTES)) or 0
    if size <= _IN_MEMORY_BYTES:
        file.seek(start)
        content = file.read()
        pages, error = _count(pdfium.FPDF_LoadMemDocument64, content, len(content))
    else:
        pages, error = _count_streaming(file, start, size)
    if error == pdfium.FPDF_ERR_PASSWORD:
        raise refusal("password_required", name, "needs a password. Save a copy without one")
    if error == pdfium.FPDF_ERR_SECURITY:
        raise refusal("password_required", name, "is locked with DRM or a certificate. Use an unlocked copy")
    if pages < 1:
        raise refusal("source_damaged", name, "is damaged: no page of it can be read")
    return pages


def _find_last_end(file: BinaryIO, size: int) -> int | None:
    for stop in range(size, 0, -_SCAN_BYTES):
        start = max(0, stop - _SCAN_BYTES)
        file.seek(start)
        found = file.read(stop - start + len(_END)).rfind(_END)
        if found >= 0:
            return start + found
    return None


def _count(load: Any, *source: object) -> tuple[int, int]:
    """Pages and pdfium's error code. Raw calls, since PdfDocument leaks a document that has no pages."""
    with pdfium_lock:
        document = load(*source, None)
        if not document:
            return 0, pdfium.FPDF_GetLastError()
        try:
            return pdfium.FPDF_GetPageCount(document), pdfium.FPDF_ERR_SUCCESS
        finally:
            pdfium.FPDF_CloseDocument(document)


def _count_streaming(file: BinaryIO, start: int, size: int) -> tuple[int, int]:
    failures: list[BaseException] = []

    def read_block(_: object, position: int, buffer: Any, length: int) -> bool:
        if failures:
            return False
        try:
            file.seek(start + position)
            block = file.read(length)
        except BaseException as failure:  # ctypes would swallow it, and a failed read would pass for damage.
            failures.append(failure)
            return False
        ctypes.memmove(buffer, block, len(block))
        return len(block) == length

    access = pdfium.FPDF_FILEACCESS(m_FileLen=size - start)
    access.m_GetBlock = type(access.m_GetBlock)(read_block)
    outcome = _count(pdfium.FPDF_LoadCustomDocument, access)
    if failures:
        raise failures[0]
    return outcome
