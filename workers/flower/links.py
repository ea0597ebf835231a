"""The addresses of docferry's pages, all under the URL prefix."""

import re
from dataclasses import dataclass
from urllib.parse import quote, urlencode

from docferry.errors import InvalidRequest


def checked_prefix(prefix: str) -> str:
    """As `/a/b`, or empty."""
    path = f"/{prefix.strip('/')}".removesuffix("/")
    if not re.fullmatch(r"(/[\w-]+)*", path, re.ASCII):
        message = "The URL prefix must be a path such as /flower, of letters, digits, _ and -."
        raise InvalidRequest(message, field="url_prefix")
    return path


@dataclass(frozen=True, slots=True)
class Links:
    prefix: str

    def __call__(self, *parts: str, **query: object) -> str:
        """Leaves out the empty values of the query."""
        path = "".join(f"/{quote(part, safe='@')}" for part in parts)
        given = urlencode({name: value for name, value in query.items() if value})
        return f"{self.prefix}/conversions{path}{'?' if given else ''}{given}"
