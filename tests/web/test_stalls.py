"""A request that stops coming is closed, and a slow one that keeps coming is not."""

import json
import select
import socket
import time

import httpx

from docferry.sandbox.samples import make_pdf
from tests.support.waiting import PATIENCE

UPLOAD = (
    b"POST /v1/jobs HTTP/1.1\r\nHost: localhost\r\nContent-Type: multipart/form-data; boundary=edge\r\n"
    b"Content-Length: 1000000\r\n\r\n"
    b'--edge\r\nContent-Disposition: form-data; name="file"; filename="big.pdf"\r\n\r\n'
)


def connect(api, start):
    connection = socket.create_connection((api.base_url.host, api.base_url.port), timeout=PATIENCE)
    connection.sendall(start)
    return connection


def until_closed(connection):
    with connection, connection.makefile("rb") as answer:
        return answer.read()


def test_a_request_that_stalls_at_any_point_is_closed(stack, serve):
    api = serve(DOCFERRY_STALL_SECONDS=1)
    silent, half_a_head, half_a_body = (connect(api, start) for start in (b"", UPLOAD[:30], UPLOAD + bytes(100_000)))
    with connect(api, UPLOAD) as dripping:
        for _ in range(500):
            if select.select([dripping], [], [], 0.1)[0]:
                break
            dripping.sendall(b"a")
        assert select.select([dripping], [], [], 0)[0]
    refused = connect(api, UPLOAD.replace(b"/v1/jobs", b"/v1/none"))
    assert refused.recv(12) == b"HTTP/1.1 404"
    refused.sendall(b"more")

    assert (until_closed(silent), until_closed(half_a_head)) == (b"", b"")
    assert b"not_found" in until_closed(refused)
    head, _, body = until_closed(half_a_body).partition(b"\r\n\r\n")
    error = json.loads(body)["error"]
    assert (head[:12], error["code"], error["retryable"]) == (b"HTTP/1.1 408", "request_timeout", True)
    assert "1 s" in error["message"]
    assert stack.client.jobs() == []


def test_an_upload_may_take_longer_than_the_limit_while_it_moves(serve):
    api = serve(DOCFERRY_STALL_SECONDS=2)
    form = httpx.Request("POST", api.base_url, data={"to": "epub"}, files={"file": make_pdf("slow", padding=30_000)})
    body = form.read()

    def slowly():
        for start in range(0, len(body), 2000):
            time.sleep(0.2)
            yield body[start : start + 2000]

    assert api.post("/v1/jobs", content=slowly(), headers={"Content-Type": form.headers["Content-Type"]}).is_success
