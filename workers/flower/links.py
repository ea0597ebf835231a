"""The addresses of docferry's pages, all under the URL prefix."""

from dataclasses import dataclass
from urllib.parse import quote, urlencode


@dataclass(frozen=True, slots=True)
class Links:
    prefix: str

    def __call__(self, *parts: str, **query: object) -> str:
        """Leaves out the empty values of the query."""
        path = "".join(f"/{quote(part, safe='@')}" for part in parts)
        given = urlencode({name: value for name, value in query.items() if value})
        return f"{self.prefix}/conversions{path}{'?' if given else ''}{given}"
