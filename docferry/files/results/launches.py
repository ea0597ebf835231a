"""Before a ledger launches a task, it names that task in the output folder, so that two ledgers never both pay.

The service charges once for a task, however often it is launched. So whoever finds a note needn't know whether its
writer is alive: it may follow that task, or launch it, but never launch another.
"""

import json
from contextlib import suppress
from dataclasses import astuple, dataclass

from docferry.files.results.book import Book
from docferry.files.results.receipts import LAUNCHES, Receipt


@dataclass(frozen=True, slots=True)
class Launch:
    """One that is being written, or is damaged, has no ledger. One without a task must never be sent again."""

    ledger: str = ""
    remote_id: str = ""
    at: int = 0


class Launches:
    """The notes for one generation of one conversion. Each book that holds the destination has one."""

    def __init__(self, books: list[Book], wanted: Receipt) -> None:
        self._books, self._file = books, f"{LAUNCHES}/{wanted.key}-{wanted.generation}"

    def read(self) -> Launch | None:
        return next(filter(None, map(self._read, self._books)), None)

    def announce(self, launch: Launch, take_over: bool = False) -> bool:
        """Returns False if another ledger was first."""
        content = json.dumps(astuple(launch)).encode()
        for book in self._books:
            with book.if_allowed():
                if book.place.create(self._file, content):
                    continue
                if not take_over and (self._read(book) or Launch()).ledger != launch.ledger:
                    self.withdraw(launch)
                    return False
                book.place.write(self._file, content)
        return True

    def withdraw(self, launch: Launch) -> None:
        """For a launch that has certainly not happened."""
        for book in self._books:
            if self._read(book) == launch:
                with book.if_allowed():
                    book.place.delete(self._file)

    def _read(self, book: Book) -> Launch | None:
        if (content := book.read(self._file)) is None:
            return None
        with suppress(RecursionError, ValueError):
            match json.loads(content):
                case [str(ledger), str(remote_id), int(at)]:
                    return Launch(ledger, remote_id, at)
        return Launch()
