"""Reads the text of a result or a source, within limits."""

import html
import math
import posixpath
import re
import zipfile
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import IO, BinaryIO
from urllib.parse import unquote
from xml.etree import ElementTree

from docferry import progress
from docferry.files.completeness.languages import length_of
from docferry.files.intake.chapters import encoding_of, text_of
from docferry.files.intake.entries import DAMAGE
from docferry.files.intake.package import Misnamed, Package
from docferry.files.intake.pdf import count_pdf_pages, read_pdf_texts
from docferry.files.intake.readers import ReaderDied
from docferry.model.job import MAIN_FILE

# Of Markdown, or of an EPUB's chapters. That is some 6,000 pages, and a longer text isn't checked.
MOST_BYTES = 16 * 2**20
# What reading raises for a file that can't be checked.
UNREADABLE = (*DAMAGE, OSError, ElementTree.ParseError, Misnamed, ReaderDied)

# Every third page is read, so that no hole of three is missed. Longer books are sampled more thinly.
_STRIDE, _MOST_SAMPLES = 3, 600
CODE = re.compile(r"^```.*?^```|`[^`\n]*+`", re.MULTILINE | re.DOTALL)
PLACEHOLDER = re.compile(r"Page (\d{1,6}) extraction failed due to PDF rendering error")
_MARKDOWN_IMAGE = re.compile(r"!\[[^\[\]]*+\]\(<?([^()\s>]++)[^()]*+\)")
_TAGGED_IMAGE = re.compile(
    r"""<(?:\w++:)?(?:img|image)\s(?:[^<>]*?[\s:])?(?:src|href)=["']([^"'<>]++)""", re.IGNORECASE
)
_TABLE_TAG = re.compile(r"</?(?:table|thead|tbody|tr|td|th|img|br|sup|sub)\b[^<>]*+>")


@dataclass(frozen=True, slots=True)
class Text:
    text: str
    missing_images: Sequence[str] = ()
    # How long each chapter of an EPUB is, by its entry's name.
    chapters: Mapping[str, float] = field(default_factory=dict)
    # How many pages a PDF has.
    pages: int | None = None


class Pages:
    """The text layer of the pages with those `numbers`, or of all. Here they count from 0, and each is read once."""

    def __init__(self, file: BinaryIO, numbers: Sequence[int] = ()) -> None:
        self._file, self._texts = file, dict[int, str]()
        self.numbers = numbers or range(1, count_pdf_pages(file) + 1)
        self.count = len(self.numbers)
        self.stride = max(_STRIDE if self.count > 10 * _STRIDE else 1, math.ceil(self.count / _MOST_SAMPLES))

    def read(self, pages: Iterable[int]) -> dict[int, str]:
        wanted = sorted(page for page in set(pages) if 0 <= page < self.count)
        if unread := [page for page in wanted if page not in self._texts]:
            self._texts.update(
                zip(unread, read_pdf_texts(self._file, [self.numbers[page] - 1 for page in unread]), strict=True)
            )
        return {page: self._texts[page] for page in wanted}

    def sample(self) -> dict[int, str]:
        return self.read(range(0, self.count, self.stride))


def read_result(file: BinaryIO, output_format: str) -> Text:
    """Of a result that is one file, as the service sends it."""
    if output_format == "epub":
        return read_epub(file)
    if output_format == "pdf":
        pages = Pages(file)
        # A placeholder may be on any page.
        texts = pages.read(range(pages.count)) if pages.count <= _MOST_SAMPLES else pages.sample()
        return Text("\n".join(texts.values()) * (pages.count // len(texts)), pages=pages.count)
    with zipfile.ZipFile(file) as archive:
        entries = {posixpath.normpath(entry.filename): entry for entry in archive.infolist()}
        return read_markdown(entries, lambda name: archive.open(entries[name]))


def read_markdown(files: Collection[str], open_file: Callable[[str], IO[bytes]]) -> Text:
    with open_file(MAIN_FILE) as file:
        markdown = _read_at_most(file, MOST_BYTES).decode(errors="replace")
    shown = CODE.sub("", markdown)
    links = {
        _linked(MAIN_FILE, link) for pattern in (_MARKDOWN_IMAGE, _TAGGED_IMAGE) for link in pattern.findall(shown)
    }
    # A book may quote markup, so only links to where the result keeps its images count.
    folders = {"assets", *filter(None, map(posixpath.dirname, files))}
    missing = [link for link in links if posixpath.dirname(link) in folders and link not in files]
    return Text(_TABLE_TAG.sub(" ", _MARKDOWN_IMAGE.sub(" ", markdown)), missing)


def read_epub(file: BinaryIO) -> Text:
    texts, missing, room = {}, list[str](), MOST_BYTES
    with zipfile.ZipFile(file) as archive:
        package = Package(archive)
        for entry in (chapter.entry for chapter in package.spine()[0] if chapter.is_markup):
            with archive.open(entry) as chapter:
                content = _read_at_most(chapter, room)
            markup, room = content.decode(encoding_of(content), errors="replace"), room - len(content)
            texts[entry.filename] = text_of(markup)
            links = (link for link in _TAGGED_IMAGE.findall(markup) if ":" not in link)
            missing += (path for link in links if not package.find(path := _linked(entry.filename, link)))
    return Text("\n".join(texts.values()), missing, {name: length_of(text) for name, text in texts.items()})


def _read_at_most(file: IO[bytes], size: int) -> bytes:
    progress.report()
    if len(content := file.read(size + 1)) > size:
        raise ValueError("it has too much text to be checked")
    return content


def _linked(page: str, link: str) -> str:
    path = unquote(re.split("[#?]", html.unescape(link))[0])
    return posixpath.normpath(posixpath.join(posixpath.dirname(page), path))
