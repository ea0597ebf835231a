"""A receipt says what a result was made from, and how to know it again. Receipts outlive Redis."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

from docferry.errors import DocferryError
from docferry.model.job import INCOMPLETE, ErrorShape
from docferry.model.text import digest

FORMAT = 2
# No more of a receipt, a label or a note is read, so a longer one counts as damaged.
MAX_BYTES = 16 << 20
BOOKKEEPING = ".docferry"
PAID = f"{BOOKKEEPING}/paid"
LAUNCHES = f"{BOOKKEEPING}/launches"
# Says that the sandbox has delivered here, so that a real run looks for what is left of that.
REHEARSED = f"{BOOKKEEPING}/rehearsed"
REPLACED = f"{BOOKKEEPING}/replaced"
# Starts the name of the file inside a result folder that says which result it is, wherever the folder is moved.
LABEL = ".docferry-result-"

_LABEL_FIELDS = ("remote_id", "generation", "paid_at", "files")
_REJECTED = re.compile(r"-[0-9a-f]{8}\.rejected\.(zip|pdf)\Z")


def conversion_id(sha256: str, parameters: Mapping[str, Any]) -> str:
    return digest(sha256, json.dumps(parameters, sort_keys=True), length=24)


def receipt_name(result: str) -> str:
    return f"{BOOKKEEPING}/{digest(result, length=32)}.json"


def stays_inside(name: str) -> bool:
    """Whether a name that was read from an output folder can be used in it."""
    return not name.startswith("/") and ".." not in name.split("/") and "\0" not in name


@dataclass(frozen=True, slots=True)
class Receipt:
    """The first four fields say what is wanted, and are all that a request has."""

    service: str
    sha256: str
    parameters: Mapping[str, Any]
    conversion: str
    # Where the result was put, under the output folder.
    result: str = ""
    remote_id: str = ""
    generation: int = 1
    paid_at: int | None = None
    # The paths in a result that is a folder, as it was delivered.
    files: Sequence[str] = ()
    # The bytes in a result that is a single file.
    size: int = 0
    # The marks by which a result that is a single file is known again.
    fingerprints: Sequence[str] = ()
    # A hash of all names and contents in the result, which shows whether it was edited.
    checksum: str = ""
    # What the check of the result found missing, each as a clause.
    faults: Sequence[str] = ()

    @classmethod
    def wanted(cls, service: str, sha256: str, parameters: Mapping[str, Any], tenant_id: str | None) -> Self:
        """The tenant counts as a parameter, so that tenants share no conversion, result or proof of payment."""
        parameters = {**parameters, "tenant": tenant_id} if tenant_id else parameters
        return cls(service, sha256, parameters, conversion_id(sha256, parameters))

    @classmethod
    def parse(cls, text: bytes | None) -> Self | None:
        """Format 1 has no conversion, time, size or fingerprints. What is damaged or newer vouches for nothing."""
        try:
            stored = json.loads(text) if text else {}
            if stored.pop("format", None) not in (1, FORMAT):
                return None
            stored.setdefault("conversion", conversion_id(stored["sha256"], stored["parameters"]))
            receipt = cls(**{name: value for name, value in stored.items() if name in cls.__dataclass_fields__})
            return receipt if receipt._is_sound() else None
        except AttributeError, KeyError, RecursionError, TypeError, ValueError:
            return None

    def encode(self) -> bytes:
        return json.dumps({"format": FORMAT, **asdict(self)}, indent=2).encode()

    def label(self) -> bytes:
        """A result's folder may be published, so its label holds neither the source's hash nor a prompt."""
        return json.dumps({name: getattr(self, name) for name in _LABEL_FIELDS}).encode()

    def with_label(self, label: bytes | None, result: str) -> Receipt | None:
        try:
            stored = json.loads(label or "")
            receipt = replace(self, result=result, **{name: stored[name] for name in _LABEL_FIELDS})
            return receipt if receipt._is_sound() else None
        except KeyError, RecursionError, TypeError, ValueError:
            return None

    @property
    def key(self) -> str:
        """The same for every result of one conversion, whatever its name."""
        return digest(self.service, self.conversion, length=32)

    @property
    def paid_name(self) -> str:
        return f"{PAID}/{self.key}.json"

    @property
    def is_usable(self) -> bool:
        """Whether it is for a result that was delivered, and not for one that failed its checks."""
        return not _REJECTED.search(self.result)

    @property
    def is_set_aside(self) -> bool:
        return f"/{REPLACED}/" in f"/{self.result}"

    @property
    def is_inside(self) -> bool:
        """A folder further up also has receipts for results beside the output folder."""
        return self.result.partition("/")[0] not in (".", "..")

    def differs_from(self, wanted: Receipt) -> str | None:
        if self.service != wanted.service:
            return f"came from another service ({self.service})"
        if self.parameters.get("tenant") != wanted.parameters.get("tenant"):
            return "belongs to another tenant"
        if self.sha256 != wanted.sha256:
            return "was made from another source, or from this one before it was edited"
        if self.parameters != wanted.parameters:
            return "was made with other parameters"
        return None

    def _is_sound(self) -> bool:
        texts = (self.service, self.conversion, self.remote_id, self.result, *self.files, *self.fingerprints)
        texts += tuple(self.faults)
        numbers = (self.generation, self.paid_at or 0, self.size)
        if not all(isinstance(text, str) and text for text in texts) or not all(type(n) is int for n in numbers):
            return False
        return all(map(stays_inside, (self.result, *self.files)))


def warnings_of(receipt: Receipt | None, job_id: str) -> list[ErrorShape]:
    """For each job that gets that result, or finds it there."""
    if not (receipt and receipt.faults):
        return []
    message = "The result is incomplete: $faults. To buy it again: $remedy"
    facts = {"faults": "; ".join(receipt.faults), "job": job_id}
    return [DocferryError(message, code=INCOMPLETE, facts=facts, remedy="redo").to_stored()]
