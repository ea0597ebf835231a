"""The receipts of one output folder: one for each place that got a result, and one for each conversion."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from docferry.files.results import fingerprints
from docferry.files.results.places import Place
from docferry.files.results.receipts import BOOKKEEPING, PAID, Receipt, receipt_name

# Says that every conversion has its receipt under `paid/`. Format 1 had none there.
_INDEXED = f"{PAID}/complete"


class Bookkeeping:
    """What takes reading every receipt is done once at most, so use one of these for no longer than a call."""

    def __init__(self, place: Place, by_content: bool) -> None:
        self._place, self._by_content = place, by_content

    def at(self, name: str) -> Receipt | None:
        return Receipt.parse(self._place.read(receipt_name(name)))

    def payment(self, wanted: Receipt) -> Receipt | None:
        """The last receipt with that content and those parameters, under whatever name."""
        if not self._by_content:
            return None
        receipt = Receipt.parse(self._place.read(wanted.paid_name))
        if receipt or self._is_indexed:
            return receipt
        return self._latest(wanted.key)

    def names_for(self, receipt: Receipt) -> list[str]:
        """Where a new receipt is written, in order."""
        return [receipt.paid_name] * self._by_content + [receipt_name(receipt.result)]

    def every_for(self, wanted: Receipt) -> list[Receipt]:
        return self._by_key.get(wanted.key, [])

    def every_usable(self) -> Iterator[Receipt]:
        return (receipt for receipts in self._by_key.values() for receipt in receipts if receipt.is_usable)

    def best_matches(self, marks: list[str]) -> list[Receipt]:
        """The receipts that have most of a file's fingerprints, if any has one."""
        shared = Counter(index for mark in set(marks) for index in self._by_fingerprint.get(mark, ()))
        most = max(shared.values(), default=0)
        return [self._fingerprinted[index] for index, count in shared.items() if count == most]

    def note_set_aside(self, receipt: Receipt, aside: str) -> None:
        """So that whoever asks for that result again is told where it lies."""
        if (paid := self.payment(receipt)) and paid.result == receipt.result:
            self._place.write(paid.paid_name, replace(paid, result=aside).encode())

    def index(self) -> None:
        """Brings a folder of format 1 up to date. It only adds files, and can be stopped or run twice at once."""
        if not self._by_content or self._is_indexed:
            return
        for key in self._by_key:
            receipt = self._latest(key)
            if receipt and not self._place.exists(receipt.paid_name):
                self._place.write(receipt.paid_name, self._with_fingerprints(receipt).encode())
        self._place.write(_INDEXED, b"")
        self._is_indexed = True

    def _with_fingerprints(self, receipt: Receipt) -> Receipt:
        if not receipt.files:
            with suppress(OSError), self._place.open(receipt.result) as file:
                marks = fingerprints.of(file)[: fingerprints.KEPT]
                return replace(receipt, fingerprints=marks, size=file.seek(0, 2))
        return receipt

    def _latest(self, key: str) -> Receipt | None:
        return max(self._by_key.get(key, ()), key=lambda each: (each.generation, each.is_usable), default=None)

    @cached_property
    def _is_indexed(self) -> bool:
        return self._place.exists(_INDEXED)

    @cached_property
    def _by_key(self) -> dict[str, list[Receipt]]:
        found = defaultdict(list)
        for folder in (PAID, BOOKKEEPING):
            for name in self._place.names_in(folder):
                if name.endswith(".json") and (receipt := Receipt.parse(self._place.read(f"{folder}/{name}"))):
                    found[receipt.key].append(receipt)
        return dict(found)

    @cached_property
    def _fingerprinted(self) -> list[Receipt]:
        return [receipt for receipts in self._by_key.values() for receipt in receipts if receipt.fingerprints]

    @cached_property
    def _by_fingerprint(self) -> dict[str, list[int]]:
        found = defaultdict(list)
        for index, receipt in enumerate(self._fingerprinted):
            for mark in set(receipt.fingerprints):
                found[mark].append(index)
        return dict(found)
