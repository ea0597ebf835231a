"""From the files and folders that a caller names to the documents in them.

The walk goes by output folder, not by argument: all input folders that mirror to one place are listed together.
So a source knows its namesakes when it is yielded, and the rest of the tree is still unread.
"""

import os
import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import islice
from pathlib import PurePosixPath

from docferry.errors import DocferryError, InvalidRequest
from docferry.files import locations
from docferry.files.intake.clutter import clutter_kind, other_format
from docferry.files.intake.folder_books import is_book
from docferry.files.intake.listing import Entry, is_folder, is_within, list_folder, real_location
from docferry.files.intake.lists import ListRow
from docferry.files.intake.refusals import refusal, unreadable
from docferry.files.intake.source import Argument, Neighbours, Source
from docferry.files.intake.spelling import has_document_suffix, safe_part
from docferry.model.text import folded

MAX_BATCH = 1_000_000


@dataclass(frozen=True, slots=True)
class PassedOver:
    """docs/files.md lists the reasons."""

    location: str
    reason: str
    #: The format of a file that seems to be a document of a kind that can't be converted, such as "DjVu".
    looks_like: str | None = None

    @property
    def kind(self) -> str:
        """What a summary counts it as."""
        return self.looks_like or self.reason


@dataclass(frozen=True, slots=True)
class Unusable:
    location: str
    error: DocferryError
    arguments: Sequence[Argument] = field(default=(), compare=False)


def walk(
    sources: Iterable[Argument], out: str, is_result: Callable[[str], bool], exclude: Sequence[str] = ()
) -> Iterator[Source | PassedOver | Unusable]:
    """Past `MAX_BATCH` documents, the last item is an Unusable with the code `batch_too_large`.

    `is_result` is asked about documents and folders under `out`, spelled as `out` is.
    """
    named = list(islice(sources, MAX_BATCH + 1))
    if len(named) > MAX_BATCH:
        yield _too_many(os.fspath(named[-1]))
        return
    documents = 0
    for item in _Walk(locations.locate(out), is_result).run(named):
        documents += isinstance(item, Source)
        if documents > MAX_BATCH:
            yield _too_many(item.location)
            return
        # Only after it has counted as a namesake, so that each result goes where a full run puts it.
        yield item if isinstance(item, PassedOver) else excluded(item, exclude) or item


def excluded(found: Source | Unusable, folded_patterns: Sequence[str]) -> PassedOver | None:
    if not folded_patterns:
        return None
    path = PurePosixPath(folded(found.location))
    named = found.arguments[0] if found.arguments else found.location
    top = str(PurePosixPath(folded(locations.locate(named))))
    lineage = [path, *(folder for folder in path.parents if is_within(str(folder), top))]
    matches = any(each.match(pattern) for each in lineage for pattern in folded_patterns)
    return PassedOver(found.location, "excluded") if matches else None


def _too_many(location: str) -> Unusable:
    message = f"One call takes at most {MAX_BATCH:,} documents. Submit them in several parts."
    return Unusable(location, InvalidRequest(message, code="batch_too_large", field="source"))


@dataclass(frozen=True, slots=True)
class _Folder:
    location: str
    real: str
    mirror: str
    # The real locations of the folders that lead here, from the named one to this one.
    trail: tuple[str, ...]


@dataclass(slots=True)
class _Level:
    """What goes to one output folder."""

    # By origin and alias.
    files: dict[tuple[str, str], Source] = field(default_factory=dict)
    # By the folded name of their mirror.
    subfolders: defaultdict[str, list[_Folder]] = field(default_factory=lambda: defaultdict(list))
    left_out: list[PassedOver | Unusable] = field(default_factory=list)


def _entries(folder: str) -> list[Entry]:
    """A book that is stored as a folder counts as a file."""
    with locations.reaching(folder):
        try:
            entries = list_folder(folder)
        except OSError as error:
            raise unreadable(folder, error) from error
    books = {name for name, kind in entries if kind.endswith("folder") and is_book(locations.join(folder, name))}
    return [Entry(entry.name, "file") if entry.name in books else entry for entry in entries]


