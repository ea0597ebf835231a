"""An EPUB that is stored as a folder, as Apple Books does. It is packed to be checked, and again to be uploaded.

The archive's hash is what says that a book was paid for. Any change to its bytes here buys people's books again.
"""

import os
import stat
import tempfile
import unicodedata
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from typing import BinaryIO

from docferry.files import locations
from docferry.files.intake.listing import list_folder
from docferry.files.intake.package import CONTAINER
from docferry.files.intake.refusals import too_large
from docferry.files.intake.spelling import is_named_epub

# A larger archive may need ZIP64, which Python's versions write differently.
_MAX_BYTES = 1 << 30
_CHUNK_BYTES = 1 << 18
# These come and go while the book stays the same.
_LEFT_OUT = (".", "itunesmetadata", "itunesartwork", "thumbs.db", "desktop.ini", "@eadir", "__macosx")
_UNIX = 3


def is_book(location: str) -> bool:
    if not is_named_epub(location):
        return False
    container = locations.join(location, CONTAINER)
    if locations.is_local(location):
        return os.path.isfile(container)
    filesystem, path = locations.resolve(container)
    with locations.reaching(location):
        return bool(filesystem.isfile(path))


def pack(location: str) -> BinaryIO:
    """A temporary file, at its start. Its bytes follow from the names and contents of the folder's files alone."""
    # macOS may decompose the accents in a name, while the book's links keep them composed.
    files = {unicodedata.normalize("NFC", _as_utf8(name)): name for name in _names(location) if name != "mimetype"}
    with ExitStack() as on_failure:
        packed = on_failure.enter_context(tempfile.TemporaryFile())
        with zipfile.ZipFile(packed, "w") as archive:
            archive.writestr(_entry("mimetype"), "application/epub+zip")
            for name in sorted(files):
                with (
                    locations.open_read(locations.join(location, files[name])) as file,
                    archive.open(_entry(name), "w") as entry,
                ):
                    while chunk := file.read(_CHUNK_BYTES):
                        if packed.tell() + len(chunk) > _MAX_BYTES:
                            raise too_large(location, _MAX_BYTES)
                        entry.write(chunk)
        packed.seek(0)
        on_failure.pop_all()
    return packed


def _names(folder: str, prefix: str = "") -> Iterator[str]:
    for entry in list_folder(folder):
        if entry.name.lower().startswith(_LEFT_OUT):
            continue
        if entry.kind == "folder":
            yield from _names(locations.join(folder, entry.name), f"{prefix}{entry.name}/")
        elif entry.kind == "file":
            yield prefix + entry.name


def _as_utf8(name: str) -> str:
    """The same under any locale."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def _entry(name: str) -> zipfile.ZipInfo:
    """Dated 1980, and not compressed, since each build of zlib may compress in its own way."""
    entry = zipfile.ZipInfo(name)
    entry.create_system, entry.external_attr = _UNIX, (stat.S_IFREG | 0o644) << 16
    return entry
