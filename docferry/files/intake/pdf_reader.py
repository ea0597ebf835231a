"""The program that opens PDFs with pdfium, in a process that a document may take down. `readers.py` starts it.

It imports nothing of docferry or of the application, and opens no document's file: it asks for the bytes.

    it says   {"ready": true}               once
    it hears  {"size": N, "sent": M, ...}   and the document's first M bytes
    it says   {"read": [POSITION, LENGTH]}  and hears those bytes, as often as it needs
    it says   {"found": {...}}              what it knows so far, in the words of `readers.Findings`
    it says   {"found": {...}, "done": true}

Documents that are sent whole may follow one another before any is answered.
"""

import ctypes
import json
import os
import re
import resource
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import islice
from typing import Any

import pypdfium2_raw as pdfium

_IDLE_SECONDS = 60
_BLOCK_BYTES = 1 << 16
_LOCKS = {pdfium.FPDF_ERR_PASSWORD: "password", pdfium.FPDF_ERR_SECURITY: "drm"}
_MAX_COVER_PAGES = 2
_PREVIEW_PIXELS = 512
# Of one page's text.
_MOST_CHARACTERS = 16_000
_OUTLINE_LEVELS, _MOST_ENTRIES = 3, 2000
_XFA_NOTICE = re.compile(r"not\s+eventually\s+replaced|adobe\.com/(go/|products/acrobat/readstep)")

# pdfium tells of a portfolio only by reporting it as a feature that it lacks.
_unsupported: set[int] = set()


def main(memory_bytes: int) -> None:
    _accept_limits(memory_bytes)
    pdfium.FPDF_InitLibrary()
    listener = pdfium.UNSUPPORT_INFO(version=1)
    listener.FSDK_UnSupport_Handler = type(listener.FSDK_UnSupport_Handler)(lambda _, kind: _unsupported.add(kind))
    pdfium.FSDK_SetUnSpObjProcessHandler(listener)
    _say(ready=True)
    # Until now, standard error went to the parent, to say why a start failed.
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
    while line := _next_request():
        request = json.loads(line.decode())
        # Processor time, so that a busy host or a slow disk isn't held against a document. Its signal ends the process.
        signal.setitimer(signal.ITIMER_PROF, request["seconds"])
        start = _hear(request["sent"])
        _say(found=_examine(request["size"], start, **request["wanted"]), done=True)


def _next_request() -> bytes:
    # An idle reader is ended by the alarm.
    signal.alarm(_IDLE_SECONDS)
    line = sys.stdin.buffer.readline()
    signal.alarm(0)
    return line


def _accept_limits(memory_bytes: int) -> None:
    # Whatever the application did to these signals and to its sockets is inherited.
    for limit in (signal.SIGPROF, signal.SIGALRM):
        signal.signal(limit, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [limit])
    os.set_blocking(sys.stdin.fileno(), True)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # Refused where a lower limit holds already, and by macOS.
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_AS, (memory_bytes, memory_bytes))


def _examine(size: int, start: bytes, look_inside: bool, texts: list[int], outline: bool) -> dict[str, Any]:
    _unsupported.clear()
    # pdfium goes on using `start` or `access` until the document is closed.
    if len(start) == size:
        document = pdfium.FPDF_LoadMemDocument64(start, size, None)
    else:
        access = _access_through_parent(size)
        document = pdfium.FPDF_LoadCustomDocument(access, None)
    if not document:
        return {"fault": _LOCKS.get(pdfium.FPDF_GetLastError(), "unreadable")}
    pages = pdfium.FPDF_GetPageCount(document)
    found: dict[str, Any] = {"pages": pages, "fault": None if pages > 0 else "unreadable"}
    if look_inside and pages > 0:
        # Only a larger document is forgiven a page that ends this process, and each message costs a switch.
        if size > _BLOCK_BYTES:
            _say(found=found)
        found["fault"] = _lack(document, pages)
    for index in texts:
        with _page(document, index) as page:
            found.setdefault("texts", []).append(_text(page) if page else "")
    if outline:
        found["outline"] = _outline(document)
    pdfium.FPDF_CloseDocument(document)
    return found


def _outline(document: Any) -> list[list[int]]:
    """The pages that its entries start on, for each of the upper levels."""
    levels, parents = [], [None]
    for _ in range(_OUTLINE_LEVELS):
        # A damaged outline may run in a circle.
        parents = list(islice((entry for parent in parents for entry in _entries(document, parent)), _MOST_ENTRIES))
        places = filter(None, (pdfium.FPDFBookmark_GetDest(document, entry) for entry in parents))
        levels.append([pdfium.FPDFDest_GetDestPageIndex(document, place) for place in places])
    return levels


def _entries(document: Any, parent: Any) -> Iterator[Any]:
    entry = pdfium.FPDFBookmark_GetFirstChild(document, parent)
    while entry:
        yield entry
        entry = pdfium.FPDFBookmark_GetNextSibling(document, entry)


