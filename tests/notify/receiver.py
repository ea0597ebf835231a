"""A webhook receiver on loopback, and a way to run the ledger's errands without a worker."""

import base64
import threading
from contextlib import suppress
from dataclasses import dataclass, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from pydantic import SecretStr
from standardwebhooks.webhooks import Webhook

from docferry.notify.signing import Signer
from docferry.notify.webhooks import Webhooks
from tests.support.waiting import until

SECRET = "whsec_" + base64.b64encode(b"a key that only these tests use").decode()


@dataclass
class Request:
    path: str
    headers: dict
    body: bytes

    @property
    def event(self):
        return Webhook(SECRET).verify(self.body, self.headers)


class Receiver(ThreadingHTTPServer):
    """Gives `answers` in turn, then 204. An answer is a status, a status with headers, or a function of the handler."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http://127.0.0.1:{self.server_port}/hook"
        self.answers, self.requests, self.connections = [], [], 0
        self.released = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def verify_request(self, request, address):
        self.connections += 1
        return True

    def hang(self, handler):
        self.released.wait()

    def close(self):
        self.released.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        answer = self.server.answers.pop(0) if self.server.answers else 204
        self.server.requests.append(Request(self.path, {k.lower(): v for k, v in self.headers.items()}, body))
        with suppress(OSError):
            if callable(answer):
                return answer(self)
            status, headers = answer if isinstance(answer, tuple) else (answer, {})
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
        return None

    def log_message(self, *arguments):
        pass


def attempt_now(stack, allow_private=True, **options):
    """One attempt at the next webhook, as a worker makes it, except that the next is due at once."""
    ledger = stack.client.ledger
    (item,) = until(lambda: ledger.outbox.take({"webhook": 1}, [])[0])
    attempt = Webhooks(ledger, Signer(SecretStr(SECRET)), allow_private, **options).send(item)
    ledger.outbox.done(item, replace(attempt, retry_in=0))
    return attempt


def ended_job(stack, webhook, name="book.pdf"):
    job = stack.submit(name, webhook=webhook)
    assert job.cancel()
    return job
