"""The receipts that speak for an output folder. Folders form a tree, so they may lie above or below it too.

A payment is noted in the folder's own book and in every book above it. A folder that is used for the first time
gathers those below it. So looking for a payment never has to search the tree.
"""

import os
import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from docferry.files import locations
from docferry.files.intake.listing import real_location
from docferry.files.results.book import Book, latest
from docferry.files.results.places import Place, place_at
from docferry.files.results.receipts import BOOKKEEPING, PAID, Receipt, receipt_name

# Says that `paid/` has the payments of the folders below.
_GATHERED = f"{PAID}/gathered"


def output_folders_above(location: str) -> Iterator[str]:
    """The nearest first. Like git, this stays on one file system, or in one bucket."""
    while not (locations.is_local(location) and os.path.ismount(location)):
        if (location := posixpath.dirname(location)).endswith(":"):
            return
        if _has_book(location):
            yield location


def _has_book(location: str) -> bool:
    if locations.is_local(location):
        return os.path.isdir(f"{location}/{BOOKKEEPING}")
    with suppress(PermissionError):
        return place_at(location).is_folder(BOOKKEEPING)
    return False


class Bookkeeping:
    """What takes reading every receipt is done once at most, so use one of these for no longer than a call.

    A folder that is `alone` is in no tree, and its receipts are found only by their places.
    """

    def __init__(self, place: Place, location: str, alone: bool) -> None:
        self._place, self._location, self._alone = place, location, alone
        self._below: dict[str, Book | None] = {}

    @cached_property
    def root(self) -> str:
        """The folder's real location."""
        with locations.reaching(self._location):
            return real_location(self._location)

    def books_for(self, name: str) -> list[Book]:
        """Those whose folders hold that place, the outermost first."""
        books, folder = [*self._above, self._own], ""
        for part in () if self._alone else name.split("/")[:-1]:
            folder += f"/{part}"
            if folder not in self._below:
                self._below[folder] = self._book(root) if _has_book(root := self.root + folder) else None
            books += filter(None, [self._below[folder]])
        return books

    def at(self, name: str) -> Receipt | None:
        """The last receipt for that place."""
        found = {book: receipt for book in self.books_for(name) if (receipt := book.at(name))}
        if len(found) > 1:
            return found[max(found, key=lambda book: book.place.modified_at(book.receipt_name(name)))]
        return next(iter(found.values()), None)

    def written_at(self, name: str) -> float | None:
        """When the receipt for that place was written."""
        books = (book for book in self.books_for(name) if book.at(name))
        return max((book.place.modified_at(book.receipt_name(name)) for book in books), default=None)

    def payment(self, wanted: Receipt, name: str) -> Receipt | None:
        """The last receipt with that content and those parameters, under any name. `name` is where it is wanted."""
        if self._alone:
            return None
        books = sorted(self.books_for(name), key=lambda book: book is not self._own)
        return latest([*(book.payment(wanted) for book in books), self._ungathered.get(wanted.key)])

    def names_for(self, receipt: Receipt) -> list[str]:
        """Where a new receipt is written in the folder itself, in order."""
        return [receipt.paid_name] * (not self._alone) + [receipt_name(receipt.result)]

    def tell_folders_above(self, receipt: Receipt) -> None:
        for book in self._above:
            book.note_payment(receipt)

    def every_for(self, wanted: Receipt) -> list[Receipt]:
        return [receipt for book in (self._own, *self._above) for receipt in book.by_key.get(wanted.key, ())]

    def every_usable(self) -> Iterator[Receipt]:
        return (receipt for receipt in self._all if receipt.is_usable and receipt.is_inside)

    def best_matches(self, marks: list[str]) -> list[Receipt]:
        """The receipts that have most of a file's fingerprints, if any has one."""
        shared = Counter(index for mark in set(marks) for index in self._by_fingerprint.get(mark, ()))
        most = max(shared.values(), default=0)
        return [self._all[index] for index, count in shared.items() if count == most]

    def note_set_aside(self, receipt: Receipt, aside: str) -> None:
        """So that whoever asks for that result again is told where it lies."""
        if (paid := self.payment(receipt, receipt.result)) and (paid.result == receipt.result or paid.is_set_aside):
            self._own.note_payment(replace(paid, result=aside))

    def index(self) -> None:
        """It only adds files, and can be stopped or run twice at once."""
        if self._is_gathered:
            return
        for book in (*self._above, self._own):
            book.index()
        for receipt in self._ungathered.values():
            if latest([self._own.payment(receipt), receipt]) is receipt:
                self._own.note_payment(receipt)
                self.tell_folders_above(receipt)
        self._place.write(_GATHERED, b"")
        self._is_gathered = True

    def _book(self, root: str) -> Book:
        return Book(place_at(root), root, self.root)

    @cached_property
    def _own(self) -> Book:
        return Book(self._place, self.root, self.root)

    @cached_property
    def _above(self) -> list[Book]:
        return [] if self._alone else [self._book(root) for root in output_folders_above(self.root)][::-1]

    @cached_property
    def _is_gathered(self) -> bool:
        return self._alone or self._place.exists(_GATHERED)

    @cached_property
    def _ungathered(self) -> dict[str, Receipt]:
        found: dict[str, Receipt] = {}
        for folder in () if self._is_gathered else self._place.output_folders():
            book = self._book(locations.join(self.root, folder))
            for key, receipts in book.by_key.items():
                # Only format 1, which has no times, and a folder that is alone were never indexed.
                if (receipt := latest([found.get(key), *receipts])) and (book.is_indexed or not receipt.paid_at):
                    found[key] = book.with_fingerprints(receipt)
        return found

    @cached_property
    def _all(self) -> list[Receipt]:
        listed = (each for book in (self._own, *self._above) for each in book.by_key.values())
        return [receipt for receipts in (*listed, self._ungathered.values()) for receipt in receipts]

    @cached_property
    def _by_fingerprint(self) -> dict[str, list[int]]:
        found = defaultdict(list)
        for index, receipt in enumerate(self._all):
            for mark in set(receipt.fingerprints):
                found[mark].append(index)
        return dict(found)
