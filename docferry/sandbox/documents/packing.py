"""What the writers share: padding, and ZIP entries that are the same on every run."""

import random
import shutil
from collections.abc import Iterator
from zipfile import ZIP64_LIMIT, ZIP_DEFLATED, ZipFile, ZipInfo

_BLOCK = 1 << 20


def filler(size: int) -> Iterator[bytes]:
    """`size` bytes that don't compress, a block at a time."""
    block = random.Random(0).randbytes(min(size, _BLOCK))
    for start in range(0, size, _BLOCK):
        yield block[: size - start]


def add_text(archive: ZipFile, name: str, text: str, compression: int = ZIP_DEFLATED) -> None:
    archive.writestr(_entry(name), text, compression)


def add_filler(archive: ZipFile, name: str, size: int) -> None:
    with archive.open(_entry(name), "w", force_zip64=size >= ZIP64_LIMIT) as entry:
        entry.writelines(filler(size))


def add_copy(archive: ZipFile, source: ZipFile, entry: ZipInfo) -> None:
    copy = ZipInfo(entry.filename, entry.date_time)
    copy.compress_type, copy.external_attr, copy.file_size = entry.compress_type, entry.external_attr, entry.file_size
    with source.open(entry) as original, archive.open(copy, "w") as written:
        shutil.copyfileobj(original, written, _BLOCK)


def _entry(name: str) -> ZipInfo:
    entry = ZipInfo(name)
    entry.external_attr = 0o100644 << 16
    return entry
