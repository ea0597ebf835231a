"""How often the check of results flags a good one, and how much of what is bad it catches, on real documents.

    python -m benchmarks.false_alarms FOLDER

Each PDF under the folder is converted by pdftotext, and each EPUB is compared with its namesakes in other languages.
"""

import hashlib
import io
import random
import re
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import permutations
from pathlib import Path

from docferry.errors import DocferryError
from docferry.files.completeness import faults_of
from docferry.files.completeness.texts import Text, read_epub, read_markdown
from docferry.files.intake.documents import inspect_location
from docferry.model.parameters import LANGUAGES, Parameters

_LANGUAGE = re.compile(r"[.-](?P<code>[a-z]{2})([_-][a-zA-Z]{2})?(?=\.epub$|/)")
# Each check's kind, its source, and the faults that were found.
type Trial = tuple[str, Path, list[str]]


def _markdown(pages: list[str]) -> Text:
    """As an engine would, this drops each page's first and last line, and joins hyphenated words."""
    lines = (page.strip().splitlines() for page in pages)
    text = "\n\n".join("\n".join(each[1:-1] if len(each) > 6 else each) for each in lines).replace("-\n", "")
    return read_markdown(["document.md"], lambda name: io.BytesIO(text.encode()))


def _pdf_trials(path: Path, count: int, seconds: dict[int, float]) -> Iterator[Trial]:
    pages = subprocess.run(["pdftotext", path, "-"], capture_output=True).stdout.decode(errors="replace").split("\f")
    # pdftotext reads no scan, so its result for one is no good result.
    if not re.search(r"\w", "".join(pages)):
        return
    start = random.Random(path.name).randrange(max(count - 5, 1))
    kinds = {"good PDF": pages, "empty": []}
    if count >= 20:
        kinds |= {"stops half-way": pages[: count // 2], "hole of 5 pages": pages[:start] + pages[start + 5 :]}
    for kind, kept in kinds.items():
        result, began = _markdown(kept), time.perf_counter()
        yield kind, path, faults_of(result, Parameters("markdown"), count, partial(path.open, "rb"))
        seconds[count] = max(seconds.get(count, 0), time.perf_counter() - began)


def _language_of(path: Path) -> tuple[str, str]:
    """The book's name without its language, and that language."""
    found = [each["code"] for each in _LANGUAGE.finditer(str(path))]
    code = found[-1] if found else "en"
    return _LANGUAGE.sub("", path.name), "zh-CN" if code == "zh" else code


def _epub_trials(books: dict[Path, int]) -> Iterator[Trial]:
    for source, translation in permutations(books, 2):
        (name, original), (other_name, language) = _language_of(source), _language_of(translation)
        if name == other_name and original == "en" != language and language in LANGUAGES:
            asked = Parameters("epub", language, "replace")
            for kind, result in {"good EPUB": translation, "untranslated": source}.items():
                with result.open("rb") as file:
                    yield kind, result, faults_of(read_epub(file), asked, books[source], partial(source.open, "rb"))


def main(folder: Path) -> None:
    documents, seconds = dict[Path, int](), dict[int, float]()
    files = sorted(path for path in folder.rglob("*") if path.suffix in (".pdf", ".epub") and path.is_file())
    for path in {hashlib.sha256(path.read_bytes()).digest(): path for path in files}.values():
        try:
            documents[path] = inspect_location(str(path)).pages
        except DocferryError as refusal:
            print(f"refused: {refusal}")
    trials = [
        each for path, count in documents.items() if path.suffix == ".pdf" for each in _pdf_trials(path, count, seconds)
    ]
    trials += _epub_trials({path: count for path, count in documents.items() if path.suffix == ".epub"})
    for kind, path, faults in trials:
        if kind.startswith("good") and faults:
            print(f"false alarm: {path}: {'; '.join(faults)}")
    flagged = Counter(kind for kind, _, faults in trials if faults)
    for kind, total in Counter(kind for kind, _, _ in trials).items():
        print(f"{kind}: {flagged[kind]} of {total} flagged")
    print("slowest check, by pages:", {pages: round(seconds[pages], 2) for pages in sorted(seconds)[-5:]})


if __name__ == "__main__":
    main(Path(sys.argv[1]))
