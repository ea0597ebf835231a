"""Serves the API under a path, such as /docferry, for a reverse proxy that shares its host with other applications."""

from contextvars import ContextVar

from starlette.types import ASGIApp, Receive, Scope, Send

_prefix = ContextVar("url_prefix", default="")


def public_path(path: str) -> str:
    """One of the API's paths, as the caller of the current request must write it."""
    return _prefix.get() + path


class UrlPrefix:
    """Takes the prefix off a request's path, unless the proxy already has."""

    def __init__(self, app: ASGIApp, prefix: str) -> None:
        self._app = app
        self._prefix = prefix

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and scope["path"].startswith(f"{self._prefix}/"):
            scope = {**scope, "path": scope["path"].removeprefix(self._prefix)}
        token = _prefix.set(self._prefix)
        try:
            await self._app(scope, receive, send)
        finally:
            _prefix.reset(token)
