"""How much a request may hold. Starlette's own limit answers in plain text, not in the shape of every other error."""

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_FILES = 200
MAX_FIELDS = 100
MAX_FIELD_BYTES = 64 * 1024

_UPLOAD_PATHS = ("/v1/jobs", "/v1/batches", "/v1/plans")
# Any other body is read into memory.
_OTHER_BODY_MB = 1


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
