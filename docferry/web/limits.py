"""How much a request may hold, and how slowly it may come. Starlette's own limit answers in plain text."""

import asyncio
import time

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_FILES = 200
MAX_FIELDS = 100
MAX_FIELD_BYTES = 64 * 1024

_UPLOAD_PATHS = ("/v1/jobs", "/v1/batches", "/v1/plans")
# Any other body is read into memory.
_OTHER_BODY_MB = 1
# Less than this is no progress, or a byte now and then would hold a request open.
_PROGRESS_BYTES = 1024


class BodyLimit:
    def __init__(self, app: ASGIApp, upload_mb: int) -> None:
        self._app = app
        self._upload_mb = upload_mb

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        megabytes = self._upload_mb if scope["path"] in _UPLOAD_PATHS else _OTHER_BODY_MB
        received = 0

        def check(size: int) -> None:
            if size > megabytes * 2**20:
                raise HTTPException(413, f"The request is over the limit of {megabytes} MiB.")

        async def receive_within_limit() -> Message:
            nonlocal received
            check(int(Headers(scope=scope).get("content-length", 0)))
            message = await receive()
            received += len(message.get("body", b""))
            check(received)
            return message

        return await self._app(scope, receive_within_limit, send)


class StallLimit:
    """Only the time spent waiting for the body counts, so a busy server never blames its caller."""

    def __init__(self, app: ASGIApp, seconds: float) -> None:
        self._app = app
        self._seconds = seconds

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        more_body, waited, received = scope["type"] == "http", 0.0, 0

        async def receive_in_time() -> Message:
            nonlocal more_body, waited, received
            if not more_body:
                return await receive()
            start = time.monotonic()
            try:
                async with asyncio.timeout(self._seconds - waited):
                    message = await receive()
            except TimeoutError:
                complaint = f"The request stalled: less than 1 KiB of it came in {self._seconds:g} s."
                raise HTTPException(408, complaint, {"Connection": "close"}) from None
            more_body = message.get("more_body", False)
            waited, received = waited + time.monotonic() - start, received + len(message.get("body", b""))
            if received >= _PROGRESS_BYTES:
                waited, received = 0, 0
            return message

        return await self._app(scope, receive_in_time, send)
