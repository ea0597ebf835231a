"""From what a caller names to the files and uploads that it stands for."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, BinaryIO
from urllib.parse import unquote, urlsplit

from docferry.client.submit.submission import Path
from docferry.errors import InvalidRequest
from docferry.files import locations
from docferry.files.intake.documents import Document
from docferry.files.intake.lists import ListRow
from docferry.files.intake.read_ahead import with_documents
from docferry.files.intake.source import Source
from docferry.files.intake.spelling import safe_stem
from docferry.files.intake.walk import PassedOver, Unusable, excluded, walk
from docferry.files.results.folder import OutputFolder

_WEB = re.compile(r"https?://", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Url:
    """Unless `allow_private`, it and each redirect must lead to a public address."""

    address: str = field(repr=False)
    allow_private: bool = False

    @property
    def name(self) -> str:
        """The address may be a credential, so only this goes any further."""
        path = ""
        with suppress(ValueError):
            path = urlsplit(self.address).path if _WEB.match(self.address) else ""
        return Source.named(unquote(path)).name


Content = bytes | bytearray | memoryview | BinaryIO
OneSource = Path | Url | Content
# A file, a folder, a URL, an upload with its name, a row of a list, or what has settled in a drop folder.
BatchSource = Path | Url | tuple[str, Content] | Mapping[str, Any] | Source
BatchSources = Path | Url | Iterable[BatchSource]


@dataclass(frozen=True, slots=True)
class File:
    source: Source
    # A batch's small PDF has been inspected ahead of its turn.
    document: Document | None = None
    # An arrival is a file that has settled in a drop folder.
    is_arrival: bool = False


@dataclass(frozen=True, slots=True)
class Upload:
    # The source's location is the name that the caller gave, which may be empty and is not trusted.
    source: Source
    content: Content | Url


def find_one(given: OneSource, name: str | None) -> File | Upload:
    if url := _as_url(given):
        return Upload(Source(name or url.name), url)
    if isinstance(given, str | os.PathLike):
        return File(Source(locations.locate(given)).called(name))
    return Upload(Source(name or ""), given)


def find_all(
    sources: BatchSources, folder: OutputFolder, exclude: list[str], read_ahead: bool
) -> Iterator[File | Upload | Unusable | PassedOver]:
    """Paths and uploads wait until all are known, because a result's name depends on its namesakes."""
    named = [sources] if isinstance(sources, str | os.PathLike | Url | Mapping) else sources
    paths: list[Path] = []
    uploads: list[Upload] = []
    for number, given in enumerate(named, 1):
        match _told_apart(given, number):
            case Unusable() as unusable:
                yield unusable
            case Source() as arrival:
                yield excluded(arrival, exclude) or File(arrival, is_arrival=True)
            case Upload() as upload:
                uploads.append(upload)
            case path:
                paths.append(path)
    walked = walk(paths, folder.location, folder.is_result, exclude)
    for found, document in with_documents(walked) if read_ahead else ((each, None) for each in walked):
        yield File(found, document) if isinstance(found, Source) else found
    stems = Counter(map(_stem, uploads))
    for upload in uploads:
        yield Upload(replace(upload.source, has_namesake=stems[_stem(upload)] > 1), upload.content)


def _told_apart(given: BatchSource, number: int) -> Path | Upload | Source | Unusable:
    if isinstance(given, Mapping | ListRow):
        row = given if isinstance(given, ListRow) else ListRow.of(given, number)
        if row.fault:
            return Unusable(row.source or f"row {row.number}", InvalidRequest(row.fault, field="sources"), [row])
        url = _as_url(row.source)
        return Upload(Source(row.name or url.name, arguments=[row]), url) if url else row
    if url := _as_url(given):
        return Upload(Source(url.name, arguments=[url.name]), url)
    if isinstance(given, str | os.PathLike | Source):
        return given
    if isinstance(given, tuple) and len(given) == 2 and isinstance(name := given[0], str):
        return Upload(Source(name, arguments=[name]), given[1])
    error = InvalidRequest("Each source must be a path, a URL, or a pair of a name and its bytes.", field="sources")
    return Unusable(f"source {number} ({type(given).__name__})", error)


def _as_url(source: object) -> Url | None:
    """Plain text comes from the program itself, and is trusted as a path is."""
    if isinstance(source, str) and _WEB.match(source):
        return Url(source, allow_private=True)
    return source if isinstance(source, Url) else None


def _stem(upload: Upload) -> str:
    return safe_stem(Source.named(upload.source.location).name).casefold()
