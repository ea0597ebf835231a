"""File names made safe to write, to compare and to print."""

import re
import unicodedata

from pathvalidate import FileNameSanitizer

from docferry.model.text import UNPRINTABLE

# With a mark and the longest ending (".zh-CN.epub"), a name stays within 220 bytes, or 245 with a range of pages.
MAX_PART_BYTES = 198

_STRAY_BYTE = re.compile("[\udc80-\udcff]")
# Joiners aren't among them: emoji and Persian need them.
_FORBIDDEN_CHARACTER = re.compile(rf'[{UNPRINTABLE}"*/:<>?\\|]')
_MAYBE_DEVICE = re.compile(r"(con|prn|aux|nul|clock\$|com.|lpt.)(\.|$)", re.IGNORECASE)
_SANITIZER = FileNameSanitizer(platform="universal", fs_encoding="utf-8")


def safe_part(name: str) -> str:
    """One part of a path that Linux, macOS, Windows and object stores all take, and that isn't hidden."""
    # Keeping a stray byte's value keeps apart names that are wholly in a legacy encoding.
    name = _STRAY_BYTE.sub(lambda match: f"_{ord(match[0]) & 0xFF:02X}", name)
    name = _trimmed(unicodedata.normalize("NFC", _FORBIDDEN_CHARACTER.sub("_", name)))
    # pathvalidate is slow, and only device names such as NUL are left for it to mend.
    if _MAYBE_DEVICE.match(name):
        name = _trimmed(str(_SANITIZER.sanitize(name)))
    return name or "document"


def safe_stem(name: str) -> str:
    """Only a document's own suffix goes, so that `v1.2` and `v1.3` stay apart."""
    return safe_part(name.rpartition(".")[0] if has_document_suffix(name) else name)


def has_document_suffix(name: str) -> bool:
    return name.lower().endswith((".pdf", ".epub"))


def is_named_epub(name: str) -> bool:
    return name.lower().endswith(".epub")


def _trimmed(name: str) -> str:
    return name.lstrip(" .").encode()[:MAX_PART_BYTES].decode(errors="ignore").rstrip(" .")
