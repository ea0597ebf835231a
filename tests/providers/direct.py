"""For calling a provider without a worker."""

import json
import os
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from docferry import providers
from docferry.conversion import Conversion, Trouble
from docferry.model.account import Account
from docferry.model.job import JobRecord, Status
from docferry.model.parameters import Parameters


def connect(base_url, key, provider="pdfcraft", stall_seconds=30):
    return providers.connect(Account("test", base_url, 3, provider, base_url, key, "X-Sandbox-Key"), stall_seconds)


def job_record(**fields):
    names = dict.fromkeys(("id", "account", "source", "sha256", "conversion", "out", "target", "marker"), "unused")
    numbers = dict.fromkeys(("seq", "created", "size", "pages", "priority"), 0)
    rest = {"status": Status.READY, "name": "book.pdf", "format": "pdf", "parameters": Parameters("markdown")}
    return JobRecord(**names | numbers | rest | fields)


def new_conversion():
    return Conversion(os.urandom(12).hex(), 1)


def trouble_of(method, *arguments):
    with pytest.raises(Trouble) as raised:
        method(*arguments)
    return raised.value


@contextmanager
def serving(answer):
    """A server on loopback. `answer(request)` gives a status, a body (bytes or JSON) and perhaps headers."""

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, body, *headers = answer(self)
            body = body if isinstance(body, bytes) else json.dumps(body).encode()
            self.send_response_only(status)
            for name, value in {"Content-Length": len(body), **dict(*headers)}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_POST = do_PUT = respond  # noqa: N815

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
