"""A caller of the HTTP API, and a receiver of its webhooks."""

import base64
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
from standardwebhooks import Webhook

from docferry.sandbox.samples import make_pdf
from docferry.web.problems import CODES
from tests.support.waiting import until

WEBHOOK_SECRET = "whsec_" + base64.b64encode(b"thirty-two bytes for these tests").decode()


class Api(httpx.Client):
    """Checks that no answer holds any of `private`: where the server keeps things."""

    private = ()

    def send(self, request, **options):
        response = super().send(request, **options)
        for text in self.private:
            assert text.encode() not in response.content + repr(response.headers).encode(), response.text
        return response

    def submit(self, name="book.pdf", content=None, headers=None, **form):
        files = {"file": (name, make_pdf(ascii(name)) if content is None else content)}
        return self.post("/v1/jobs", files=files, data={"to": "markdown"} | form, headers=headers)

    def submit_many(self, files, path="/v1/batches", headers=None, **form):
        return self.post(
            path, files=[("file", file) for file in files], data={"to": "markdown"} | form, headers=headers
        )

    def job(self, job, **query):
        return ok(self.get(f"/v1/jobs/{job['id']}", params=query))

    def ended(self, job):
        return self.job(job, wait=60)

    def reaches(self, job, status):
        until(lambda: self.job(job)["status"] == status)


def ok(response, status=200):
    assert response.status_code == status, response.text
    return response.json()


def refused(response, status, code, field=None):
    """Checks the one shape, and returns the message."""
    (error,) = ok(response, status).values()
    assert error.keys() - {"field"} == {"code", "message", "retryable"}
    assert (error["code"], error.get("field")) == (code, field), error
    # A result that can't be had has its job's own code.
    assert code in CODES[status].split() or (status == 409 and "/result" in response.url.path)
    return response.json()["error"]["message"]


class Receiver(ThreadingHTTPServer):
    """`events` has the id and the body of each webhook whose signature was right."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.events = f"http://127.0.0.1:{self.server_port}/hook", []
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        super().__exit__(*exception)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.events.append((self.headers["webhook-id"], Webhook(WEBHOOK_SECRET).verify(body, self.headers)))
        self.send_response(204)
        self.end_headers()
