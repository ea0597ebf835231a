"""A document to convert, and the others whose results go to the same folder."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from docferry.errors import InvalidRequest
from docferry.files.intake.spelling import safe_stem
from docferry.model.text import folded

Argument = str | os.PathLike[str]


class Neighbours:
    """Everything that one call sends to one output folder.

    `is_occupied` says whether the call needs a folded name there for something other than a result.
    """

    def __init__(self, names: Iterable[str], is_occupied: Callable[[str], bool]) -> None:
        self.is_occupied = is_occupied
        self._stems = Counter((folded(safe_stem(name)), is_named_epub(name)) for name in names)

    def count(self, stem: str, *, with_epubs: bool) -> int:
        key = folded(stem)
        return self._stems[key, False] + (self._stems[key, True] if with_epubs else 0)


@dataclass(frozen=True, slots=True)
class Source:
    location: str
    # Relative to the output folder, already safe to write, and "" at the top.
    folder: str = ""
    # The location with the links among its folders resolved: the same by whichever way the file was reached.
    origin: str = field(default="", compare=False, repr=False)
    neighbours: Neighbours | None = field(default=None, compare=False, repr=False)
    # What the caller named that led to it: the file, or a folder above it. Rows of a list may do so several times.
    arguments: Sequence[Argument] = field(default=(), compare=False, repr=False)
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

    @property
    def name_for_results(self) -> str:
        return self.alias or self.name

    def called(self, name: object) -> Self:
        """With its results named after `name`, if that is given."""
        if not isinstance(name, str | None):
            raise InvalidRequest(f"name must be text, not {type(name).__name__}.", field="name")
        return (
            replace(self, alias=safe_stem(name) + (".epub" if is_named_epub(self.name) else ".pdf")) if name else self
        )


def is_named_epub(name: str) -> bool:
    return name.lower().endswith(".epub")
