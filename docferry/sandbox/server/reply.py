"""Answers as values, so that the gateway can delay, spoil or withhold them."""

import asyncio
import json
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from pathlib import Path

_CHUNK = 1 << 19


@dataclass(frozen=True)
class FilePart:
    path: Path
    start: int
    stop: int

    def __len__(self) -> int:
        return self.stop - self.start


@dataclass
class Reply:
    status: int
    body: bytes | FilePart = b""
    headers: dict[str, str] = field(default_factory=dict)

    async def chunks(self) -> AsyncIterator[bytes]:
        if isinstance(self.body, bytes):
            yield self.body
            return
        with self.body.path.open("rb") as file:
            file.seek(self.body.start)
            for position in range(self.body.start, self.body.stop, _CHUNK):
                yield file.read(min(_CHUNK, self.body.stop - position))
                await asyncio.sleep(0)  # a fast reader must not keep other requests waiting


@dataclass(eq=False)
class RequestError(Exception):
    """A request is turned down. Each service words this in its own way."""

    status: int
    code: str
    message: str
    retryable: bool | None = None
    field: str | None = None


def json_reply(content: object, status: int = 200) -> Reply:
    return Reply(status, json.dumps(content).encode(), {"content-type": "application/json"})


def html_reply(heading: str, status: int) -> Reply:
    page = f"<html><head><title>{heading}</title></head><body><h1>{heading}</h1><hr>sandbox proxy</body></html>"
    return Reply(status, page.encode(), {"content-type": "text/html"})
