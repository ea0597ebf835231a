"""Checks of a ZIP archive's entries. Sources and results share them, because a translation keeps an EPUB's entries."""

import struct
import zipfile
import zlib

from docferry import progress

MAX_EXPANSION = 100
ALWAYS_ALLOWED_BYTES = 100 * 2**20
MAX_UNPACKED_BYTES = 32 * 2**30
MAX_ENTRIES = 200_000

# What zipfile raises for bad bytes. OSError is left out, because that is the disk's fault.
DAMAGE = (zipfile.BadZipFile, zlib.error, struct.error, EOFError, LookupError, OverflowError, RuntimeError, ValueError)

_METHOD_NAMES = {zipfile.ZIP_BZIP2: "bzip2", zipfile.ZIP_LZMA: "LZMA"}


class UnsafeToRead(Exception):
    """The message continues a sentence that starts with the archive's name."""


class TooLarge(UnsafeToRead, ValueError):
    """A reader that needs no reason can take it for damage."""


def check_listing(archive: zipfile.ZipFile, packed_size: int, *, any_expansion: bool = False) -> None:
    """Reads no entry. If this passes, reading them all takes bounded time and memory."""
    entries = archive.infolist()
    # zipfile stops at an entry's declared size, so the declared sizes bound what is unpacked.
    size = sum(entry.file_size for entry in entries)
    is_bomb = not any_expansion and size > max(ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * packed_size)
    if is_bomb or size > MAX_UNPACKED_BYTES or len(entries) > MAX_ENTRIES:
        raise TooLarge(f"would unpack to {size:,} bytes in {len(entries):,} files, which is too much")
    # zipfile would seek there, and its OSError would pass for a fault of the disk.
    if not all(0 <= entry.header_offset < packed_size for entry in entries):
        raise zipfile.BadZipFile("its listing points outside the file")
    # Entries that overlap would have the same bytes read once for each of them.
    if sum(entry.compress_size for entry in entries) > packed_size:
        raise zipfile.BadZipFile("its listing claims more bytes than the file has")
    for entry in entries:
        # EPUB allows only these two methods, and zipfile can't bound what the others unpack at a time.
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            method = _METHOD_NAMES.get(entry.compress_type, f"method {entry.compress_type}")
            raise UnsafeToRead(f"holds {quoted(entry)} compressed with {method}, where only deflate is allowed")


def read_through(archive: zipfile.ZipFile) -> None:
    """Checks each entry against its checksum. ZipFile.testzip goes by name, and so misses one of two namesakes."""
    # In the file's own order, because an object store fetches a whole block for each jump.
    for entry in sorted(archive.infolist(), key=lambda entry: entry.header_offset):
        try:
            with archive.open(entry) as content:
                for _ in progress.chunks(content):
                    pass
        except DAMAGE as error:
            raise zipfile.BadZipFile(f"{quoted(entry)} can't be read ({str(error)[:100] or 'cut short'})") from error


def quoted(entry: zipfile.ZipInfo) -> str:
    return repr(entry.filename[:200])
