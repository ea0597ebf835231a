"""Opens what was found, and learns its format, hash and pages."""

import io
import shutil
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, BinaryIO

from docferry.client.submit.finding import File, Upload, Url
from docferry.errors import InvalidRequest
from docferry.files import locations
from docferry.files.intake.documents import Document, inspect, inspect_location
from docferry.files.intake.refusals import unreadable
from docferry.files.intake.source import Source


@dataclass(frozen=True, slots=True)
class Inspected:
    source: Source
    document: Document
    # An upload's bytes can be read here while the caller keeps its files open.
    upload: BinaryIO | None = None


def inspect_found(found: File | Upload, most_download_mb: int, open_files: ExitStack) -> Inspected:
    if isinstance(found, File):
        return Inspected(found.source, found.document or inspect_location(found.source.location))
    # Flask's and FastAPI's uploads call it `filename`; Django's and open files call it `name`.
    given = found.source.location or getattr(found.content, "filename", None) or getattr(found.content, "name", None)
    name = Source.named(given).name if isinstance(given, str) else None
    file = _seekable(found.content, most_download_mb, open_files)
    document = inspect(file, name or "The document")
    name = name or f"{document.sha256[:12]}.{document.format}"
    return Inspected(replace(found.source, location=name, origin=document.sha256), document, file)


def _seekable(content: Any, most_download_mb: int, open_files: ExitStack) -> BinaryIO:
    if isinstance(content, bytes | bytearray | memoryview):
        return io.BytesIO(content)
    if isinstance(content, Url):
        # Loads httpx, which a submit from a path shouldn't wait for.
        from docferry.client.submit.download import download

        download(content, spool := _spool(open_files), most_download_mb)
        return spool
    # FastAPI's upload has asynchronous methods, and the plain file behind them.
    file: BinaryIO = content.file if hasattr(content, "filename") and hasattr(content, "file") else content
    if not hasattr(file, "read") or isinstance(file, io.TextIOBase) or getattr(file, "closed", False):
        message = "source must be a path, a URL, bytes, or a file that is open in binary mode."
        raise InvalidRequest(message, field="source")
    if hasattr(file, "seekable") and file.seekable():
        return file
    try:
        shutil.copyfileobj(file, spool := _spool(open_files))
    except (OSError, TypeError, ValueError) as error:
        raise unreadable("The upload", error) from None
    return spool


def _spool(open_files: ExitStack) -> BinaryIO:
    with locations.reaching(tempfile.gettempdir()):
        return open_files.enter_context(tempfile.TemporaryFile())
