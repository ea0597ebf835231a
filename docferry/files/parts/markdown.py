"""Joins the Markdown results of a book's parts into one, as the service would have sent it."""

import posixpath
import re
from collections.abc import Sequence
from itertools import count
from typing import BinaryIO
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from docferry import progress
from docferry.files.completeness.texts import CODE, PLACEHOLDER
from docferry.files.results.originals import checksum
from docferry.model.job import MAIN_FILE

# The vendor's engine gathers a document's footnotes under this, at its end.
_FOOTNOTES = "\n\n---\n\n## References"
_FOOTNOTE_DEFINED = re.compile(r"^\[\^([^\[\]\s]++)\]:", re.MULTILINE)
_FOOTNOTE = re.compile(rf"{CODE.pattern}|\[\^([^\[\]\s]++)\]", CODE.flags)


def join(parts: Sequence[BinaryIO], offsets: Sequence[int], target: BinaryIO) -> None:
    """`offsets` says how many pages lie before each part."""
    with ZipFile(target, "w") as joined:
        hashes = dict[str, str]()
        renamed = [_add_assets(part, number, joined, hashes) for number, part in enumerate(parts, 1)]
        main, footnotes, numbers = ZipInfo(MAIN_FILE), [], count(1)
        main.compress_type = ZIP_DEFLATED
        with joined.open(main, "w", force_zip64=True) as file:
            for part, offset, names in zip(parts, offsets, renamed, strict=True):
                with ZipFile(part) as archive:
                    text = archive.read(_entries(archive)[MAIN_FILE]).decode("utf-8-sig", errors="surrogateescape")
                labels = {label: next(numbers) for label in dict.fromkeys(_FOOTNOTE_DEFINED.findall(text))}
                text = _in_its_place(text, offset, names, labels)
                body, _, notes = text.rpartition(_FOOTNOTES)
                if body and _FOOTNOTE_DEFINED.match(notes.lstrip()):
                    text = body
                    footnotes.append(notes.rstrip())
                file.write(("\n\n" * bool(offset) + text.strip("\n")).encode(errors="surrogateescape"))
                progress.report()
            file.write("".join([_FOOTNOTES * bool(footnotes), *footnotes, "\n"]).encode(errors="surrogateescape"))


def _entries(archive: ZipFile) -> dict[str, ZipInfo]:
    return {posixpath.normpath(entry.filename): entry for entry in archive.infolist() if not entry.is_dir()}


def _add_assets(part: BinaryIO, number: int, joined: ZipFile, hashes: dict[str, str]) -> dict[str, str]:
    """Returns the new names of those whose own name an earlier part has used for something else."""
    renamed = {}
    with ZipFile(part) as archive:
        for name, entry in _entries(archive).items():
            if name == MAIN_FILE:
                continue
            content = checksum([entry.filename], archive.open)
            new_name = name
            # Many filesystems ignore case.
            while hashes.setdefault(new_name.casefold(), content) != content:
                stem, suffix = posixpath.splitext(new_name)
                renamed[name] = new_name = f"{stem}-{number}{suffix}"
            if new_name not in joined.NameToInfo:
                with archive.open(entry) as asset, joined.open(ZipInfo(new_name), "w", force_zip64=True) as copy:
                    progress.copy(asset, copy)
    return renamed


def _in_its_place(text: str, offset: int, names: dict[str, str], labels: dict[str, int]) -> str:
    if names:
        links = re.compile(rf"""(?<=[(<"'])(?:\./)?({"|".join(map(re.escape, names))})(?=[\s)>"'#?])""")
        text = links.sub(lambda link: names[link[1]], text)
    text = PLACEHOLDER.sub(lambda found: found[0].replace(found[1], str(int(found[1]) + offset), 1), text)
    return _FOOTNOTE.sub(lambda found: f"[^{labels[found[1]]}]" if found[1] in labels else found[0], text)
