"""An EPUB's own account of its chapters, and the archive's entries that it points to."""

import posixpath
import zipfile
from typing import NamedTuple
from urllib.parse import unquote
from xml.etree import ElementTree

from docferry.files.intake.chapters import encoding_of
from docferry.files.intake.entities import check_growth
from docferry.files.intake.entries import TooLarge, quoted
from docferry.model.text import folded

CONTAINER = "META-INF/container.xml"
MAX_INDEX_BYTES = 4 << 20

_UTF8_FLAG = 1 << 11
_MARKUP_SUFFIXES = (".xhtml", ".html", ".htm", ".xml", ".svg")


class Misnamed(Exception):
    """An entry is there, under a name that the service's ZIP reader wouldn't find. Continues a sentence."""


class Chapter(NamedTuple):
    entry: zipfile.ZipInfo
    # A comic may list its pictures themselves.
    is_markup: bool


class Package:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        entries = archive.infolist()
        self._entries = {_key(entry.filename): entry for entry in entries} | {e.filename: e for e in entries}
        self._misnamed = dict(pair for entry in entries for pair in _misreadings(entry))

    def find(self, path: str) -> zipfile.ZipInfo | None:
        """Links are often careless about escapes and case. The container's own name is fixed."""
        keys = (path, _key(unquote(path)), _key(path))
        if entry := next((self._entries[key] for key in keys if key in self._entries), None):
            return entry if path != CONTAINER or entry.filename == CONTAINER else None
        if cause := next((self._misnamed[key] for key in keys if key in self._misnamed), None):
            raise Misnamed(f"{cause}, so the service couldn't find {path[:200]!r} in it")
        return None

    def elements(self, path: str, tag: str) -> list[ElementTree.Element]:
        """Empty if there is no such entry."""
        entry = self.find(path)
        return self._parse(entry).findall(f".//{{*}}{tag}") if entry else []

    def spine(self) -> tuple[list[Chapter], list[str]]:
        """The chapters, each once and in reading order, and the paths of those that are missing."""
        paths = (rootfile.get("full-path", "") for rootfile in self.elements(CONTAINER, "rootfile"))
        document = next(filter(None, map(self.find, paths)), None)
        if document is None:
            raise zipfile.BadZipFile("its package document is missing")
        root = self._parse(document)
        items = {item.get("id"): item for item in root.iterfind(".//{*}item")}
        chapters, missing = [], []
        for reference in root.iterfind(".//{*}itemref"):
            if (item := items.get(reference.get("idref"))) is None:
                continue
            path = posixpath.join(posixpath.dirname(document.filename), item.get("href", ""))
            if entry := self.find(path) or self.find(path.partition("#")[0]):
                chapters.append(Chapter(entry, _is_markup(entry, item.get("media-type", ""))))
            else:
                missing.append(path)
        return list(dict.fromkeys(chapters)), missing

    def _parse(self, entry: zipfile.ZipInfo) -> ElementTree.Element:
        if entry.file_size > MAX_INDEX_BYTES:
            raise TooLarge(f"has over {MAX_INDEX_BYTES >> 20} MiB in {quoted(entry)}")
        with self._archive.open(entry) as file:
            content = file.read(MAX_INDEX_BYTES)
        # The parser itself knows no legacy encoding with several bytes to a character.
        xml = content.decode(encoding_of(content), errors="replace").lstrip()
        check_growth(xml)
        return ElementTree.fromstring(xml)


def _key(path: str) -> str:
    return folded(posixpath.normpath(path).lstrip("/"))


def _misreadings(entry: zipfile.ZipInfo) -> list[tuple[str, str]]:
    """What a careless ZIP program may have meant by the entry's name, and its mistake."""
    name = entry.filename.replace("\\", "/")
    meant = [(_key(name), "has backslashes in its paths")] if name != entry.filename else []
    if not name.isascii() and not entry.flag_bits & _UTF8_FLAG:
        # zipfile reads a name without the flag as code page 437.
        stored = name.encode("cp437", errors="replace")
        for encoding in ("utf-8", "gb18030", "big5", "cp932", "cp949", "cp866", "cp1251", "cp1252"):
            meant.append((_key(stored.decode(encoding, errors="replace")), "has names that aren't marked as UTF-8"))
    return meant


def _is_markup(entry: zipfile.ZipInfo, media_type: str) -> bool:
    return media_type.lower().endswith(("xml", "html")) or entry.filename.lower().endswith(_MARKUP_SUFFIXES)
