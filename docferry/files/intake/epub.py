"""Whether a ZIP archive is an EPUB with text that can be read, and how many pages it counts for."""

import math
import os
import zipfile
from typing import BinaryIO
from xml.etree import ElementTree

from docferry.files.intake.chapters import measure
from docferry.files.intake.entries import DAMAGE, TooLarge, UnsafeToRead, check_listing, quoted, read_through
from docferry.files.intake.package import CONTAINER, MAX_INDEX_BYTES, Chapter, Misnamed, Package
from docferry.files.intake.refusals import incomplete, refusal

BYTES_PER_PAGE = 3000

_ENCRYPTION = "META-INF/encryption.xml"
_FONT_OBFUSCATION = {"http://www.idpf.org/2008/embedding", "http://ns.adobe.com/pdf/enc#RC"}


class _CappedFile:
    """zipfile reads an archive's listing in one piece, however long that claims to be."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.seek, self.tell = file.seek, file.tell

    def seekable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        if size > MAX_INDEX_BYTES:
            raise zipfile.BadZipFile("its listing is too long for a book")
        return self._file.read(size)


def count_epub_pages(file: BinaryIO, name: str, *, from_folder: bool = False) -> int:
    """A page for each `BYTES_PER_PAGE` of text. Refuses a book whose translation would fail its check."""
    size = file.seek(0, os.SEEK_END)
    if not _has_end_record(file, size):
        raise incomplete(name, "is cut short")
    try:
        with zipfile.ZipFile(_CappedFile(file)) as archive:
            package = Package(archive)
            _check_archive(archive, package, name, size)
            chapters, missing = package.spine()
            # A folder has no end record to show that it is whole.
            if missing and from_folder:
                raise incomplete(name, f"lacks its chapter {missing[0][:200]!r}")
            if missing and not chapters:
                raise refusal("no_content", name, f"has none of its chapters: {missing[0][:200]!r} is missing")
            return math.ceil(_count_text(archive, chapters, name) / BYTES_PER_PAGE)
    except TooLarge as error:
        raise refusal("source_too_large", name, str(error)) from error
    except Misnamed as error:
        raise refusal("source_nonstandard", name, f"{error}. Save it again with an EPUB editor") from error
    except UnsafeToRead as error:
        raise refusal("source_damaged", name, f"{error}. Save it again as a standard EPUB") from error
    except (*DAMAGE, ElementTree.ParseError) as error:
        raise refusal("source_damaged", name, f"is damaged: {error}") from error


def _has_end_record(file: BinaryIO, size: int) -> bool:
    # The record takes 22 bytes, and a comment of up to 64 KB may follow. zipfile.is_zipfile would hide a failed read.
    file.seek(max(0, size - 22 - (1 << 16)))
    return b"PK\x05\x06" in file.read()[:-18]


def _check_archive(archive: zipfile.ZipFile, package: Package, name: str, size: int) -> None:
    members = set(archive.namelist())
    if not package.find(CONTAINER):
        if "mimetype" in members and any(member.endswith(".opf") for member in members):
            raise zipfile.BadZipFile(f"{CONTAINER} is missing")
        raise refusal("not_a_document", name, "is a ZIP archive or an office file, not a PDF or an EPUB")
    if any(entry.flag_bits & 1 for entry in archive.infolist()):
        raise refusal("password_required", name, "needs a password. Save a copy without one")
    check_listing(archive, size)
    methods = package.elements(_ENCRYPTION, "EncryptionMethod")
    if {method.get("Algorithm") for method in methods} - _FONT_OBFUSCATION:
        raise refusal("password_required", name, "is locked with DRM. Use an unlocked copy")
    read_through(archive)


def _count_text(archive: zipfile.ZipFile, chapters: list[Chapter], name: str) -> int:
    if not chapters:
        raise refusal("no_content", name, "lists no chapters")
    text_bytes, has_words, has_pictures = 0, False, any(not chapter.is_markup for chapter in chapters)
    # In the file's own order, because an object store fetches a whole block for each jump.
    for entry in sorted((each.entry for each in chapters if each.is_markup), key=lambda entry: entry.header_offset):
        with archive.open(entry) as markup:
            content = measure(markup)
        if content is None:
            cause = f"is locked with DRM, or spoiled: its chapter {quoted(entry)} is scrambled. Use an unlocked copy"
            raise refusal("password_required", name, cause)
        text_bytes += content.text_bytes
        has_words |= content.has_words
        has_pictures |= content.has_pictures
    if has_pictures and not has_words:
        raise refusal("no_content", name, "has only pictures, and no text to translate. Make a PDF of it instead")
    if not text_bytes:
        raise refusal("no_content", name, "has no text in its chapters")
    return text_bytes
