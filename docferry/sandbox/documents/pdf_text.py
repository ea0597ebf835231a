"""Reads a PDF's paragraphs: from the text layer, or with tesseract where a page has none."""

import os
import re
import shutil
import subprocess
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import pypdfium2

from docferry.sandbox.documents.errors import ConversionFailed

# PDFium isn't thread-safe. The lock is held a page at a time, so that a long book holds up no upload.
_PDFIUM = threading.Lock()

_OCR_SCALE = 300 / 72
_OCR_LONGEST_SIDE = 3500
_SOFT_HYPHEN = re.compile("[\x02\xad\ufffe]\\s*")
_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f]")


def count_pdf_pages(path: Path) -> int:
    with _opened(path) as document, _PDFIUM:
        return len(document)


def read_pdf(path: Path) -> list[list[str]]:
    """The paragraphs of each page."""
    pages = count_pdf_pages(path)
    with _opened(path) as document:
        return [_read_page(document, index) for index in range(pages)]


@contextmanager
def _opened(path: Path) -> Iterator[pypdfium2.PdfDocument]:
    try:
        with _PDFIUM:
            document = pypdfium2.PdfDocument(path)
        try:
            yield document
        finally:
            with _PDFIUM:
                document.close()
    except pypdfium2.PdfiumError as error:
        raise ConversionFailed("SANDBOX_UNREADABLE_SOURCE", f"The file isn't a readable PDF: {error}") from error


def _read_page(document: pypdfium2.PdfDocument, index: int) -> list[str]:
    with _PDFIUM, closing(document[index]) as page, closing(page.get_textpage()) as layer:
        text = _CONTROL.sub("", _SOFT_HYPHEN.sub("", layer.get_text_range()))
        if text.strip():
            return _join_lines(text.splitlines())
        if not pypdfium2.raw.FPDFPage_CountObjects(page):
            return []
        if not shutil.which("tesseract"):
            raise ConversionFailed(
                "SANDBOX_OCR_UNAVAILABLE", f"Page {index + 1} is a scan. Install tesseract for the sandbox to read it."
            )
        picture = _photograph(page)
    return _recognize(picture)


def _join_lines(lines: list[str]) -> list[str]:
    """A text layer marks no paragraphs: take one to end where a line stops short of the usual width."""
    usual = sorted(map(len, lines))[len(lines) * 3 // 4]
    paragraphs: list[list[str]] = [[]]
    for line in lines:
        paragraphs[-1] += line.split()
        ends_sentence = line.rstrip().endswith((".", "!", "?", ":"))
        if len(line) < usual * (0.9 if ends_sentence else 0.6):
            paragraphs.append([])
    return [" ".join(words) for words in paragraphs if words]


def _photograph(page: pypdfium2.PdfPage) -> bytes:
    """The page as a PGM picture, which takes no imaging library to write."""
    scale = min(_OCR_SCALE, _OCR_LONGEST_SIDE / max(page.get_size()))
    with closing(page.render(scale=scale, grayscale=True)) as bitmap:
        pixels = bytes(bitmap.buffer)
        rows = (pixels[start : start + bitmap.width] for start in range(0, len(pixels), bitmap.stride))
        return b"P5 %d %d 255\n" % (bitmap.width, bitmap.height) + b"".join(rows)


def _recognize(picture: bytes) -> list[str]:
    # With several threads each, a few tesseracts at once slow one another to a crawl.
    one_thread = os.environ | {"OMP_THREAD_LIMIT": "1"}
    run = subprocess.run(["tesseract", "stdin", "stdout"], input=picture, capture_output=True, env=one_thread)
    if run.returncode:
        raise ConversionFailed("SANDBOX_OCR_FAILED", f"tesseract failed: {run.stderr.decode(errors='replace').strip()}")
    text = re.sub(r"(?<=\w)-\n(?=[a-z])", "", run.stdout.decode(errors="replace"))
    return [" ".join(block.split()) for block in text.split("\n\n") if block.strip()]
