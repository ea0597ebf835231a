"""A source that the submitter downloads. Its URL may be a credential, so only the file's name goes any further."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from docferry.files.intake.source import Source

_WEB = re.compile(r"https?://", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Url:
    """Unless `allow_private`, it and each redirect must lead to a public address."""

    address: str = field(repr=False)
    allow_private: bool = False

    @property
    def name(self) -> str:
        path = ""
        with suppress(ValueError):
            path = urlsplit(self.address).path if _WEB.match(self.address) else ""
        return Source.named(unquote(path)).name


def as_url(source: object) -> Url | None:
    """Plain text comes from the program itself, and is trusted as a path is."""
    if isinstance(source, str) and _WEB.match(source):
        return Url(source, allow_private=True)
    return source if isinstance(source, Url) else None
