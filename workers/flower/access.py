"""Who may ask. One check stands before every route, since Flower leaves some of its own open."""

import hmac
from base64 import b64decode

from tornado import httputil, web

from docferry.errors import DocferryError
from docferry.local.listening import is_loopback

_POLICY = (
    "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; "
    "base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)


def refusal(request: httputil.HTTPServerRequest, password: str | None) -> DocferryError | None:
    if _is_cross_site(request):
        return DocferryError("Other sites can't send requests to Flower.", code="forbidden")
    if password:
        if not hmac.compare_digest(_given_password(request), password.encode()):
            return DocferryError("Sign in with any name and DOCFERRY_FLOWER_PASSWORD.", code="unauthorized")
    elif not is_loopback(request.host_name.strip("[]")):
        # A page whose own name was pointed at this machine (DNS rebinding) still sends that name.
        return DocferryError("Open Flower as localhost, or give it a DOCFERRY_FLOWER_PASSWORD.", code="forbidden")
    return None


def _is_cross_site(request: httputil.HTTPServerRequest) -> bool:
    headers = request.headers
    if site := headers.get("Sec-Fetch-Site"):
        follows_a_link = request.method == "GET" and headers.get("Sec-Fetch-Dest") == "document"
        return site not in ("same-origin", "none") and not follows_a_link
    # Over plain HTTP beyond loopback, browsers send only this.
    origin = headers.get("Origin")
    return origin is not None and origin.partition("://")[2] != request.host


def _given_password(request: httputil.HTTPServerRequest) -> bytes:
    scheme, _, encoded = request.headers.get("Authorization", "").partition(" ")
    try:
        return b64decode(encoded).partition(b":")[2] if scheme.lower() == "basic" else b""
    except ValueError:
        return b""


class RefusalHandler(web.RequestHandler):
    def initialize(self, error: DocferryError) -> None:
        self._error = error

    def prepare(self) -> None:
        self.set_status(403)
        if self._error.code == "unauthorized":
            self.set_status(401)
            self.set_header("WWW-Authenticate", 'Basic realm="docferry"')
        if "text/html" in self.request.headers.get("Accept", ""):
            self.render("refusal.html", error=self._error)
        else:
            self.finish({"error": self._error.to_dict()})


class SafeHeaders(web.OutputTransform):
    """No page loads anything from another site, and no other site can read or frame one."""

    def transform_first_chunk(
        self, status_code: int, headers: httputil.HTTPHeaders, chunk: bytes, finishing: bool
    ) -> tuple[int, httputil.HTTPHeaders, bytes]:
        for name in [name for name in headers if name.startswith("Access-Control-")]:
            del headers[name]
        headers["Content-Security-Policy"] = _POLICY
        headers["Referrer-Policy"] = "same-origin"
        headers.setdefault("Cache-Control", "private, no-cache")
        return status_code, headers, chunk
