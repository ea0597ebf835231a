"""Signed links to storage, each good for one method and a limited time."""

import hmac
import secrets
import time
from urllib.parse import urlencode

from starlette.requests import Request

from docferry.sandbox.server.reply import RequestError
from docferry.sandbox.server.state import State


class Links:
    def __init__(self, state: State) -> None:
        self._state = state
        if not state.counters["link_secret"]:
            self.expire_links()

    def make(self, request: Request, method: str, uuid: str, name: str, filename: str | None = None) -> str:
        """The link names the host that the caller used, so that it also works from another container."""
        path = f"/storage/{uuid}/{name}"
        query = {"expires": f"{time.time() + self._state.options.link_lifetime:.3f}"}
        if filename:
            query["filename"] = filename
        query["signature"] = self._sign(method, path, query)
        return f"{str(request.base_url).rstrip('/')}{path}?{urlencode(query)}"

    def for_reading(self, request: Request, uuid: str, name: str, filename: str | None = None) -> dict[str, str]:
        return {
            "get_url": self.make(request, "GET", uuid, name, filename),
            "head_url": self.make(request, "HEAD", uuid, name, filename),
        }

    def check(self, request: Request) -> None:
        query = dict(request.query_params)
        signature = query.pop("signature", "")
        if not hmac.compare_digest(signature.encode(), self._sign(request.method, request.url.path, query).encode()):
            raise RequestError(
                403, "SignatureDoesNotMatch", "The link was altered or voided, or is for another method."
            )
        if float(query["expires"]) <= time.time():
            raise RequestError(403, "AccessDenied", "The link has expired.")

    def expire_links(self) -> None:
        self._state.counters["link_secret"] = secrets.randbits(62)

    def _sign(self, method: str, path: str, query: dict[str, str]) -> str:
        secret = b"%d" % self._state.counters["link_secret"]
        return hmac.new(secret, f"{method} {path}?{urlencode(sorted(query.items()))}".encode(), "sha256").hexdigest()
