"""A result that the service has dropped can still be copied from an earlier delivery, if that is untouched."""

import shutil
import zipfile
from collections.abc import Iterable, Mapping
from typing import Any, BinaryIO

from docferry import storage
from docferry.text import digest


def _stamp(files: Mapping[str, Mapping[str, Any]]) -> str:
    marks = (f"{name} {info['size']} {info.get('ETag') or info.get('mtime')}" for name, info in sorted(files.items()))
    return digest(*marks, length=16)


def stamp(location: str) -> str:
    return _stamp(storage.list_files(location))


def copy_earlier(copy: Mapping[str, str] | None, download: BinaryIO) -> bool:
    """Writes the result as the service would have sent it. False if there is no untouched copy."""
    if copy is None:
        return False
    location = copy["location"]
    files = storage.list_files(location)
    if not files or _stamp(files) != copy["stamp"]:
        return False
    download.seek(0)
    download.truncate()
    if "" in files:
        with storage.open_read(location) as earlier:
            shutil.copyfileobj(earlier, download)
    else:
        _pack(location, files, download)
    # It may have been edited while it was read.
    return stamp(location) == copy["stamp"]


def _pack(location: str, files: Iterable[str], download: BinaryIO) -> None:
    with zipfile.ZipFile(download, "w") as archive:
        for name in files:
            with (
                storage.open_read(storage.join(location, name)) as part,
                archive.open(name, "w", force_zip64=True) as to,
            ):
                shutil.copyfileobj(part, to)
