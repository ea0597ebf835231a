"""An output folder, and the receipts in it that say where each result came from. They outlive Redis."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import PurePosixPath
from socket import gethostname
from typing import Any, Literal, Self

from docferry import storage
from docferry.errors import OutputConflict
from docferry.intake.spelling import folded, has_document_suffix
from docferry.job import MAIN_FILE
from docferry.results.places import BOOKKEEPING, place_at
from docferry.text import digest

RECEIPT_FORMAT = 1


@dataclass(frozen=True, slots=True)
class Receipt:
    service: str
    sha256: str
    parameters: Mapping[str, Any]
    remote_id: str | None = None
    generation: int = 1
    # What a result that is a folder holds.
    files: Sequence[str] = ()

    @classmethod
    def parse(cls, text: bytes) -> Self | None:
        try:
            stored = json.loads(text)
            receipt = cls(**{name: stored[name] for name in cls.__dataclass_fields__})
            texts = (receipt.remote_id, *receipt.files)
            sound = type(receipt.generation) is int and all(isinstance(text, str) for text in texts)
            return receipt if sound and stored["format"] == RECEIPT_FORMAT else None
        except (KeyError, TypeError, ValueError):
            return None

    def encode(self, name: str) -> bytes:
        return json.dumps({"format": RECEIPT_FORMAT, "result": name, **asdict(self)}, indent=2).encode()

    def differs_from(self, wanted: "Receipt") -> str | None:
        if self.service != wanted.service:
            return f"came from another service ({self.service})"
        if self.sha256 != wanted.sha256:
            return "was made from another source, or from this one before it was edited"
        if self.parameters != wanted.parameters:
            return "was made with other parameters"
        return None


@dataclass(frozen=True, slots=True)
class Finding:
    """What is at a destination. `gone` is a matching receipt whose result has been removed, or a part of it."""

    state: Literal["free", "there", "gone", "conflict"]
    receipt: Receipt | None = None
    conflict: OutputConflict | None = None


@cache
def host_marker() -> str:
    return digest(gethostname(), length=8)


def marker_name(marker: str) -> str:
    return f"{BOOKKEEPING}/from-{marker}"


def receipt_name(name: str) -> str:
    return f"{BOOKKEEPING}/{digest(name, length=32)}.json"


class OutputFolder:
    def __init__(self, location: str) -> None:
        self.location = location
        self.place = place_at(location)

    def prepare(self) -> None:
        """Only a submitter makes the folder. Its marker lets a worker tell that it sees the very same one."""
        with storage.reaching(self.location):
            self.place.mark(marker_name(host_marker()))
            if storage.is_local(self.location):
                self.place.workspaces.tidy()

    def has_receipt(self, name: str) -> bool:
        with storage.reaching(self.location):
            return self.place.exists(receipt_name(name))

    def is_result(self, location: str) -> bool:
        return self.has_receipt(location.removeprefix(self.location).lstrip("/"))

    def look(self, name: str, is_folder: bool, wanted: Receipt) -> Finding:
        with storage.reaching(self.location):
            # A receipt is written before its result, so in this order a delivery under way is never a stranger's file.
            occupied = self.place.exists(name)
            text = self.place.read(receipt_name(name))
            receipt = Receipt.parse(text) if text else None
            difference = receipt.differs_from(wanted) if receipt else "wasn't made by docferry"
            if not occupied:
                return Finding("free") if difference else Finding("gone", receipt)
            if receipt and not difference:
                present = {folded(file) for file in self.place.files(name)}
                if is_folder != ("" in present):
                    whole = not is_folder or present >= {folded(file) for file in (MAIN_FILE, *receipt.files)}
                    return Finding("there" if whole else "gone", receipt)
                difference = "isn't what docferry put there"
        message = f"{storage.join(self.location, name)} exists and {difference}. Move it, or pass --overwrite."
        return Finding("conflict", conflict=OutputConflict(message, field="out"))

    def refusal_to_replace(self, name: str) -> OutputConflict | None:
        """`--overwrite` is for one result. It doesn't take sources or other results along with a folder."""
        with storage.reaching(self.location):
            precious = next((file for file in self.place.files(name) if file and self._is_precious(name, file)), None)
        if precious is None:
            return None
        place = storage.join(self.location, name)
        message = f"Replacing {place} would destroy {precious} in it. Move that, or choose another folder."
        return OutputConflict(message, field="out")

    def _is_precious(self, folder: str, file: str) -> bool:
        path = PurePosixPath(file)
        if has_document_suffix(file) or BOOKKEEPING in path.parts or (path.name == MAIN_FILE and file != MAIN_FILE):
            return True
        return path.suffix in (".zip", ".json") and self.has_receipt(f"{folder}/{file}")
