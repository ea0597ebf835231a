"""The three lists of tasks, read a page at a time from a position that can be stored."""

import json
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass
from functools import partial
from typing import Any, Self

from docferry.conversion import Trouble
from docferry.model.text import digest
from docferry.providers.base import LostCursor
from docferry.providers.http import Http, HttpTrouble, json_object, quick_tries, unexpected_answer
from docferry.providers.pdfcraft import wire

# A walk sits out this many short pauses for one page, rather than start again in a later step.
_PAUSES, _SHORT_PAUSE = 5, 5


@dataclass(frozen=True, slots=True)
class Position:
    name: str
    cursor: Any = None
    pages: int = 0
    # An earlier page's digest. It moves up at each power of two, which finds a circle of any length.
    landmark: str | None = None

    def dump(self) -> str:
        return json.dumps(astuple(self))

    @classmethod
    def load(cls, text: str) -> Self:
        return cls(*json.loads(text))


@dataclass(frozen=True, slots=True)
class Page:
    records: Sequence[dict[str, Any]]
    following: Position | None
    # Whether the page came without `transforms`. It is read as empty, but a proxy's `{}` looks the same.
    bare: bool


class Lists:
    def __init__(self, http: Http, headers: Mapping[str, str]) -> None:
        self._http, self._headers = http, headers

    def records(self, name: str, retry: bool = True) -> Iterator[dict[str, Any]]:
        for page in self.pages(name, retry):
            yield from page.records

    def pages(self, name: str, retry: bool = True) -> Iterator[Page]:
        position: Position | None = Position(name)
        pauses = 0
        while position:
            try:
                page = quick_tries(partial(self.page, position)) if retry else self.page(position)
            except Trouble as trouble:
                pause = trouble.retry_after
                if not pause or pause > _SHORT_PAUSE or not position.pages or pauses == _PAUSES:
                    raise
                pauses += 1
                time.sleep(pause)
            else:
                yield page
                position, pauses = page.following, 0

    def page(self, position: Position) -> Page:
        answer = self._request(position)
        if (records := wire.records_of(answer)) is None:
            raise unexpected_answer("a list of tasks")
        bare = answer.get("transforms") is None
        if not (cursor := answer.get("next_cursor")):
            return Page(records, None, bare)
        mark = digest(json.dumps([cursor, *(record["uuid"] for record in records)]), length=16)
        if mark == position.landmark:
            raise LostCursor(unexpected_answer("a list that ends").error, "service")
        pages = position.pages + 1
        landmark = mark if pages.bit_count() == 1 else position.landmark
        return Page(records, Position(position.name, cursor, pages, landmark), bare)

    def _request(self, position: Position) -> dict[str, Any]:
        query = {"limit": 100} | ({"cursor": position.cursor} if position.cursor else {})
        try:
            return json_object(self._http.request("GET", f"/transforms/{position.name}/", self._headers, query=query))
        except HttpTrouble as answer:
            # No job is at fault, so none may fail. Lists always exist, so a 404 is a proxy's or a wrong base URL's.
            scope = "service" if answer.scope == "final" else answer.scope
            trouble = answer.with_scope(scope, "http_404" if answer.status == 404 else None)
            if position.cursor and answer.refused and scope == "service" and not answer.concerns_account:
                raise LostCursor(trouble.error, scope, refused=True) from None
            raise trouble from None
