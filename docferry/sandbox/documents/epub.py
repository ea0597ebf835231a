"""Writes a one-chapter EPUB 3, and reads the text of any EPUB."""

import hashlib
import posixpath
import re
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from html import escape, unescape
from pathlib import Path
from typing import BinaryIO
from urllib.parse import unquote
from xml.etree import ElementTree
from zipfile import ZIP_STORED, BadZipFile, ZipFile

from docferry.sandbox.documents.errors import ConversionFailed
from docferry.sandbox.documents.packing import add_copy, add_filler, add_text

_CONTAINER = """<?xml version="1.0" encoding="UTF-8"?>
<container version="1.0" xmlns="urn:oasis:names:tc:opendocument:xmlns:container">
<rootfiles><rootfile full-path="book/package.opf" media-type="application/oebps-package+xml"/></rootfiles>
</container>
"""
_PACKAGE = """<?xml version="1.0" encoding="UTF-8"?>
<package version="3.0" unique-identifier="id" xmlns="http://www.idpf.org/2007/opf">
<metadata xmlns:dc="http://purl.org/dc/elements/1.1/">
<dc:identifier id="id">docferry-sandbox-{digest}</dc:identifier>
<dc:title>{title}</dc:title>
<dc:language>und</dc:language>
<meta property="dcterms:modified">2000-01-01T00:00:00Z</meta>
</metadata>
<manifest>
<item id="nav" href="nav.xhtml" media-type="application/xhtml+xml" properties="nav"/>
<item id="text" href="text.xhtml" media-type="application/xhtml+xml"/>
</manifest>
<spine><itemref idref="text"/></spine>
</package>
"""
_PAGE = """<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE html>
<html xmlns="http://www.w3.org/1999/xhtml" xmlns:epub="http://www.idpf.org/2007/ops">
<head><title>{title}</title></head>
<body>
{body}
</body>
</html>
"""
_NAVIGATION = '<nav epub:type="toc"><ol><li><a href="text.xhtml">{title}</a></li></ol></nav>'

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_UNSEEN = re.compile(r"<(head|script|style)\b.*?</\1>", re.DOTALL)
_BLOCK_END = re.compile(r"</(?:p|div|li|tr|h[1-6])>|<br\b[^>]*>")
_TAG = re.compile(r"<[^>]*>")


def write_epub(file: BinaryIO, paragraphs: list[str], padding: int = 0, image: str | None = None) -> None:
    """It refers to `image`, and doesn't hold it."""
    paragraphs = [_NOT_XML.sub("", paragraph) for paragraph in paragraphs]
    title = escape(textwrap.shorten(paragraphs[0], 60, placeholder="…") or "Untitled")
    body = "\n".join(f"<p>{escape(paragraph, quote=False)}</p>" for paragraph in paragraphs)
    body += f'<p><img src="{image}" alt=""/></p>' if image else ""
    digest = hashlib.sha256(body.encode()).hexdigest()
    with ZipFile(file, "w") as book:
        add_text(book, "mimetype", "application/epub+zip", ZIP_STORED)
        add_text(book, "META-INF/container.xml", _CONTAINER)
        add_text(book, "book/package.opf", _PACKAGE.format(digest=digest, title=title))
        add_text(book, "book/nav.xhtml", _PAGE.format(title=title, body=_NAVIGATION.format(title=title)))
        add_text(book, "book/text.xhtml", _PAGE.format(title=title, body=body))
        if padding:
            add_filler(book, "META-INF/padding.bin", padding)


def read_epub(path: Path) -> list[list[str]]:
    """The paragraphs of each chapter, in reading order."""
    with _opened(path) as book:
        return [_paragraphs(book.read(name).decode(errors="replace")) for name in _chapters(book)]


def carry_over(source: Path, translation: Path) -> None:
    """Add the source's entries as they are, but for its chapters and the names that the translation has."""
    with _opened(source) as book, ZipFile(translation, "a") as translated:
        replaced = {*_chapters(book), *translated.namelist()}
        for entry in book.infolist():
            if entry.filename not in replaced:
                add_copy(translated, book, entry)


@contextmanager
def _opened(path: Path) -> Iterator[ZipFile]:
    try:
        with ZipFile(path) as book:
            yield book
    except (BadZipFile, LookupError, ElementTree.ParseError) as error:
        raise ConversionFailed("SANDBOX_UNREADABLE_SOURCE", f"The file isn't a readable EPUB: {error}") from error


def _chapters(book: ZipFile) -> list[str]:
    container = ElementTree.fromstring(book.read("META-INF/container.xml"))
    location = container.findall(".//{*}rootfile")[0].attrib["full-path"]
    package = ElementTree.fromstring(book.read(location))
    links = {item.attrib["id"]: unquote(item.attrib["href"]) for item in package.findall(".//{*}item")}
    spine = [links[reference.attrib["idref"]] for reference in package.findall(".//{*}itemref")]
    return [posixpath.normpath(posixpath.join(posixpath.dirname(location), link)) for link in spine]


def _paragraphs(chapter: str) -> list[str]:
    blocks = (unescape(_TAG.sub("", block)).split() for block in _BLOCK_END.split(_UNSEEN.sub("", chapter)))
    return [" ".join(words) for words in blocks if words]