def _lack(document: Any, pages: int) -> str | None:
    """Why the pages aren't worth converting. For most documents, the first one settles it."""
    has_attachments = pdfium.FPDFDoc_GetAttachmentCount(document) > 0
    if pages <= _MAX_COVER_PAGES:
        if has_attachments and pdfium.FPDF_UNSP_DOC_PORTABLECOLLECTION in _unsupported:
            return "portfolio"
        if _is_xfa_placeholder(document):
            return "xfa"
    any_opened = False
    for index in range(pages):
        with _page(document, index) as page:
            if page and _shows_something(page):
                return None
            any_opened |= bool(page)
    if not any_opened:
        return "unreadable"
    return "portfolio" if has_attachments else "empty"


def _is_xfa_placeholder(document: Any) -> bool:
    """A static XFA form has real pages too. A dynamic one has only a notice, and doesn't always declare itself."""
    kind = pdfium.FPDF_GetFormType(document)
    if kind != pdfium.FORMTYPE_XFA_FOREGROUND:
        return bool(kind == pdfium.FORMTYPE_XFA_FULL)
    with _page(document, 0) as page:
        return bool(page and not pdfium.FPDFPage_GetAnnotCount(page) and _XFA_NOTICE.search(_text(page)))


def _shows_something(page: Any) -> bool:
    count = pdfium.FPDFPage_CountObjects(page)
    if any(_is_writing_or_picture(pdfium.FPDFPage_GetObject(page, index)) for index in range(count)):
        return True
    # Word processors put a space on an empty page, and browsers a white rectangle.
    return _has_field_or_note(page) or bool(count and (_text(page).strip() or _has_ink(page)))


def _has_field_or_note(page: Any) -> bool:
    for index in range(pdfium.FPDFPage_GetAnnotCount(page)):
        annotation = pdfium.FPDFPage_GetAnnot(page, index)
        kind = pdfium.FPDFAnnot_GetSubtype(annotation)
        pdfium.FPDFPage_CloseAnnot(annotation)
        if kind != pdfium.FPDF_ANNOT_LINK:
            return True
    return False


def _is_writing_or_picture(part: Any) -> bool:
    kind = pdfium.FPDFPageObj_GetType(part)
    if kind == pdfium.FPDF_PAGEOBJ_FORM:
        inner = (pdfium.FPDFFormObj_GetObject(part, index) for index in range(pdfium.FPDFFormObj_CountObjects(part)))
        return any(map(_is_writing_or_picture, inner))
    if kind == pdfium.FPDF_PAGEOBJ_TEXT:
        left, bottom, right, top = (ctypes.c_float() for _ in range(4))
        return bool(pdfium.FPDFPageObj_GetBounds(part, left, bottom, right, top) and top.value > bottom.value)
    return bool(kind == pdfium.FPDF_PAGEOBJ_IMAGE)


def _text(page: Any) -> str:
    text = pdfium.FPDFText_LoadPage(page)
    count = min(max(pdfium.FPDFText_CountChars(text), 0), _MOST_CHARACTERS)
    # A character may take two units of UTF-16, and a terminator follows.
    units = (ctypes.c_ushort * (2 * count + 1))()
    written = pdfium.FPDFText_GetText(text, 0, count, units)
    pdfium.FPDFText_ClosePage(text)
    return bytes(units)[: 2 * max(written - 1, 0)].decode("utf-16-le", errors="replace")


def _has_ink(page: Any) -> bool:
    side = _PREVIEW_PIXELS
    pixels = ctypes.create_string_buffer(b"\xff" * side * side, side * side)
    bitmap = pdfium.FPDFBitmap_CreateEx(side, side, pdfium.FPDFBitmap_Gray, pixels, side)
    pdfium.FPDF_RenderPageBitmap(bitmap, page, 0, 0, side, side, 0, 0)
    pdfium.FPDFBitmap_Destroy(bitmap)
    return pixels.raw != pixels.raw[:1] * len(pixels)


@contextmanager
def _page(document: Any, index: int) -> Iterator[Any]:
    page = pdfium.FPDF_LoadPage(document, index)
    yield page
    pdfium.FPDF_ClosePage(page)


def _access_through_parent(size: int) -> Any:
    # pdfium asks for a few hundred bytes at a time.
    @lru_cache(maxsize=64)
    def block_at(position: int) -> bytes:
        length = min(_BLOCK_BYTES, size - position)
        _say(read=[position, length])
        return _hear(length)

    def fill(_: object, position: int, buffer: Any, length: int) -> bool:
        try:
            address, end = ctypes.addressof(buffer.contents), position + length
            if end > size:
                return False
            for block in range(position - position % _BLOCK_BYTES, end, _BLOCK_BYTES):
                part = block_at(block)[max(0, position - block) : end - block]
                ctypes.memmove(address + max(0, block - position), part, len(part))
        except BaseException:  # ctypes would swallow it, and pdfium would go on without the bytes.
            os._exit(1)
        return True

    access = pdfium.FPDF_FILEACCESS(m_FileLen=size)
    access.m_GetBlock = type(access.m_GetBlock)(fill)
    return access


def _say(**message: object) -> None:
    sys.stdout.buffer.write(json.dumps(message).encode() + b"\n")
    sys.stdout.buffer.flush()


def _hear(length: int) -> bytes:
    content = sys.stdin.buffer.read(length)
    if len(content) < length:
        raise EOFError
    return content


if __name__ == "__main__":
    main(int(sys.argv[1]))
