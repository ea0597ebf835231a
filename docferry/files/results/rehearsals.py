"""A result from the sandbox gives way to the real one, as long as nobody has changed it."""

import hashlib
import posixpath
from collections.abc import Callable, Iterable
from typing import BinaryIO

from docferry.files.results.places import Place
from docferry.files.results.receipts import LABEL, Receipt
from docferry.model.account import SANDBOX
from docferry.model.text import digest

# What a file manager leaves in a folder that was only looked at.
_TRACES = (".DS_Store", "Thumbs.db", "desktop.ini")


def checksum(files: Iterable[str], open_file: Callable[[str], BinaryIO]) -> str:
    """Of a result's names and contents. A lone file has the name ''."""
    parts: list[str] = []
    for name in sorted(files):
        if not name.startswith(LABEL) and posixpath.basename(name) not in _TRACES:
            content = hashlib.sha256()
            with open_file(name) as file:
                while chunk := file.read(2**20):
                    content.update(chunk)
            parts += (name, content.hexdigest())
    return digest(*parts, length=32)


def gives_way(place: Place, name: str, own: Receipt | None, wanted: Receipt) -> bool:
    """`own` is the receipt for that place."""
    if own is None or not own.checksum or own.service != SANDBOX or wanted.service == SANDBOX:
        return False
    try:
        return own.checksum == checksum(place.files(name), lambda file: place.open(f"{name}/{file}".rstrip("/")))
    except FileNotFoundError:
        return False
