"""Knows a result again after people have moved, renamed or edited it.

A folder carries a label. A file is known by its fingerprints: all of them under any name, or some of them under its
own. Without either, only its name speaks for it, and only where nothing else is likely to have that name.
"""

import posixpath
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from functools import cached_property

from docferry.files.results import fingerprints
from docferry.files.results.bookkeeping import Bookkeeping
from docferry.files.results.contents import Contents, base_name
from docferry.files.results.places import Place
from docferry.files.results.receipts import LABEL, Receipt
from docferry.model.job import MAIN_FILE
from docferry.model.text import folded

_JUST_BEFORE = 60


def labels(files: Collection[str]) -> set[str]:
    return {file.removeprefix(LABEL) for file in files if file.startswith(LABEL)}


def is_whole(files: Collection[str], receipt: Receipt) -> bool:
    return {folded(file) for file in files} >= {folded(file) for file in (MAIN_FILE, *receipt.files)}


class Recognition:
    def __init__(self, place: Place, books: Bookkeeping, contents: Contents) -> None:
        self._place, self._books, self._contents = place, books, contents

    def folder(self, name: str, files: Collection[str], wanted: Receipt, expected: bool) -> Receipt | None:
        """The wanted result's receipt, if the folder is that result, whole or not. `expected`: it belongs there."""
        own, found = self._books.at(name), labels(files)
        if own and not own.differs_from(wanted) and (not found or wanted.key in found):
            return own
        if found == {wanted.key}:
            label = wanted.with_label(self._place.read(f"{name}/{LABEL}{wanted.key}"), name)
            paid = self._books.payment(wanted, name)
            return paid if paid and paid.files and (not label or label.remote_id == paid.remote_id) else label
        if found or own or not self._books.payment(wanted, name):
            return None
        fitting = [each for each in self._vacated(name) if each.files and is_whole(files, each)]
        # Receipts of format 1 have no time, and their folders no label.
        alone = len({each.key for each in fitting}) == 1 == len(self._contents.now.by_name[base_name(name)])
        return self._by_name(name, fitting, wanted, expected) or next(
            (each for each in fitting if alone and each.paid_at is None and each.key == wanted.key), None
        )

    def file(self, name: str, wanted: Receipt, expected: bool) -> Receipt | None:
        """The wanted result's receipt, if the file is that result. `expected`: it belongs there."""
        own = self._books.at(name)
        claimed = own if own and not own.differs_from(wanted) else None
        receipt = claimed or self._books.payment(wanted, name)
        if receipt is None or (claimed and not claimed.fingerprints):
            return claimed
        marks = self._fingerprints(name)
        if _is_untouched(receipt, marks) and (claimed or (not own and receipt.is_usable)):
            return receipt
        matches = self._books.best_matches(marks)
        if own and (not matches or own.key in {each.key for each in matches}):
            # However much it was edited, it is no other result.
            return claimed
        if not matches:
            vacated = [each for each in self._vacated(name) if not each.files]
            return self._by_name(name, vacated, wanted, expected) or self._by_time(name, vacated, wanted)
        return next((each for each in _recognised(name, marks, matches, expected) if each.key == wanted.key), None)

    def is_result(self, name: str) -> bool:
        """Whether a document or a folder is a result that is no longer where it was put."""
        if self._place.is_folder(name):
            return bool(labels(self._place.names_in(name)))
        if not self._has_file_results:
            return False
        marks = self._fingerprints(name)
        if _recognised(name, marks, self._books.best_matches(marks), expected=False):
            return True
        return any(not each.files and self._left_with_its_folder(each) for each in self._vacated(name))

    def _by_name(self, name: str, vacated: list[Receipt], wanted: Receipt, expected: bool) -> Receipt | None:
        for receipt in vacated:
            respelled = folded(receipt.result) == folded(name)
            if receipt.key == wanted.key and (respelled or (expected and self._left_with_its_folder(receipt))):
                return replace(receipt, result=name)
        return None

    def _by_time(self, name: str, vacated: list[Receipt], wanted: Receipt) -> Receipt | None:
        """A receipt of format 1 has no fingerprints, but its file was written just before it. A move keeps times."""
        fitting = [
            each
            for each in vacated
            if not each.fingerprints
            and (written := self._books.written_at(each.result))
            and abs(written - self._place.modified_at(name)) < _JUST_BEFORE
        ]
        return fitting[0] if {each.key for each in fitting} == {wanted.key} else None

    def _left_with_its_folder(self, receipt: Receipt) -> bool:
        folder = posixpath.dirname(receipt.result)
        return bool(folder) and not self._place.exists(folder)

    def _vacated(self, name: str) -> list[Receipt]:
        """Receipts for that name in other folders, whose results aren't there any more."""
        return [each for each in self._receipts_by_name[base_name(name)] if not self._place.exists(each.result)]

    def _fingerprints(self, name: str) -> list[str]:
        try:
            with self._place.open(name) as file:
                return fingerprints.of(file)
        except FileNotFoundError, IsADirectoryError, PermissionError:
            return []

    @cached_property
    def _has_file_results(self) -> bool:
        return any(not receipt.files for receipt in self._books.every_usable())

    @cached_property
    def _receipts_by_name(self) -> defaultdict[str, list[Receipt]]:
        found = defaultdict(list)
        for receipt in self._books.every_usable():
            found[base_name(receipt.result)].append(receipt)
        return found


def _is_untouched(receipt: Receipt, marks: list[str]) -> bool:
    return bool(receipt.fingerprints) and receipt.fingerprints[0] in marks


def _recognised(name: str, marks: list[str], matches: list[Receipt], expected: bool) -> list[Receipt]:
    """Results share style sheets and covers, so an edited file needs its name too, and to resemble one result most."""
    if untouched := [each for each in matches if _is_untouched(each, marks)]:
        return [each for each in untouched if each.is_usable]
    if len({each.key for each in matches}) > 1:
        return []
    return [each for each in matches if each.is_usable and (expected or base_name(each.result) == base_name(name))]
