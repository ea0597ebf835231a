"""The receipts in one `.docferry` folder: one for each place that got a result, and one for each conversion."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from functools import cached_property

from docferry import progress
from docferry.files.results import fingerprints
from docferry.files.results.places import Place
from docferry.files.results.receipts import BOOKKEEPING, PAID, Receipt, receipt_name

# Says that every conversion has its receipt under `paid/`. Format 1 had none there.
_INDEXED = f"{PAID}/complete"


def latest(receipts: Iterable[Receipt | None]) -> Receipt | None:
    """Among equals, the first."""
    found = filter(None, receipts)
    return max(found, key=lambda each: (each.generation, each.is_usable, each.is_inside), default=None)


class Book:
    """It lies in `root`, at, above or below the output folder `out`. Results are named as they are in `out`."""

    def __init__(self, place: Place, root: str, out: str) -> None:
        self.place, self.root, self._out = place, root, out

    def if_allowed(self) -> AbstractContextManager[None]:
        """A folder further up or down may be someone else's."""
        return nullcontext() if self.root == self._out else suppress(OSError)

    def read(self, file: str) -> bytes | None:
        with self.if_allowed():
            progress.report()
            return self.place.read(file)
        return None

    def at(self, name: str) -> Receipt | None:
        return self._receipt(self.receipt_name(name))

    def receipt_name(self, name: str) -> str:
        return receipt_name(_respelled(name, self._out, self.root))

    def payment(self, wanted: Receipt) -> Receipt | None:
        receipt = self._receipt(wanted.paid_name)
        return receipt if receipt or self.is_indexed else latest(self.by_key.get(wanted.key, ()))

    def note_payment(self, receipt: Receipt) -> None:
        own = replace(receipt, result=_respelled(receipt.result, self._out, self.root))
        with self.if_allowed():
            self.place.write(receipt.paid_name, own.encode())

    def index(self) -> None:
        """Brings a folder of format 1 up to date. It only adds files, and can be stopped or run twice at once."""
        if self.is_indexed:
            return
        with self.if_allowed():
            for receipt in filter(None, map(latest, self.by_key.values())):
                if not self.place.exists(receipt.paid_name):
                    self.note_payment(self.with_fingerprints(receipt))
            self.place.write(_INDEXED, b"")
            self.is_indexed = True

    def with_fingerprints(self, receipt: Receipt) -> Receipt:
        if not receipt.files and not receipt.fingerprints:
            with suppress(OSError), self.place.open(_respelled(receipt.result, self._out, self.root)) as file:
                marks = fingerprints.of(file)[: fingerprints.KEPT]
                return replace(receipt, fingerprints=marks, size=file.seek(0, 2))
        return receipt

    @cached_property
    def is_indexed(self) -> bool:
        return self.read(_INDEXED) is not None

    @cached_property
    def by_key(self) -> dict[str, list[Receipt]]:
        """This reads every receipt."""
        found = defaultdict(list)
        for folder in (PAID, BOOKKEEPING):
            for name in self.place.names_in(folder):
                if name.endswith(".json") and (receipt := self._receipt(f"{folder}/{name}")):
                    found[receipt.key].append(receipt)
        return dict(found)

    def _receipt(self, file: str) -> Receipt | None:
        receipt = Receipt.parse(self.read(file))
        return receipt and replace(receipt, result=_respelled(receipt.result, self.root, self._out))


def _respelled(name: str, seen_from: str, to_be_seen_from: str) -> str:
    return name if seen_from == to_be_seen_from else posixpath.relpath(f"/{seen_from}/{name}", f"/{to_be_seen_from}")
