"""A document to convert, and the name of its result among the others that go to the same folder."""

import hashlib
import os
import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Self

from docferry.errors import InvalidRequest
from docferry.files.intake.spelling import is_named_epub, safe_stem
from docferry.model.parameters import Parameters
from docferry.model.text import digest, folded

Argument = str | os.PathLike[str]

# A name has room for so many characters of a range of pages.
_LONGEST_RANGE = 18


class Neighbours:
    """Everything that one call sends to one output folder.

    `is_occupied` says whether the call needs a folded name there for something other than a result.
    """

    def __init__(self, names: Iterable[str], is_occupied: Callable[[str], bool]) -> None:
        self._is_occupied = is_occupied
        self._stems = Counter((folded(safe_stem(name)), is_named_epub(name)) for name in names)

    def contest(self, stem: str, ending: str, *, with_epubs: bool) -> bool:
        key = folded(stem)
        namesakes = self._stems[key, False] + (self._stems[key, True] if with_epubs else 0)
        return namesakes > 1 or self._is_occupied(folded(stem + ending))


@dataclass(frozen=True, slots=True)
class Source:
    location: str
    # Relative to the output folder, already safe to write, and "" at the top.
    folder: str = ""
    # The location with the links among its folders resolved: the same by whichever way the file was reached.
    origin: str = field(default="", compare=False, repr=False)
    neighbours: Neighbours | None = field(default=None, compare=False, repr=False)
    # What the caller named that led to it: the file, or a folder above it. Rows of a list may do so several times.
    arguments: list[Argument] = field(default_factory=list, compare=False, repr=False)
    # The file name that its results are named after, in place of its own.
    alias: str = ""
    # Another upload of the same call has the same stem.
    has_namesake: bool = False

    @classmethod
    def named(cls, name: str) -> Self:
        """A source for uploaded bytes. Only the last part of the untrusted name counts, and becomes its location."""
        return cls(re.split(r"[/\\]", name.rstrip("/\\"))[-1] or "document")

    @property
    def name(self) -> str:
        return self.location.rpartition("/")[2]

    def called(self, name: object) -> Self:
        """With its results named after `name`, if that is given."""
        if not isinstance(name, str | None):
            raise InvalidRequest(f"name must be text, not {type(name).__name__}.", field="name")
        if not name:
            return self
        return replace(self, alias=safe_stem(name) + (".epub" if is_named_epub(self.name) else ".pdf"))


@dataclass(frozen=True, slots=True)
class OutputName:
    """Relative posix paths. `contested` says that another source of the same call could want `plain` too."""

    plain: str
    distinct: str
    contested: bool


def output_name(source: Source, parameters: Parameters, keep_zip: bool) -> OutputName:
    stem, ending = safe_stem(source.alias or source.name), _ending(parameters, keep_zip)
    if (pages := parameters.pages) and not source.alias:
        ending = f".pages-{pages if len(pages) <= _LONGEST_RANGE else digest(pages, length=8)}{ending}"
    contested = source.has_namesake
    if source.neighbours:
        # Neighbours are judged by their suffix, unread. A PDF that is called .epub therefore gives way to any namesake.
        with_epubs = is_named_epub(source.name) or _suits_epub(parameters)
        contested = source.neighbours.contest(stem, ending, with_epubs=with_epubs)
    # Changing this renames results that people already have, and so buys them again.
    mark = hashlib.sha256((source.origin or source.location).encode(errors="surrogatepass")).hexdigest()[:10]
    path = posixpath.join(source.folder, stem)
    return OutputName(path + ending, f"{path}-{mark}{ending}", contested)


def _ending(parameters: Parameters, keep_zip: bool) -> str:
    language = f".{parameters.translate}" if parameters.translate else ""
    if parameters.to == "markdown":
        return f"{language}.zip" if keep_zip else language
    return f"{language}.{parameters.to}"


def _suits_epub(parameters: Parameters) -> bool:
    try:
        parameters.check_input("epub")
    except InvalidRequest:
        return False
    return True
