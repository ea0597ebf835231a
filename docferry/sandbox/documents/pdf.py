"""Writes a plain PDF with a text layer."""

import hashlib
import textwrap
from collections.abc import Iterable
from itertools import chain
from typing import BinaryIO

from docferry.sandbox.documents.packing import filler

_WIDTH, _HEIGHT, _MARGIN, _LEADING, _COLUMNS = 595, 842, 72, 15, 80
_FIRST_PAGE = 4  # after the catalogue, the page tree and the font


def write_pdf(file: BinaryIO, pages: list[str], padding: int = 0) -> None:
    """A page grows to fit its text. The built-in font shows Western European letters only, and `?` for others."""
    offsets: list[int] = []

    def add(parts: Iterable[bytes]) -> None:
        offsets.append(file.tell())
        file.writelines(chain([b"%d 0 obj\n" % len(offsets)], parts, [b"\nendobj\n"]))

    def add_stream(length: int, parts: Iterable[bytes]) -> None:
        add(chain([b"<</Length %d>>\nstream\n" % length], parts, [b"\nendstream"]))

    # The digest keeps texts apart that differ only in what the font can't show.
    file.write(b"%%PDF-1.4\n%% %s\n" % hashlib.sha256(ascii(pages).encode()).hexdigest().encode())
    kids = b" ".join(b"%d 0 R" % (_FIRST_PAGE + 2 * index) for index in range(len(pages)))
    add([b"<</Type/Catalog/Pages 2 0 R>>"])
    add([b"<</Type/Pages/Count %d/Kids[%s]/Resources<</Font<</F1 3 0 R>>>>>>" % (len(pages), kids)])
    add([b"<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>"])
    for text in pages:
        height, content = _typeset(text)
        add([b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 %d %d]/Contents %d 0 R>>" % (_WIDTH, height, len(offsets) + 2)])
        add_stream(len(content), [content])
    if padding:
        add_stream(padding, filler(padding))

    table, size = file.tell(), len(offsets) + 1
    file.write(b"xref\n0 %d\n0000000000 65535 f \n" % size)
    file.writelines(b"%010d 00000 n \n" % offset for offset in offsets)
    file.write(b"trailer\n<</Size %d/Root 1 0 R>>\nstartxref\n%d\n%%%%EOF\n" % (size, table))


def _typeset(text: str) -> tuple[int, bytes]:
    lines = [
        line for part in text.splitlines() for line in textwrap.wrap(part, _COLUMNS, break_on_hyphens=False) or [""]
    ]
    height = max(_HEIGHT, 2 * _MARGIN + _LEADING * len(lines))
    shown = b"\n".join(b"<%s> Tj T*" % line.encode("cp1252", "replace").hex().encode() for line in lines)
    return height, b"BT /F1 11 Tf %d TL %d %d Td\n%s\nET" % (_LEADING, _MARGIN, height - _MARGIN, shown)
