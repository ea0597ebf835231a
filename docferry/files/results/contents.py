"""What lies in an output folder, by each thing that a moved result can be looked up by.

Listing the folder is slow on a network drive. So a listing that found a moved result is kept, and later calls try it
first. It is only ever a hint: each place that it names is looked at.
"""

import json
import posixpath
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property

from docferry.files.results.places import Place
from docferry.files.results.receipts import BOOKKEEPING, LABEL, Receipt, stays_inside
from docferry.model.job import MAIN_FILE
from docferry.model.text import folded

_KEPT = f"{BOOKKEEPING}/listing"


def base_name(name: str) -> str:
    return folded(posixpath.basename(name))


class Listing:
    def __init__(self, files: Iterable[tuple[str, int | None]]) -> None:
        #: The places, by a label's key or by a file's size.
        self.by_mark: defaultdict[str | int, set[str]] = defaultdict(set)
        self.by_name: defaultdict[str, list[str]] = defaultdict(list)
        self.files: list[tuple[str, int | None]] = []
        for path, size in sorted(files):
            folder, name = posixpath.split(path)
            if folder and name.startswith(LABEL):
                self.by_mark[name.removeprefix(LABEL)].add(folder)
            elif folder and name == MAIN_FILE:
                self.by_name[base_name(folder)].append(folder)
            elif size is not None:
                self.by_name[base_name(path)].append(path)
                self.by_mark[size].add(path)
            else:
                continue
            self.files.append((path, size))

    def candidates(self, name: str, receipt: Receipt) -> Iterable[str]:
        """Where the receipt's result may lie, the likeliest first. `name` is where it is wanted."""
        labelled, same_size = self.by_mark[receipt.key], self.by_mark[receipt.size or ""]
        yield from (place for place in self.by_name[base_name(name)] if place in labelled or place in same_size)
        yield from sorted(labelled)
        yield from self.by_name[base_name(receipt.result)]
        yield from sorted(same_size)


class Contents:
    def __init__(self, place: Place) -> None:
        self._place, self._is_unsaved = place, False

    @cached_property
    def kept(self) -> Listing:
        with suppress(AttributeError, LookupError, RecursionError, TypeError, ValueError):
            return Listing(each for each in json.loads(self._place.read(_KEPT) or "") if stays_inside(each[0]))
        return Listing(())

    @cached_property
    def now(self) -> Listing:
        return Listing(self._place.tree())

    def found_moved(self, place: str) -> None:
        self._is_unsaved |= place not in self.kept.by_name[base_name(place)]

    def keep(self) -> None:
        if self._is_unsaved:
            self._place.write(_KEPT, json.dumps(self.now.files).encode())
            self.kept, self._is_unsaved = self.now, False
