"""What a source is, going by its content, and the refusal of whatever can't be converted."""

import hashlib
import os
import re
import stat
from dataclasses import dataclass
from typing import BinaryIO

from docferry.errors import InvalidDocument
from docferry.files import locations
from docferry.files.intake import folder_books
from docferry.files.intake.epub import count_epub_pages
from docferry.files.intake.pdf import HEAD_BYTES, count_pdf_pages, find_header, is_cut_short
from docferry.files.intake.refusals import CHANGED, incomplete, refusal, too_large, unreadable
from docferry.model.parameters import InputFormat

MAX_BYTES = 4 << 30

_CHUNK_BYTES = 1 << 18
_HTML = re.compile(rb"<(!doctype\s+html|html|head|body)[\s>]", re.IGNORECASE)
_SPECIAL_FILES = {stat.S_IFDIR: "a folder", stat.S_IFIFO: "a pipe", stat.S_IFSOCK: "a socket"}


@dataclass(frozen=True, slots=True)
class Document:
    format: InputFormat
    sha256: str
    size: int
    pages: int


def inspect(file: BinaryIO, name: str, *, from_folder: bool = False) -> Document:
    """Check and hash a seekable file from byte 0. `name` is for messages. The file stays open, at any position."""
    try:
        size = file.seek(0, os.SEEK_END)
        if size == 0:
            raise refusal("source_empty", name, "is empty")
        if size > MAX_BYTES:
            raise too_large(name, MAX_BYTES)
        kind, pages = _identify(file, name, size, from_folder)
        return Document(kind, _hash(file, name, size), size, pages)
    except OSError as error:
        raise unreadable(name, error) from error


def inspect_location(location: str) -> Document:
    """Raises StorageUnavailable when an object store can't be reached, which is no fault of the document."""
    with locations.reaching(location):
        try:
            if folder_books.is_book(location):
                with folder_books.pack(location) as packed:
                    return inspect(packed, location, from_folder=True)
            if locations.is_local(location):
                return _inspect_local(location)
            filesystem, path = locations.resolve(location)
            if filesystem.info(path)["type"] == "directory":
                raise _not_a_document(location, "a folder")
            with locations.open_read(location) as file:
                return inspect(file, location)
        except (OSError, ValueError) as error:  # ValueError: a path with a NUL in it
            raise unreadable(location, error) from error


def _inspect_local(path: str) -> Document:
    # Opening a pipe would wait for its writer for ever.
    before = os.stat(path)
    if not stat.S_ISREG(before.st_mode):
        raise _not_a_document(path, _SPECIAL_FILES.get(stat.S_IFMT(before.st_mode), "a device"))
    with locations.open_read(path) as file:
        try:
            document = inspect(file, path)
            if is_unchanged(path, before):
                return document
        except InvalidDocument:
            if is_unchanged(path, before):
                raise
    raise incomplete(path, CHANGED)


def is_unchanged(path: str, before: os.stat_result) -> bool:
    now = os.stat(path)
    return (now.st_ino, now.st_size, now.st_mtime_ns) == (before.st_ino, before.st_size, before.st_mtime_ns)


def _identify(file: BinaryIO, name: str, size: int, from_folder: bool) -> tuple[InputFormat, int]:
    file.seek(0)
    head = file.read(HEAD_BYTES)
    if head.startswith(b"PK\x03\x04"):
        return "epub", count_epub_pages(file, name, from_folder=from_folder)
    header = find_header(head)
    if header is not None and not is_cut_short(file, size):
        return "pdf", count_pdf_pages(file, name, require_content=True)
    if _HTML.search(head[:header]):
        raise _not_a_document(name, "an HTML page (perhaps a failed download)")
    if header is not None:
        raise incomplete(name, "is cut short")
    if not any(head):
        raise incomplete(name, "starts with nothing but zeros")
    raise refusal("not_a_document", name, "is not a PDF or an EPUB")


def _hash(file: BinaryIO, name: str, size: int) -> str:
    digest = hashlib.sha256()
    file.seek(0)
    seen = 0
    while seen <= size and (chunk := file.read(_CHUNK_BYTES)):
        digest.update(chunk)
        seen += len(chunk)
    if seen != size:
        raise incomplete(name, CHANGED)
    return digest.hexdigest()


def _not_a_document(name: str, what: str) -> InvalidDocument:
    return refusal("not_a_document", name, f"is {what}, not a PDF or an EPUB")
