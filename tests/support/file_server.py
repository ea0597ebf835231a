"""A web server on loopback that answers as it is told."""

import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class FileServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answers, self.requests, self.closing = {}, [], threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def offer(self, path, body=b"", status=200, host="127.0.0.1", hang=False, **headers):
        """Returns the URL. Without a `Content_Length`, the body ends when the connection does."""
        self.answers[path] = status, headers, body, hang
        return f"http://{host}:{self.server_port}{path}"

    def __exit__(self, *exception):
        self.closing.set()
        self.shutdown()
        super().__exit__(*exception)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self)
        status, headers, body, hang = self.server.answers[self.path]
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        with suppress(ConnectionError):
            self.wfile.write(body)
        if hang:
            self.server.closing.wait()


@pytest.fixture
def files():
    with FileServer() as server:
        yield server
