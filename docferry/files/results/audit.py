"""Says how each result in an output folder stands, from its receipts and its files alone."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import BinaryIO, Literal

from docferry.errors import DocferryError, InvalidRequest
from docferry.files import locations
from docferry.files.completeness import faults_of
from docferry.files.completeness.texts import UNREADABLE, read_markdown, read_result
from docferry.files.intake import folder_books
from docferry.files.intake.documents import inspect_location
from docferry.files.intake.source import Source
from docferry.files.intake.walk import Unusable, walk
from docferry.files.results import originals
from docferry.files.results.folder import OutputFolder
from docferry.files.results.receipts import BOOKKEEPING, REHEARSED, Receipt
from docferry.model.account import SANDBOX
from docferry.model.parameters import Parameters

type State = Literal["ok", "edited", "missing", "emptied", "incomplete", "sandbox", "no_result"]


@dataclass(frozen=True, slots=True)
class Verdict:
    state: State
    # Where the result lies, or last lay.
    result: str | None = None
    # The first of the given sources that has the content which the result was made from.
    source: str | None = None
    detail: str = ""


def audit(out: str, sources: Sequence[str]) -> list[Verdict]:
    folder = OutputFolder(locations.locate(out))
    with locations.reaching(folder.location):
        if not folder.place.exists(BOOKKEEPING) and not any(folder.place.output_folders()):
            raise InvalidRequest(f"{out} has no {BOOKKEEPING}, so docferry has delivered nothing there.", field="out")
    by_hash, unusable = _inspected(sources, folder)
    verdicts, converted = {}, set()
    for receipt, name in _results(folder):
        source, pages = by_hash.get(receipt.sha256, [(None, 0)])[0]
        with locations.reaching(folder.location):
            state, detail = _judge(folder, receipt, name, source, pages)
        result = locations.join(folder.location, name or receipt.result)
        verdicts[result] = Verdict(state, result, source, detail)
        converted.add(receipt.sha256 if receipt.service != SANDBOX else None)
    bare = (Verdict("no_result", source=each) for sha256 in by_hash.keys() - converted for each, _ in by_hash[sha256])
    return [
        *map(verdicts.__getitem__, sorted(verdicts)),
        *sorted([*bare, *unusable], key=lambda each: str(each.source)),
    ]


def rehearsals_in(out: str | os.PathLike[str]) -> list[str]:
    """The sandbox's results. Only a folder that may have some is searched."""
    folder = OutputFolder(locations.locate(out))
    with locations.reaching(folder.location):
        if not folder.place.exists(REHEARSED):
            return []
        if not (found := {name for _, name in _results(folder, only_rehearsals=True) if name}):
            folder.place.delete(REHEARSED)
    return [locations.join(folder.location, name) for name in sorted(found)]


def _inspected(sources: Sequence[str], folder: OutputFolder) -> tuple[dict[str, list[tuple[str, int]]], list[Verdict]]:
    """Each source and its pages, by its hash. One that can't be converted has its verdict at once."""
    by_hash, unusable = dict[str, list[tuple[str, int]]](), []
    for found in walk(sources, folder.location, folder.is_result):
        try:
            if isinstance(found, Unusable):
                raise found.error
            if isinstance(found, Source):
                document = inspect_location(found.location)
                by_hash.setdefault(document.sha256, []).append((found.location, document.pages))
        except DocferryError as error:
            unusable.append(Verdict("no_result", source=found.location, detail=error.message))
    return by_hash, unusable


def _results(folder: OutputFolder, only_rehearsals: bool = False) -> Iterator[tuple[Receipt, str | None]]:
    """Each result that was delivered and not replaced, with where it or its remains now lie."""
    with locations.reaching(folder.location):
        receipts = {(each.key, each.result): each for each in folder.books.every_usable() if not each.is_set_aside}
        for receipt in receipts.values():
            if only_rehearsals and receipt.service != SANDBOX:
                continue
            finding = folder.search(receipt.result, bool(receipt.files), receipt)
            own = folder.books.at(receipt.result)
            is_replaced = own is not None and own.key != receipt.key
            if finding.state == "there":
                yield finding.receipt or receipt, finding.copy
            elif not is_replaced and not finding.conflict and folder.place.exists(receipt.result):
                yield receipt, receipt.result
            elif not is_replaced and receipt.service != SANDBOX:
                yield receipt, None


def _judge(
    folder: OutputFolder, receipt: Receipt, name: str | None, source: str | None, pages: int
) -> tuple[State, str]:
    if receipt.service == SANDBOX:
        return "sandbox", "It is from a rehearsal, and no real result."
    if name is None:
        return "missing", "Convert its source again, which is free while a copy is left."
    files = folder.place.files(name)
    if empty := originals.emptied(folder.place, name, files, receipt):
        return "emptied", f"{min(empty) or 'It'} has no bytes. Convert its source again to restore it."
    if folder.look(name, bool(receipt.files), receipt).state == "gone" and name == receipt.result:
        return "missing", f"It lacks {min(set(receipt.files).difference(files), default='files')}."
    if originals.Copy(folder.place, name, receipt).is_edited():
        return "edited", ""
    # Without the source, the check at its delivery saw more than this one can.
    faults = (not source and receipt.faults) or _faults(folder, replace(receipt, result=name), files, source, pages)
    return ("incomplete", "; ".join(faults)) if faults else ("ok", "")


def _faults(folder: OutputFolder, receipt: Receipt, files: list[str], source: str | None, pages: int) -> list[str]:
    known = {field.name for field in fields(Parameters)}
    with suppress(DocferryError, TypeError, *UNREADABLE):
        parameters = Parameters(**{name: value for name, value in receipt.parameters.items() if name in known})
        if parameters.to == "json":
            return []
        if receipt.files:
            result = read_markdown(files, lambda file: folder.place.open(f"{receipt.result}/{file}"))
        else:
            with folder.place.open(receipt.result) as file:
                result = read_result(file, parameters.to)
        return faults_of(result, parameters, pages, partial(_open, source) if source else None)
    return []


def _open(source: str) -> BinaryIO:
    return folder_books.pack(source) if folder_books.is_book(source) else locations.open_read(source)
