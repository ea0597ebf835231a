"""The documents, and how the service treats them."""

import math
import random
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from docferry.sandbox.samples import make_pdf

LATENCY = 0.04
DOCUMENTS = 24
_PATH_LENGTH = 100
SHORT_PAGES = 20

Pages = Callable[[random.Random], int]


def between(least: int, most: int) -> Pages:
    return lambda dice: dice.randint(least, most)


def book(dice: random.Random) -> int:
    return min(math.ceil(dice.lognormvariate(math.log(150), 1)), 1500)


def mostly_short(dice: random.Random) -> int:
    return dice.randint(1, SHORT_PAGES) if dice.random() < 0.85 else book(dice)


@dataclass(frozen=True)
class Workload:
    name: str
    pages: Pages
    timing: Mapping[str, Any]
    upload_seconds: float
    download_seconds: float

    @property
    def options(self) -> dict[str, Any]:
        """For the sandbox."""
        transfers = {"upload_seconds": self.upload_seconds, "download_seconds": self.download_seconds}
        return {"latency": LATENCY, "base_seconds": 0, "jitter": 0.2, **self.timing, **transfers}

    def documents(self, seed: int, count: int) -> Iterator[tuple[bytes, int]]:
        """Each one's content and pages."""
        dice = random.Random(f"{self.name} {seed}")
        for number in range(count):
            pages = self.pages(dice)
            yield make_pdf(f"{self.name} {seed} {number}", pages), pages


SHORT = Workload("short", between(10, 40), {"seconds_per_page": 0.1}, 0.5, 0.3)
LONG = Workload("long", between(10, 40), {"seconds_per_page": 1}, 4, 2)
UNPACED = Workload("unpaced", between(10, 40), {"random_seconds": (2, 20)}, 0.5, 0.3)
BOOKS = Workload("books", between(60, 600), {"seconds_per_page": 1}, 8, 4)
SHELF = Workload("shelf", book, {"seconds_per_page": 1}, 8, 4)
UNPACED_SHELF = Workload("unpaced shelf", book, {"random_seconds": (30, 460)}, 8, 4)
MIXED = Workload("mixed", mostly_short, {"seconds_per_page": 1}, 1, 0.5)


def write(folder: Path, contents: Iterable[bytes]) -> list[Path]:
    """A thousand to a folder, under paths as long as people's are."""
    paths = []
    for number, content in enumerate(contents):
        shelf = folder / f"{number // 1000:03}"
        if number % 1000 == 0:
            shelf.mkdir(parents=True)
        stem = f"{folder.name}-{number:06}".ljust(_PATH_LENGTH - len(f"{shelf}/.pdf"), "x")
        paths.append(shelf / f"{stem}.pdf")
        paths[-1].write_bytes(content)
    return paths


def write_small(folder: Path, count: int, padding: int = 0) -> list[Path]:
    """Documents of one page, which differ from each other and from those of a folder with another name."""
    return write(folder, (make_pdf(f"{folder.name} {number}", padding=padding) for number in range(count)))
