"""Requests whose answers are kept as they came, and the few parts of an answer that are safe to publish."""

import re
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import httpx

from docferry.model.account import Account
from docferry.providers.http import new_client, retry_after
from docferry.providers.pdfcraft import wire

_TRIES, _REQUEST_SECONDS, _LONGEST_PAUSE = 3, 15, 10
_WORD = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,49}|[0-9]{1,6}")


class Stop(Exception):
    """An assumption failed, and the later checks depend on it."""


@dataclass(frozen=True)
class Answer:
    """`request` says in words what was asked."""

    request: str
    response: httpx.Response
    from_storage: bool

    @property
    def status(self) -> int:
        return self.response.status_code

    @property
    def ok(self) -> bool:
        return self.response.is_success

    @cached_property
    def body(self) -> dict[str, Any] | None:
        with suppress(ValueError, RecursionError):
            if isinstance(value := self.response.json(), dict):
                return value
        return None

    @property
    def records(self) -> list[dict[str, Any]] | None:
        return None if self.body is None else wire.records_of(self.body)

    def get(self, name: str) -> Any:
        return (self.body or {}).get(name)

    @property
    def code(self) -> Any:
        if self.from_storage:
            return next(iter(re.findall(r"<Code>([^<]*)</Code>", self.response.text)), None)
        inner = self.get("error")
        return (inner.get("code") if isinstance(inner, dict) else None) or self.get("code")


class Session:
    def __init__(self, account: Account) -> None:
        self.answers: list[Answer] = []
        self._account = account
        self._api, self._storage = new_client(account, _REQUEST_SECONDS), new_client(account, _REQUEST_SECONDS)

    def api(self, request: str, method: str, path: str, key: str | None = None, **options: Any) -> Answer:
        headers = {"Authorization": f"Bearer {key or self._account.api_key}", "Accept": "application/json"}
        url = f"{self._account.base_url}/transforms{path}"
        return self._send(self._api, request, method, url, headers=headers, **options)

    def storage(self, request: str, method: str, url: str, **options: Any) -> Answer:
        return self._send(self._storage, request, method, url, follow_redirects=method == "GET", **options)

    def to(self, *requests: str) -> list[Answer]:
        return [answer for answer in self.answers if answer.request in requests]

    def word(self, value: object) -> str:
        """A code or a field's name. Anything else could be a key, a link or a file name, and so could a message."""
        text = str(value)
        return text if _WORD.fullmatch(text) and str(self._account.api_key) not in text else "(withheld)"

    def fields(self, body: dict[str, Any], depth: int = 3) -> str:
        """The names in an object, without their values."""
        names = (
            self.word(name) + (f" {self.fields(value, depth - 1)}" if isinstance(value, dict) and depth else "")
            for name, value in list(body.items())[:30]
        )
        return "{" + ", ".join(names) + "}"

    def outcome(self, answer: Answer) -> str:
        return f"{answer.status} {self.word(answer.code)}" if not answer.ok and answer.code else str(answer.status)

    def _send(self, client: httpx.Client, request: str, method: str, url: str, **options: Any) -> Answer:
        """Tries again as a worker would, but only a few times."""
        for tries_left in reversed(range(_TRIES)):
            pause = None
            try:
                response = client.request(method, url, **options)
            except (httpx.HTTPError, httpx.InvalidURL) as error:
                # Its message could hold a link.
                failure = f"no answer ({type(error).__name__})"
            else:
                self.answers.append(answer := Answer(request, response, client is self._storage))
                if answer.status not in (408, 429) and answer.status < 500:
                    return answer
                failure, pause = self.outcome(answer), retry_after(response)
            if not tries_left or (pause or 0) > _LONGEST_PAUSE:
                break
            time.sleep(pause or 0.2)
        raise Stop(f"The request for {request} got {failure}.")
