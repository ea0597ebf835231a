"""A document to convert, and the others whose results go to the same folder."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Self

from docferry.files.intake.spelling import folded, safe_stem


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

    @classmethod
    def named(cls, name: str) -> Self:
        """A source for uploaded bytes. Only the last part of the untrusted name counts, and becomes its location."""
        return cls(re.split(r"[/\\]", name.rstrip("/\\"))[-1] or "document")

    @property
    def name(self) -> str:
        return self.location.rpartition("/")[2]


def is_named_epub(name: str) -> bool:
    return name.lower().endswith(".epub")
