"""Whether a result is still as the service made it. Only then is it copied, or replaced for being a rehearsal."""

import hashlib
import posixpath
import zipfile
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from docferry import progress
from docferry.files.results import fingerprints
from docferry.files.results.places import Place
from docferry.files.results.receipts import LABEL, Receipt
from docferry.model.account import SANDBOX
from docferry.model.job import MAIN_FILE
from docferry.model.text import digest

# What a file manager leaves in a folder that was only looked at.
_TRACES = (".DS_Store", "Thumbs.db", "desktop.ini")


def checksum(files: Iterable[str], open_file: Callable[[str], IO[bytes]]) -> str:
    """Of a result's names and contents. A lone file has the name ''."""
    parts: list[str] = []
    for name in sorted(files):
        if _is_content(name):
            content = hashlib.sha256()
            with open_file(name) as file:
                for chunk in progress.chunks(file):
                    content.update(chunk)
            parts += (name, content.hexdigest())
    return digest(*parts, length=32)


def _is_content(name: str) -> bool:
    return not name.startswith(LABEL) and posixpath.basename(name) not in _TRACES


def _checksum_at(place: Place, name: str, files: Iterable[str]) -> str | None:
    try:
        return checksum(files, lambda file: place.open(f"{name}/{file}".rstrip("/")))
    except FileNotFoundError:
        return None


def emptied(place: Place, name: str, files: Collection[str], receipt: Receipt) -> set[str]:
    """The result's files that have lost all their bytes, which is damage and no edit. A lone file has the name ''."""
    own = receipt.files or [""]
    empty = place.empty_files(name, set(files).intersection(own))
    # The service may have sent them so.
    return set() if empty and receipt.checksum == _checksum_at(place, name, own) else empty


def gives_way(place: Place, name: str, own: Receipt | None, wanted: Receipt) -> bool:
    """Whether it is an unedited result from the sandbox, or its remains, where a real one is wanted.

    `own` is that place's receipt.
    """
    if own is None or own.service != SANDBOX or wanted.service == SANDBOX:
        return False
    files = place.files(name)
    left = {file for file in set(files) - emptied(place, name, files, own) if _is_content(file)}
    is_remains = left.issubset(own.files) and MAIN_FILE not in left
    return is_remains or own.checksum == _checksum_at(place, name, files)


@dataclass(frozen=True, slots=True)
class Copy:
    """A whole result in some output folder."""

    place: Place
    name: str
    receipt: Receipt

    def is_unedited(self) -> bool:
        """A receipt of an older release has no checksum, and vouches only for a single file."""
        if self.receipt.checksum:
            return self.receipt.checksum == _checksum_at(self.place, self.name, self.receipt.files or [""])
        if not self.receipt.fingerprints:
            return False
        with self.place.open(self.name) as file:
            return self.receipt.fingerprints[0] in fingerprints.of(file)

    def is_edited(self) -> bool:
        """Only if its receipt can tell."""
        return bool(self.receipt.checksum or self.receipt.fingerprints) and not self.is_unedited()

    def pack(self, path: Path) -> None:
        """Writes it as one file, as the service would send it."""
        if not self.receipt.files:
            with self.place.open(self.name) as file, path.open("wb") as copy:
                progress.copy(file, copy)
            return
        with zipfile.ZipFile(path, "w") as archive:
            for part in self.receipt.files:
                with self.place.open(f"{self.name}/{part}") as file, archive.open(part, "w", force_zip64=True) as entry:
                    progress.copy(file, entry)
