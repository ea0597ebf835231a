"""An output folder, and the receipts in it that say where each result came from. They outlive Redis."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cache
from socket import gethostname
from typing import Any, Literal, Self

from docferry import storage
from docferry.errors import OutputConflict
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

    @classmethod
    def parse(cls, text: bytes) -> Self | None:
        try:
            stored = json.loads(text)
            return cls(*(stored[name] for name in cls.__dataclass_fields__))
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
    """What is at a destination. `gone` is a matching receipt whose result has been removed."""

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
            if not difference:
                if not is_folder or self.place.exists(f"{name}/{MAIN_FILE}"):
                    return Finding("there", receipt)
                return Finding("gone", receipt)
        message = f"{storage.join(self.location, name)} exists and {difference}. Move it, or pass --overwrite."
        return Finding("conflict", conflict=OutputConflict(message, field="out"))
