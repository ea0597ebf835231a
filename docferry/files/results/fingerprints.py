"""Short marks by which a result file is known again, cheap to read and made to survive an edit in part.

An archive has one for each entry, taken from its listing. Any other file has one for its start, which annotating a
PDF leaves alone. Both have one more that any change alters.
"""

import hashlib
import os
import zipfile
from contextlib import suppress
from typing import BinaryIO

KEPT = 16

_SAMPLE_BYTES = 1 << 16
# The same in every EPUB.
_BOILERPLATE = ("mimetype", "META-INF/")


def of(file: BinaryIO) -> list[str]:
    """The most telling first. A receipt holds the first `KEPT`."""
    with suppress(zipfile.BadZipFile, NotImplementedError, OSError, ValueError), zipfile.ZipFile(file) as archive:
        entries = [each for each in archive.infolist() if each.file_size and not each.filename.startswith(_BOILERPLATE)]
        entries.sort(key=lambda entry: (-entry.file_size, entry.CRC))
        marks = [f"{entry.CRC:08x}{entry.file_size:x}" for entry in entries]
        return [_short(" ".join(marks).encode()), *marks]
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    head = file.read(_SAMPLE_BYTES)
    file.seek(max(size - _SAMPLE_BYTES, 0))
    return [_short(b"%d %b %b" % (size, head, file.read())), _short(head.partition(b"%%EOF")[0])]


def _short(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