class _Walk:
    def __init__(self, out: str, is_result: Callable[[str], bool]) -> None:
        self._out = out
        self._real_out = real_location(out)
        self._is_result = is_result
        self._named_files: dict[tuple[str, str], Source] = {}
        self._named_origins: set[str] = set()
        # What named each folder, by its real location.
        self._roots: defaultdict[str, list[Argument]] = defaultdict(list)
        # The roots that gave a document or an error, and so need no `nothing_to_convert`.
        self._answered: set[str] = set()
        self._other_formats: defaultdict[str, set[str]] = defaultdict(set)

    def run(self, named: Iterable[Argument]) -> Iterator[Source | PassedOver | Unusable]:
        yield from self._sort_arguments(named)
        roots = [_Folder(locations.locate(self._roots[real][0]), real, "", (real,)) for real in sorted(self._roots)]
        for level in self._levels(roots, self._named_files):
            yield from level.left_out
            neighbours = self._neighbours(level)
            yield from (replace(source, neighbours=neighbours) for source in level.files.values())
        for root in roots:
            if root.real not in self._answered:
                cause = "holds no PDF or EPUB to convert"
                if formats := self._other_formats[root.real]:
                    cause += f". Save its {', '.join(sorted(formats))} files as PDF first"
                error = refusal("nothing_to_convert", root.location, cause)
                yield Unusable(root.location, error, self._roots[root.real])

    def _sort_arguments(self, named: Iterable[Argument]) -> Iterator[Unusable]:
        real_parent = cache(real_location)
        for source in named:
            try:
                # An unset shell variable must not buy a conversion of the whole working directory.
                if os.fspath(source) == "":
                    raise refusal("source_missing", "An empty name", "is no file or folder")
                location = locations.locate(source)
                alias = source.name if isinstance(source, ListRow) else None
                if is_folder(location) and not is_book(location):
                    if alias:
                        raise InvalidRequest("A name is for one document, and this is a folder.", field="name")
                    self._roots[real_location(location)].append(source)
                else:
                    parent, _, name = location.rpartition("/")
                    file = Source(location, "", locations.join(real_parent(parent or "/"), name)).called(alias)
                    self._named_files.setdefault((file.origin, file.alias), file).arguments.append(source)
                    self._named_origins.add(file.origin)
            except DocferryError as error:
                yield Unusable(os.fspath(source), error, [source])

    def _levels(self, top: list[_Folder], named_files: dict[tuple[str, str], Source]) -> Iterator[_Level]:
        pending = [(top, _Level(named_files))]
        while pending:
            folders, level = pending.pop()
            for folder in folders:
                self._read(folder, level)
            yield level
            pending += ((level.subfolders[key], _Level()) for key in sorted(level.subfolders, reverse=True))

    def _neighbours(self, level: _Level) -> Neighbours:
        names = [source.alias or source.name for source in level.files.values()]

        @cache
        def is_mirrored(key: str) -> bool:
            # Only a folder with documents gets a mirror. An earlier run's result beside its source has none.
            return any(below.files for below in self._levels(level.subfolders[key], {}))

        # No result takes the name of a source: `report.epub` beside `report.pdf`, or a PDF without a suffix.
        in_the_way = {
            folded(source.name)
            for source in level.files.values()
            if source.origin == posixpath.join(self._real_out, source.folder, source.name)
        }
        return Neighbours(names, lambda key: key in in_the_way or (key in level.subfolders and is_mirrored(key)))

    def _read(self, folder: _Folder, level: _Level) -> None:
        try:
            entries = _entries(folder.location)
        except DocferryError as error:
            self._answered.add(folder.trail[0])
            level.left_out.append(Unusable(folder.location, error, self._roots[folder.trail[0]]))
            return
        for entry in entries:
            self._place(entry, folder, level)

    def _place(self, entry: Entry, parent: _Folder, level: _Level) -> None:
        location, real = locations.join(parent.location, entry.name), locations.join(parent.real, entry.name)
        if real in self._named_origins or real in self._roots:
            # It is taken as the argument that it also is.
            self._answered.add(parent.trail[0])
            return
        if entry.kind == "link to folder":
            real = real_location(real)
        if reason := self._reason_to_pass_over(entry, real, parent):
            looks_like = other_format(entry.name) if reason == "other type" and entry.kind == "file" else None
            if looks_like:
                self._other_formats[parent.trail[0]].add(looks_like)
            level.left_out.append(PassedOver(location, reason, looks_like))
        elif entry.kind == "file":
            self._answered.add(parent.trail[0])
            source = Source(location, parent.mirror, real, arguments=self._roots[parent.trail[0]])
            level.files.setdefault((real, ""), source)
        else:
            part = safe_part(entry.name)
            folder = _Folder(location, real, posixpath.join(parent.mirror, part), (*parent.trail, real))
            level.subfolders[folded(part)].append(folder)

    def _reason_to_pass_over(self, entry: Entry, real: str, parent: _Folder) -> str | None:
        if kind := clutter_kind(entry.name):
            return kind
        if entry.kind == "special" or (entry.kind == "file" and not has_document_suffix(entry.name)):
            return "other type"
        if entry.kind == "link loop" or (
            entry.kind == "link to folder" and any(is_within(passed, real) for passed in parent.trail)
        ):
            return "link loop"
        if real == self._real_out:
            return "output folder"
        if is_within(real, self._real_out):
            under_out = locations.join(self._out, real.removeprefix(self._real_out).lstrip("/"))
            return "result" if self._is_result(under_out) else None
        return None
