"""Turns what a caller hands in into entries for the ledger. Everything that can be refused early is refused here."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, TypedDict

from docferry import storage
from docferry.account import Account
from docferry.errors import DocferryError, InvalidRequest, OutputConflict
from docferry.intake.documents import Document, inspect_location
from docferry.intake.listing import real_location
from docferry.intake.names import output_name
from docferry.intake.spelling import folded
from docferry.intake.walk import PassedOver, Source, Unusable, walk
from docferry.job import PRIORITIES, Priority
from docferry.request import Parameters
from docferry.results.folder import Finding, OutputFolder, Receipt, host_marker
from docferry.text import digest

Path = str | os.PathLike[str]
Entry = dict[str, Any]

MAX_KEY_LENGTH = 255
MAX_START_TIMEOUT = 365 * 86400


class Options(TypedDict, total=False):
    """What every way of submitting takes, besides `to`, `out` and `translate`."""

    rendering: str | None
    prompt: str | None
    footnotes: bool
    email: str | None
    email_language: str | None
    zip: bool
    overwrite: bool
    priority: Priority
    start_timeout: float | None
    budget: str | None
    webhook: str | None
    on_done: Any


@dataclass(frozen=True, slots=True)
class Variant:
    """One output that is wanted of each source."""

    parameters: Parameters
    identity: dict[str, Any]
    identity_text: str


def _several(value: str | Sequence[str] | None) -> Sequence[str | None]:
    return list(value) or [None] if isinstance(value, list | tuple) else [value]  # type: ignore[list-item]


class Order:
    """Everything about a submit but its sources."""

    def __init__(
        self,
        account: Account,
        to: str | Sequence[str],
        out: Path,
        translate: str | Sequence[str] | None,
        options: Options,
        shared: dict[str, Any],
    ) -> None:
        if unknown := options.keys() - Options.__annotations__.keys():
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        if not isinstance(out, str | os.PathLike) or not os.fspath(out) or "\0" in os.fspath(out):
            raise InvalidRequest("out must name the folder that results go to.", field="out")
        self.account = account
        self.folder = OutputFolder(storage.locate(out))
        self._real_out = real_location(self.folder.location)
        self._zip = bool(options.get("zip"))
        self._overwrite = bool(options.get("overwrite"))
        launch = {name: value for name, value in options.items() if name in Parameters.__dataclass_fields__}
        wanted = dict.fromkeys(Parameters.parse(*pair, **launch) for pair in product(_several(to), _several(translate)))
        self.variants = [Variant(each, each.identity(), json.dumps(each.identity(), sort_keys=True)) for each in wanted]
        self._shared = {
            "out": self.folder.location,
            "out_id": digest(self._real_out, length=8),
            "marker": host_marker(),
            "overwrite": self._overwrite or None,
            "priority": _priority(options.get("priority", "normal")),
            "start_timeout": _start_timeout(options.get("start_timeout")),
            "budget": options.get("budget") or None,
            **shared,
        }

    def entries(self, sources: Iterable[Path]) -> Iterator[Entry | PassedOver]:
        """For files and folders. A source that is refused becomes an entry too, and never stops the rest."""
        for found in walk(sources, self.folder.location, self.folder.is_result):
            if isinstance(found, PassedOver):
                yield found
            elif isinstance(found, Unusable):
                yield {"source": found.location, "error": found.error.to_dict()}
            else:
                yield from self._entries_of(found)

    def _entries_of(self, source: Source) -> Iterator[Entry]:
        document = None
        for variant in self.variants:
            try:
                document = document or inspect_location(source.location)
                yield self.entry(source, document, variant)
            except DocferryError as error:
                refusal = {"source": source.location, "parameters": variant.parameters.to_dict()}
                yield refusal | {"pages": document and document.pages, "error": error.to_dict()}

    def entry(self, source: Source, document: Document, variant: Variant, key: str | None = None) -> Entry:
        parameters = variant.parameters
        parameters.check_input(document.format)
        target, finding = self._destination(source, document, variant)
        place = storage.join(self._real_out, target)
        request = digest(document.sha256, variant.identity_text, place, length=16)
        job = {
            # The id follows from the key, so the same submit is the same job even after Redis has lost everything.
            "id": digest(self.account.id, *(("key", _key(key)) if key is not None else (request,)), length=16),
            "key": key,
            "request": request if key else None,
            "submission": os.urandom(4).hex(),
            "conversion": digest(document.sha256, variant.identity_text, length=24),
            "name": source.name,
            "source": source.location,
            "device": os.stat(source.location).st_dev if storage.is_local(source.location) else None,
            "format": document.format,
            "sha256": document.sha256,
            "size": document.size,
            "pages": document.pages,
            "parameters": parameters.to_dict(),
            "target": target,
            "place": digest(folded(place), length=16),
            "zip": (self._zip and parameters.to == "markdown") or None,
            **self._shared,
        }
        if finding.receipt:
            job["receipt"] = {"remote_id": finding.receipt.remote_id, "generation": finding.receipt.generation}
        return {"job": job, "found": finding.state, "conflict": finding.conflict and finding.conflict.to_dict()}

    def _destination(self, source: Source, document: Document, variant: Variant) -> tuple[str, Finding]:
        names = output_name(source, variant.parameters, self._zip)
        wanted = Receipt(self.account.service, document.sha256, variant.identity)
        is_folder = variant.parameters.to == "markdown" and not self._zip
        name, other = (names.distinct, names.plain) if names.contested else (names.plain, names.distinct)
        finding = self.folder.look(name, is_folder, wanted)
        # A namesake may have come or gone since this source was converted. Its result keeps the name that it got.
        if finding.receipt is None and self.folder.has_receipt(other):
            earlier = self.folder.look(other, is_folder, wanted)
            if earlier.receipt or not names.contested:
                name, finding = other, earlier
        if finding.conflict and self._overwrite:
            place = storage.join(self._real_out, name)
            if f"{real_location(source.location)}/".startswith(f"{place}/"):
                raise OutputConflict(f"Replacing {place} would destroy the source. Choose another folder.", field="out")
        return name, finding


def _priority(priority: object) -> int:
    if priority not in PRIORITIES:
        raise InvalidRequest(f"priority must be one of: {', '.join(PRIORITIES)}.", field="priority")
    return PRIORITIES.index(priority)


def _start_timeout(seconds: object) -> int | None:
    if seconds is None:
        return None
    if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not 0 < seconds <= MAX_START_TIMEOUT:
        raise InvalidRequest("start_timeout must be a number of seconds above 0, up to a year.", field="start_timeout")
    return max(int(seconds * 1000), 1)


def _key(key: object) -> str:
    if not isinstance(key, str) or not 0 < len(key) <= MAX_KEY_LENGTH or not key.isprintable():
        raise InvalidRequest(
            f"idempotency_key must be 1 to {MAX_KEY_LENGTH} printable characters.", field="idempotency_key"
        )
    return key
