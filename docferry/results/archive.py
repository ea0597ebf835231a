"""Checks a downloaded result, and unpacks one that is a folder."""

import json
import shutil
import stat
import struct
import zipfile
import zlib
from pathlib import Path, PurePosixPath

from docferry.errors import DocferryError, InvalidDocument
from docferry.intake.pdf import count_pdf_pages, is_cut_short
from docferry.job import MAIN_FILE
from docferry.results.places import make_parents

MAX_EXPANSION = 100
ALWAYS_ALLOWED_BYTES = 100 * 2**20
MAX_UNPACKED_BYTES = 32 * 2**30
MAX_ENTRIES = 200_000
MAX_PATH_BYTES = 512

_REQUIRED_ENTRY = {"markdown": MAIN_FILE, "epub": "META-INF/container.xml"}
_DAMAGE = (zipfile.BadZipFile, zlib.error, struct.error, EOFError, LookupError, OverflowError, RuntimeError, ValueError)


class UnreadableResult(DocferryError):
    """Perhaps only this download was spoiled."""

    default_code = "result_unusable"
    default_retryable = True


class UnsafeResult(DocferryError):
    default_code = "result_unsafe"


def check(file: Path, output_format: str, unpack_to: Path | None = None) -> None:
    """Reads every byte of an archive once, whether or not it is unpacked."""
    try:
        if output_format in _REQUIRED_ENTRY:
            _check_archive(file, _REQUIRED_ENTRY[output_format], unpack_to)
        elif output_format == "pdf":
            with file.open("rb") as pdf:
                if is_cut_short(pdf, file.stat().st_size):
                    raise ValueError("it is cut short, or is no PDF")
                count_pdf_pages(pdf, "it")
        else:
            json.loads(file.read_bytes())
    except (*_DAMAGE, InvalidDocument) as error:
        raise UnreadableResult(
            f"The result isn't readable as {output_format}: {str(error)[:200].rstrip('.')}."
        ) from None


def comes_from_the_service(file: Path) -> bool:
    """Whether an unreadable download at least starts like a result, and not like a proxy's page."""
    with file.open("rb") as result:
        return result.read(4) in (b"PK\x03\x04", b"PK\x05\x06", b"%PDF")


def _check_archive(file: Path, required: str, unpack_to: Path | None) -> None:
    with zipfile.ZipFile(file) as archive:
        entries, size = archive.infolist(), file.stat().st_size
        # zipfile would seek there, and its OSError would pass for a fault of the disk.
        if not all(0 <= entry.header_offset < size for entry in entries):
            raise ValueError("its listing points outside the file")
        _refuse_unsafe(entries, size)
        if PurePosixPath(required) not in (PurePosixPath(entry.filename) for entry in entries if not entry.is_dir()):
            raise ValueError(f"it has no {required}")
        if unpack_to is None:
            if damaged := archive.testzip():
                raise ValueError(f"{damaged} is damaged")
            return
        unpack_to.mkdir()
        for entry in entries:
            if not entry.is_dir():
                make_parents(unpack_to, entry.filename)
                with archive.open(entry) as packed, (unpack_to / entry.filename).open("wb") as unpacked:
                    shutil.copyfileobj(packed, unpacked, 2**20)


def _refuse_unsafe(entries: list[zipfile.ZipInfo], packed_size: int) -> None:
    # zipfile stops at an entry's declared size, so the declared sizes bound what is written.
    size = sum(entry.file_size for entry in entries)
    allowed = min(max(ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * packed_size), MAX_UNPACKED_BYTES)
    if size > allowed or len(entries) > MAX_ENTRIES:
        raise UnsafeResult(f"The result would unpack to {size:,} bytes in {len(entries):,} files, which is too much.")
    if any(len(entry.filename.encode()) > MAX_PATH_BYTES for entry in entries):
        raise UnsafeResult(f"The result holds a path of more than {MAX_PATH_BYTES} bytes.")
    if any(entry.compress_type in (zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA) for entry in entries):
        raise UnsafeResult("The result is compressed in a way that can't be unpacked in bounded memory.")
    folders = {parent for entry in entries for parent in PurePosixPath(entry.filename).parents}
    for entry in entries:
        path = PurePosixPath(entry.filename.replace("\\", "/"))
        if path.is_absolute() or ".." in path.parts:
            raise UnsafeResult(f"The result holds a path that leaves its folder: {entry.filename[:200]!r}.")
        if stat.S_IFMT(entry.external_attr >> 16) not in (0, stat.S_IFREG, stat.S_IFDIR):
            raise UnsafeResult(f"The result holds a link or a device: {entry.filename[:200]!r}.")
        if any(len(part.encode()) > 255 for part in path.parts) or (path in folders and not entry.is_dir()):
            raise UnsafeResult(f"The result holds a name that no folder can: {entry.filename[:200]!r}.")
