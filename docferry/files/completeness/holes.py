"""Finds runs of a PDF's pages whose text isn't in its result.

Only letters are compared, in short pieces and in any order, so hyphens, markup, columns and footnotes make no
difference. A run counts only if the result also has no room for it, since a text layer may be garbage.
"""

import statistics
import unicodedata
from dataclasses import dataclass
from itertools import pairwise

from docferry.files.completeness.languages import NO_LETTERS
from docferry.files.completeness.texts import Pages

# Sizes are in bytes of UTF-8, so a piece is some four words in any script.
_PIECE, _STEP, _MOST_PIECES = 24, 8, 400_000
# A page with less prose may well be a plate, a table or a list of contents, which an engine may drop or draw.
_LEAST_PROSE, _SHORTEST_LINE = 300, 30
# The share of a page's prose that must be found.
_PRESENT = 0.25
_SHORTEST_HOLE = 3


def letters_in(text: str) -> bytes:
    return NO_LETTERS.sub("", unicodedata.normalize("NFKC", text).casefold()).encode(errors="replace")


def prose_of(page: str) -> str:
    """Its long lines of words. One that ends in a number is more likely from an index or a list of contents."""
    lines = ((line.strip(), NO_LETTERS.sub("", line)) for line in page.splitlines())
    return "\n".join(
        line
        for line, letters in lines
        if len(letters.encode(errors="replace")) >= _SHORTEST_LINE
        and len(letters) >= 0.65 * len(line)
        and not line[-1].isdigit()
    )


@dataclass(frozen=True, slots=True)
class _Page:
    # How much prose it has.
    size: int
    # Where most of that is in the result, if it is there.
    position: float | None

    @property
    def is_missing(self) -> bool:
        return self.position is None and self.size >= _LEAST_PROSE


class _Result:
    def __init__(self, letters: bytes) -> None:
        self._step = max(_STEP, len(letters) // _MOST_PIECES)
        self._positions = {letters[at : at + _PIECE]: at for at in range(0, len(letters), self._step)}

    def find(self, texts: dict[int, str]) -> dict[int, _Page]:
        return {number: self._find(letters_in(prose_of(text))) for number, text in texts.items()}

    def _find(self, prose: bytes) -> _Page:
        pieces = (prose[at : at + _PIECE] for at in range(len(prose) - _PIECE + 1))
        found = [at for at in map(self._positions.get, pieces) if at is not None]
        is_there = len(prose) >= _LEAST_PROSE and len(found) * self._step >= _PRESENT * len(prose)
        return _Page(len(prose), statistics.median(found) if is_there else None)


def find_holes(source: Pages, letters: bytes) -> list[range]:
    """`letters` are the result's. Pages count from 0."""
    result = _Result(letters)
    pages = result.find(source.sample())
    # The pages around each end of a run say where it really ends.
    ends = ((one, other) for one, other in pairwise([-1, *pages, source.count]))
    around = [
        number
        for one, other in ends
        if _is_missing(pages, one) != _is_missing(pages, other)
        for number in range(one + 1, other)
    ]
    pages = dict(sorted((pages | result.find(source.read(around))).items()))
    anchors = [(number, page.position) for number, page in pages.items() if page.position is not None]
    holes = []
    for (before, start), (after, end) in pairwise([(-1, 0.0), *anchors, (source.count, float(len(letters)))]):
        missing = [number for number in range(before + 1, after) if _is_missing(pages, number)]
        hole = range(missing[0], missing[-1] + 1) if missing else range(0)
        read = [pages[number] for number in hole if number in pages]
        if len(hole) >= _SHORTEST_HOLE and len(missing) >= _SHORTEST_HOLE - 1:
            lost = len(hole) * statistics.mean(page.size for page in read)
            # Each anchor's position is in the middle of its page.
            halves = sum(pages[number].size / 2 for number in (before, after) if number in pages)
            if abs(end - start) - halves < lost / 2:
                holes.append(hole)
    return holes


def _is_missing(pages: dict[int, _Page], number: int) -> bool:
    return number in pages and pages[number].is_missing
