"""Whether a result holds its source's book. A false alarm is worse than a miss, so whatever is unsure passes."""

import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from typing import BinaryIO

from docferry.errors import DocferryError
from docferry.files.completeness import languages
from docferry.files.completeness.holes import find_holes, letters_in, prose_of
from docferry.files.completeness.texts import PLACEHOLDER, UNREADABLE, Pages, Text, read_epub
from docferry.model.page_ranges import numbers_in, spell
from docferry.model.parameters import Parameters
from docferry.model.text import counted

# Opens the source, and raises if it can't be had.
type OpenSource = Callable[[], AbstractContextManager[BinaryIO]]

# Such a result says itself that it is no conversion.
_STAND_IN = re.compile(r"Sandbox echo of the source|FAKE TRANSLATION \(")
_LETTERS_A_PAGE = 20
# No language is so much shorter than another. A translation of fewer letters is too short to judge.
_LEAST_TRANSLATED, _SHORTEST_JUDGED = 0.3, 1500
_NAMED = 5


def faults_of(result: Text, parameters: Parameters, pages: int, open_source: OpenSource | None = None) -> list[str]:
    """Each is a clause that says what is missing. `pages` is the source's count, or 0 if it isn't known."""
    if _STAND_IN.search(result.text, 0, 1000):
        return []
    numbers, pages = numbers_in(parameters.pages, pages), parameters.count(pages)
    faults, images, length = [], set(result.missing_images), languages.length_of(result.text)
    # The source may show that it has next to no text either.
    has_no_text = length < _LETTERS_A_PAGE * (pages - 1) or not re.search(r"\w", result.text)
    with suppress(DocferryError, *UNREADABLE):
        if open_source:
            with open_source() as file:
                if is_epub := file.read(2) == b"PK":
                    source = read_epub(file)
                    images -= set(source.missing_images)
                    expected, faults = languages.length_of(source.text), list(_missing_chapters(source, result))
                else:
                    expected, faults = _compare_with_pdf(Pages(file, numbers), result, parameters)
            has_no_text = has_no_text and not 0 < expected < 4 * length
            is_short = expected >= _SHORTEST_JUDGED and length < _LEAST_TRANSLATED * expected
            if is_short and not faults and (is_epub or parameters.translate):
                faults.append(f"it has only about {length / expected:.0%} of the source's text")
    if has_no_text:
        faults = ["it has no text" if not length else "it has next to no text"]
    if failed := sorted(set(map(int, PLACEHOLDER.findall(result.text)))):
        # The service counts the pages that it was sent.
        failed = [numbers[page - 1] if 0 < page <= len(numbers) else page for page in failed]
        faults.append(f"the service couldn't read {_pages(failed)}")
    if images:
        faults.append(f"it lacks {counted(len(images), 'image')} that it refers to, such as {min(images)[:200]}")
    if parameters.translate and (other := languages.instead_of(parameters.translate, result.text)):
        faults.append(f"its text is in {other}, and was not translated to {parameters.translate}")
    return faults


def _compare_with_pdf(source: Pages, result: Text, parameters: Parameters) -> tuple[float, list[str]]:
    """Also returns how much text the source has, at least."""
    holes, sample = [], source.sample()
    if result.pages is not None:
        holes = [range(result.pages, source.count)] if result.pages < source.count else []
    elif parameters.rendering != "replace":
        holes = find_holes(source, letters_in(result.text))
    # A short document's text needn't be prose to show that there is little of it.
    texts = [prose_of(text) for text in sample.values()]
    length = sum(map(languages.length_of, texts if any(texts) else sample.values())) * source.count / len(sample)
    numbered = [source.numbers[page] for hole in holes for page in hole]
    return length, [f"it lacks the text of {_pages(numbered)}"] if holes else []


def _missing_chapters(source: Text, result: Text) -> Iterator[str]:
    """A translation keeps the names of a book's chapters."""
    if source.chapters.keys() & result.chapters.keys():
        long = {name: length for name, length in source.chapters.items() if length >= _SHORTEST_JUDGED}
        if lacking := [name for name in long if result.chapters.get(name, 0) < _LEAST_TRANSLATED * long[name]]:
            yield f"it lacks most or all of {counted(len(lacking), 'chapter')}: {_listed(lacking)}"


def _pages(numbers: list[int]) -> str:
    return f"{'page' if len(numbers) == 1 else 'pages'} {_listed(spell(numbers).split(','))}"


def _listed(names: list[str]) -> str:
    return ", ".join(name[:100] for name in names[:_NAMED]) + " and more" * (len(names) > _NAMED)
