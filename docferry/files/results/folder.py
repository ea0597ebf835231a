"""An output folder: what is at a destination in it, and where a result that was paid for now lies."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import PurePosixPath
from socket import gethostname
from typing import Literal, Self

from docferry.conversion import Proof
from docferry.errors import OutputConflict
from docferry.files import locations
from docferry.files.intake.listing import real_location
from docferry.files.intake.spelling import has_document_suffix
from docferry.files.results import originals
from docferry.files.results.bookkeeping import Bookkeeping, output_folders_above
from docferry.files.results.contents import Contents
from docferry.files.results.launches import Launches
from docferry.files.results.places import place_at
from docferry.files.results.receipts import BOOKKEEPING, Receipt
from docferry.files.results.recognition import Recognition, is_whole
from docferry.model.account import SANDBOX
from docferry.model.job import MAIN_FILE, JobRecord
from docferry.model.text import digest, folded

# A whole copy that was `delivered` to its place is that of another source with the same bytes.
type _CopyKind = Literal["delivered", "moved"] | None


@dataclass(frozen=True, slots=True)
class Finding:
    """What is at a destination. `gone` is a result that was paid for, and isn't there, or isn't whole."""

    state: Literal["free", "there", "gone", "conflict"]
    # Proof of an earlier payment.
    receipt: Receipt | None = None
    # What is in the way at the destination, even if the result is there at another place.
    conflict: OutputConflict | None = None
    # Where a whole copy lies. Unless the state is `there`, that is another source's result.
    copy: str | None = None
    # Whether an unedited result from the sandbox lies at the destination, and is to be replaced.
    rehearsal: bool = False


@cache
def host_marker() -> str:
    return digest(gethostname(), length=8)


def marker_name(marker: str) -> str:
    return f"{BOOKKEEPING}/from-{marker}"


class OutputFolder:
    """A `temporary` one holds the results of many requests, none of which may come across another's."""

    def __init__(self, location: str, temporary: bool = False) -> None:
        self.location = location
        self.temporary = temporary
        self.place = place_at(location)
        self.books, self._contents = Bookkeeping(self.place, location, alone=temporary), Contents(self.place)
        self._recognition = Recognition(self.place, self.books, self._contents)
        # Identical sources would each look at all copies of their result.
        self._copies: dict[tuple[str, bool, str], _CopyKind] = {}
        self._edited: dict[tuple[str, str], bool] = {}

    @classmethod
    def of(cls, job: JobRecord) -> Self:
        return cls(job.out, temporary=job.temporary_out is not None)

    @property
    def real_location(self) -> str:
        return self.books.root

    @classmethod
    def around(cls, result: str) -> tuple[Self, str] | None:
        """The nearest output folder that holds that location, and the location's name in it."""
        result = locations.join(real_location(posixpath.dirname(result)), posixpath.basename(result))
        root = next(output_folders_above(result), None)
        return (cls(root), result.removeprefix(root).lstrip("/")) if root else None

    def place_id(self, name: str) -> str:
        """What a job reserves. It is the same for every spelling that a file system may take for that name."""
        return digest(folded(locations.join(self.real_location, name)), length=16)

    def prepare(self) -> None:
        """Only a submitter makes the folder. Its marker lets a worker tell that it sees the very same one."""
        with locations.reaching(self.location):
            self.place.mark(marker_name(host_marker()))
            self.books.index()
            self._contents.keep()
            if locations.is_local(self.location):
                self.place.workspaces.tidy()

    def receipt_at(self, name: str, wanted: Receipt) -> Receipt | None:
        """A rehearsal's has no say in what a real result is called."""
        with locations.reaching(self.location):
            own = self.books.at(name)
        return None if own and own.service == SANDBOX != wanted.service else own

    def is_result(self, location: str) -> bool:
        name = location.removeprefix(self.location).lstrip("/")
        with locations.reaching(self.location):
            return self._has_receipt(name) or self._recognition.is_result(name)

    def proof(self, finding: Finding) -> Proof | None:
        if (receipt := finding.receipt) is None:
            return None
        folder, name = self.location, finding.copy or receipt.result
        if name.startswith("../"):
            folder = self.real_location
        while name.startswith("../"):
            folder, name = posixpath.dirname(folder), name.removeprefix("../")
        return Proof(receipt.generation, receipt.remote_id, receipt.paid_at, locations.join(folder, name))

    def launches(self, name: str, wanted: Receipt) -> Launches:
        return Launches([] if self.temporary else self.books.books_for(name), wanted)

    def look(self, name: str, is_folder: bool, wanted: Receipt) -> Finding:
        """At that name alone."""
        with locations.reaching(self.location):
            # A receipt is written before its result, so in this order a delivery under way is never a stranger's file.
            occupied = self.place.exists(name)
            if occupied and (finding := self._recognise(name, is_folder, wanted, expected=True)):
                return finding
            own = self.books.at(name)
            difference = own.differs_from(wanted) if own else "wasn't made by docferry"
            paid = self.books.payment(wanted, name) or (None if difference else own)
            rehearsal = occupied and originals.gives_way(self.place, name, own, wanted)
        if rehearsal or not occupied:
            return Finding("gone" if paid else "free", paid, rehearsal=rehearsal)
        cause = difference or "isn't what docferry put there"
        message = "$path exists and $cause. Move it, or pass --overwrite."
        facts = {"path": locations.join(self.location, name), "cause": cause}
        return Finding("conflict", paid, OutputConflict(message, field="out", facts=facts))

    def search(self, name: str, is_folder: bool, wanted: Receipt) -> Finding:
        """Like `look`, but a result that was moved is there at its new place."""
        finding = self.look(name, is_folder, wanted)
        if finding.state == "there" or finding.receipt is None or self.temporary:
            return finding
        with locations.reaching(self.location):
            last, own = finding.receipt, self.books.at(name)
            was_here = own if own and not own.differs_from(wanted) else None
            is_elsewhere = last.is_usable and last.is_inside and not last.is_set_aside and last.result != name
            if is_elsewhere and not was_here and self._copy_at(last.result, is_folder, wanted):
                return replace(finding, copy=last.result)
            others = set()
            for place in self._candidates(name, is_folder, last, was_here):
                copy = self._copy_at(place, is_folder, wanted)
                # Edits that were made for another source aren't taken for this one's.
                if copy == "moved" and (was_here or not self.is_edited(place, is_folder, wanted)):
                    self._contents.found_moved(place)
                    return replace(finding, state="there", copy=place)
                if copy:
                    others.add(place)
            # Another job may have set it aside meanwhile, and says so before it does.
            last = last if others else self.books.payment(wanted, name) or last
        return replace(finding, receipt=last, copy=min(others, default=None))

    def is_edited(self, name: str, is_folder: bool, wanted: Receipt) -> bool:
        """Of a whole copy of the wanted result."""
        with locations.reaching(self.location):
            if (key := (name, wanted.key)) not in self._edited:
                finding = self._recognise(name, is_folder, wanted, expected=False)
                receipt = finding.receipt if finding else None
                self._edited[key] = receipt is not None and originals.Copy(self.place, name, receipt).is_edited()
        return self._edited[key]

    def is_as_delivered(self, name: str) -> bool:
        """Whether what lies there is the result that was put there, edited or not."""
        with locations.reaching(self.location):
            own = self.books.at(name)
            return own is not None and self._recognise(name, bool(own.files), own, expected=True) is not None

    def refusal_to_replace(self, name: str, wanted: Receipt) -> OutputConflict | None:
        """`--overwrite` is for one result. It doesn't take sources or other results along with a folder."""
        with locations.reaching(self.location):
            own = self.books.at(name)
            if wanted.service == SANDBOX and (own.service != SANDBOX if own else self._recognition.is_result(name)):
                message = "$path was paid for, and a rehearsal never replaces that. Choose another folder."
                return OutputConflict(message, field="out", facts={"path": locations.join(self.location, name)})
            precious = next((file for file in self.place.files(name) if file and self._is_precious(name, file)), None)
        if precious is None:
            return None
        message = "Replacing $path would take $file away with it. Move that, or choose another folder."
        return OutputConflict(
            message, field="out", facts={"path": locations.join(self.location, name), "file": precious}
        )

    def _candidates(self, name: str, is_folder: bool, last: Receipt, was_here: Receipt | None) -> Iterator[str]:
        """The cheapest to find come first."""
        receipts = list(filter(None, (last, was_here)))
        yield from (place for each in receipts for place in self._contents.kept.candidates(name, each))
        yield from (place for each in receipts for place in self._contents.now.candidates(name, each))
        # A folder has its label. A file's size may be in any receipt, since the last may be for a folder.
        for each in () if is_folder else self.books.every_for(last):
            yield from self._contents.now.candidates(name, each)

    def _copy_at(self, name: str, is_folder: bool, wanted: Receipt) -> _CopyKind:
        if (key := (name, is_folder, wanted.key)) not in self._copies:
            finding = self._recognise(name, is_folder, wanted, expected=False)
            self._copies[key] = None
            if finding and finding.state == "there":
                own = self.books.at(name)
                self._copies[key] = "delivered" if own and not own.differs_from(wanted) else "moved"
        return self._copies[key]

    def _recognise(self, name: str, is_folder: bool, wanted: Receipt, expected: bool) -> Finding | None:
        files = self.place.files(name)
        if is_folder == (files == [""]):
            return None
        if not is_folder:
            receipt = self._recognition.file(name, wanted, expected)
        else:
            receipt = self._recognition.folder(name, files, wanted, expected)
        if receipt is None:
            return None
        if (is_folder and not is_whole(files, receipt)) or originals.emptied(self.place, name, files, receipt):
            return Finding("gone", receipt)
        return Finding("there", receipt, copy=name)

    def _is_precious(self, folder: str, file: str) -> bool:
        path = PurePosixPath(file)
        if has_document_suffix(file) or BOOKKEEPING in path.parts or (path.name == MAIN_FILE and file != MAIN_FILE):
            return True
        return path.suffix in (".zip", ".json") and self._has_receipt(f"{folder}/{file}")

    def _has_receipt(self, name: str) -> bool:
        return any(book.read(book.receipt_name(name)) is not None for book in self.books.books_for(name))
