"""Small helpers for names and messages."""

import hashlib
import re
import unicodedata
from datetime import UTC, datetime

# Controls, line separators, marks that reverse the direction of text, and bytes that were not UTF-8.
UNPRINTABLE = "\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff"
_UNPRINTABLE_CHARACTER = re.compile(f"[{UNPRINTABLE}]")


def digest(*parts: str, length: int) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="surrogateescape")).hexdigest()[:length]


def printable(text: object) -> str:
    """One line that a terminal or a log shows as text: control characters and stray bytes are spelled out."""
    return _UNPRINTABLE_CHARACTER.sub(lambda match: ascii(match[0])[1:-1].replace("udc", "x"), str(text))


def folded(text: str) -> str:
    """Equal for two names that differ only in case or Unicode form, which a file system may take for one."""
    return unicodedata.normalize("NFC", text.casefold())


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def moment(milliseconds: int) -> datetime:
    return datetime.fromtimestamp(milliseconds / 1000, UTC)


def timestamp(milliseconds: int) -> str:
    return moment(milliseconds).isoformat(timespec="milliseconds")


def duration(seconds: float) -> str:
    for size, unit in ((86400, "d"), (3600, "h"), (60, "min")):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} s"


def size(count: int) -> str:
    for unit, name in ((10**9, "GB"), (10**6, "MB"), (10**3, "kB")):
        if count >= unit:
            return f"{count / unit:,.1f}".removesuffix(".0") + f" {name}"
    return counted(count, "byte")
