"""Whether a ZIP archive is an EPUB that can be read, and how many pages it counts for."""

import math
import os
import zipfile
from typing import BinaryIO
from urllib.parse import unquote
from xml.etree import ElementTree

from docferry.files.intake.entries import DAMAGE, TooLarge, UnsafeToRead, check_listing, read_through
from docferry.files.intake.refusals import incomplete, refusal

BYTES_PER_PAGE = 3000

_MAX_INDEX_BYTES = 4 << 20
_CONTAINER = "META-INF/container.xml"
_ENCRYPTION = "META-INF/encryption.xml"
_TEXT_SUFFIXES = (".xhtml", ".html", ".htm", ".xml")
_FONT_OBFUSCATION = {"http://www.idpf.org/2008/embedding", "http://ns.adobe.com/pdf/enc#RC"}


class _CappedFile:
    """zipfile reads an archive's listing in one piece, however long that claims to be."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.seek, self.tell = file.seek, file.tell

    def seekable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        if size > _MAX_INDEX_BYTES:
            raise zipfile.BadZipFile("its listing is too long for a book")
        return self._file.read(size)


def count_epub_pages(file: BinaryIO, name: str) -> int:
    """A page for each `BYTES_PER_PAGE` of text files. Refuses a book whose translation would fail its check."""
    size = file.seek(0, os.SEEK_END)
    if not _has_end_record(file, size):
        raise incomplete(name, "is cut short")
    try:
        with zipfile.ZipFile(_CappedFile(file)) as archive:
            _check_book(archive, name, size)
            text_bytes = sum(entry.file_size for entry in archive.infolist() if _is_text(entry.filename))
    except TooLarge as error:
        raise refusal("source_too_large", name, str(error)) from error
    except UnsafeToRead as error:
        raise refusal("source_damaged", name, f"{error}. Save it again as a standard EPUB") from error
    except (*DAMAGE, ElementTree.ParseError) as error:
        raise refusal("source_damaged", name, f"is damaged: {error}") from error
    return max(1, math.ceil(text_bytes / BYTES_PER_PAGE))


def _has_end_record(file: BinaryIO, size: int) -> bool:
    # The record takes 22 bytes, and a comment of up to 64 KB may follow. zipfile.is_zipfile would hide a failed read.
    file.seek(max(0, size - 22 - (1 << 16)))
    return b"PK\x05\x06" in file.read()[:-18]


def _check_book(archive: zipfile.ZipFile, name: str, size: int) -> None:
    members = set(archive.namelist())
    if _CONTAINER not in members:
        if "mimetype" in members and any(member.endswith(".opf") for member in members):
            raise zipfile.BadZipFile(f"{_CONTAINER} is missing")
        raise refusal("not_a_document", name, "is a ZIP archive or an office file, not a PDF or an EPUB")
    if any(entry.flag_bits & 1 for entry in archive.infolist()):
        raise refusal("password_required", name, "needs a password. Save a copy without one")
    check_listing(archive, size)
    if (
        _ENCRYPTION in members
        and _attributes(archive, _ENCRYPTION, "EncryptionMethod", "Algorithm") - _FONT_OBFUSCATION
    ):
        raise refusal("password_required", name, "is locked with DRM. Use an unlocked copy")
    packages = _attributes(archive, _CONTAINER, "rootfile", "full-path")
    if not any(path in members or unquote(path) in members for path in packages):
        raise zipfile.BadZipFile("its package document is missing")
    read_through(archive)


def _attributes(archive: zipfile.ZipFile, member: str, tag: str, attribute: str) -> set[str]:
    with archive.open(member) as content:
        root = ElementTree.fromstring(content.read(_MAX_INDEX_BYTES))
    return {element.get(attribute, "") for element in root.iterfind(f".//{{*}}{tag}")}


def _is_text(member: str) -> bool:
    return member.lower().endswith(_TEXT_SUFFIXES) and not member.startswith("META-INF/")
