"""One view of a folder's entries, on a disk or in an object store."""

import errno
import os
import posixpath
from typing import Literal, NamedTuple

from docferry.files import locations
from docferry.files.intake.spelling import has_document_suffix


class Entry(NamedTuple):
    name: str
    kind: Literal["file", "folder", "link to folder", "link loop", "special"]


def list_folder(location: str) -> list[Entry]:
    """Sorted by name. Raises the storage's own errors."""
    if locations.is_local(location):
        with os.scandir(location) as entries:
            return sorted(map(_local_entry, entries))
    filesystem, path = locations.resolve(location)
    return sorted(
        Entry(posixpath.basename(info["name"].rstrip("/")), "folder" if info["type"] == "directory" else "file")
        for info in filesystem.ls(path, detail=True)
        # An object store may list a marker for the folder itself.
        if info["name"].strip("/") != path.strip("/")
    )


def is_folder(location: str) -> bool:
    if locations.is_local(location):
        return os.path.isdir(location)
    # Asking about each of many named objects would hold up the first.
    if has_document_suffix(location):
        return False
    filesystem, path = locations.resolve(location)
    with locations.reaching(location):
        return bool(filesystem.isdir(path))


def real_location(location: str) -> str:
    return os.path.realpath(location) if locations.is_local(location) and "\0" not in location else location


def is_within(location: str, folder: str) -> bool:
    return location == folder or location.startswith(folder.rstrip("/") + "/")


def _local_entry(entry: os.DirEntry[str]) -> Entry:
    try:
        if entry.is_dir():
            return Entry(entry.name, "link to folder" if entry.is_symlink() else "folder")
        if entry.is_file():
            return Entry(entry.name, "file")
    except OSError as error:
        return Entry(entry.name, "link loop" if error.errno == errno.ELOOP else "file")
    # A dangling link stays a file, so that a missing document is reported and not just counted.
    return Entry(entry.name, "special" if os.path.exists(entry.path) else "file")
