"""Some of a PDF's pages, as people type them and in the one spelling that names a conversion. Pages count from 1."""

import re
from collections.abc import Iterable
from itertools import groupby

from docferry.errors import InvalidRequest
from docferry.model.text import counted

MOST_CHARACTERS = 2000

_SPAN = re.compile(r"([0-9]{1,9})?\s*([-\u2010-\u2014\u2212])?\s*([0-9]{1,9})?")


def resolve(typed: str, count: int, name: str) -> str | None:
    """The spelling of the typed pages of a document that has `count`. It is None for all of them."""

    def refusal(cause: str) -> InvalidRequest:
        return InvalidRequest(f"{name} has {counted(count, 'page')}, and {cause}.", field="pages")

    numbers: set[int] = set()
    for part in filter(None, map(str.strip, re.split("[,;]", typed))):
        span = _SPAN.fullmatch(part)
        if not span or not (span[1] or span[3]) or (span[3] and not span[2]):
            raise refusal(f"pages can't be {part[:40]!r}. Write 5, 1-20, 700- or 1-3,9")
        first = int(span[1] or 1)
        last = int(span[3] or count) if span[2] else first
        if max(first, last) > count:
            raise refusal(f"the range {part} goes past its end")
        if first > last:
            raise refusal(f"the range {part} runs backwards")
        if first == 0:
            raise refusal("the first of them is page 1")
        numbers.update(range(first, last + 1))
    if not numbers:
        raise refusal("the range is empty. Name some, such as 1-20, or leave pages out")
    return spell(sorted(numbers)) if len(numbers) < count else None


def spell(numbers: Iterable[int]) -> str:
    """They must rise."""
    runs = ([number for _, number in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]))
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def numbers_in(spelling: str | None, count: int = 0) -> list[int]:
    """With no spelling, they are all of a document that has `count`."""
    spans = (span.split("-") for span in (spelling or f"1-{count}").split(","))
    return [number for span in spans for number in range(int(span[0]), int(span[-1]) + 1)]
