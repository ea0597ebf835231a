"""Sources by URL. Every address leads to the test's own server."""

import asyncio
import hashlib
import socket

import pytest
from fastapi.testclient import TestClient

from docferry import DocferryError, InvalidRequest, Url
from docferry.client.submit import download
from docferry.notify import post
from docferry.sandbox.samples import make_pdf
from docferry.web.app import create_app
from tests.support.file_server import files  # noqa: F401
from tests.support.stack import delivered
from tests.support.traces import names_and_logs, records
from tests.web.calls import ok, refused

SIGNED = "?X-Amz-Signature=canary-9d41&X-Amz-Security-Token=" + "t" * 2500
PDF = make_pdf("by URL")


def test_a_presigned_url_becomes_an_upload_and_its_query_goes_nowhere(live, files):  # noqa: F811
    files.offer(f"/blob{SIGNED}", PDF)
    url = files.offer(f"/scans/caf%C3%A9.pdf{SIGNED}", status=302, Location=f"/blob{SIGNED}")
    missing = files.offer(f"/missing.pdf{SIGNED}", status=404)

    job = delivered(live.client.submit(url, to="markdown"))
    batch = live.client.submit_many([url, missing], to=["markdown", "epub"]).wait(60)

    assert job.source == "café.pdf"
    assert hashlib.sha256(PDF).hexdigest() in job.read_text()
    assert live.client.submit(PDF, name="café.pdf", to="markdown").id == job.id == batch.jobs[0].id
    assert [(row.source, row.outcome, row.error and row.error.code) for row in batch.rows()] == [
        ("café.pdf", "already_there", None),
        ("café.pdf", "delivered", None),
        *[("missing.pdf", "refused", "source_missing")] * 2,
    ]
    assert len(files.requests) == 2 + 2 + 1
    assert "missing.pdf" in records(live)
    assert "canary-9d41" not in records(live) + names_and_logs(live)


def test_a_url_can_be_submitted_while_an_event_loop_runs(stack, files):  # noqa: F811
    async def view():
        return stack.client.submit(files.offer("/", PDF), name="given.pdf", to="epub")

    assert asyncio.run(view()).source == "given.pdf"


def test_a_failed_download_says_why_and_leaves_nothing(stack, files, monkeypatch):  # noqa: F811
    client = stack.new_client(DOCFERRY_MAX_UPLOAD_MB=1)
    cases = [
        ({"status": 403}, "source_unreadable", False, "answered 403"),
        ({"status": 503}, "source_unreadable", True, "answered 503"),
        ({"body": PDF, "Content_Length": len(PDF) + 1}, "source_unreadable", True, "RemoteProtocolError"),
        ({"Content_Length": 2**20 + 1, "hang": True}, "source_too_large", False, "1 MiB"),
        ({"body": bytes(2**20 + 1), "hang": True}, "source_too_large", False, "1 MiB"),
        ({"status": 307, "Location": f"/a.pdf{SIGNED}"}, "source_unreadable", False, "more than 5"),
        ({"status": 302, "Location": stack.document().as_uri()}, "invalid_request", False, "http or https"),
        ({"status": 302, "Location": "http://[/"}, "invalid_request", False, "isn't valid"),
        ({"body": b"<html>Sign in</html>"}, "not_a_document", False, "HTML page"),
        ({"body": PDF[:9], "hang": True}, "source_unreadable", True, "Nothing came"),
    ]
    for answer, code, retryable, cause in cases:
        monkeypatch.setattr(download, "STALL_SECONDS", 0.2 if cause == "Nothing came" else 30)
        with pytest.raises(DocferryError, match=cause) as raised:
            client.submit(files.offer(f"/a.pdf{SIGNED}", **answer), to="epub")
        assert (raised.value.code, raised.value.retryable) == (code, retryable)
        assert "canary" not in repr(raised.value.to_stored())
    with pytest.raises(InvalidRequest, match="http or https"):
        client.submit(Url(str(stack.document())), to="epub")

    assert client.jobs() == []
    assert not (stack.home / "store").exists()


def test_over_http_each_redirect_is_guarded_and_the_checked_address_is_used(stack, files, monkeypatch):  # noqa: F811
    """Both names lead to the one server. Only the look-up of `public.test` counts as giving a public address."""
    looked_up, real = [], socket.getaddrinfo

    def resolve(host, *arguments, **options):
        if str(host).endswith(".test"):
            looked_up.append(host)
        return real("127.0.0.1", *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    monkeypatch.setattr(post, "is_public", lambda address: looked_up[-1] == "public.test")
    api = TestClient(create_app(stack.client), base_url="http://localhost")

    def submit(url, path="/v1/jobs"):
        return api.post(path, files={"url": (None, url), "to": (None, "epub")})

    job = ok(submit(files.offer("/open.pdf", PDF, host="public.test")), 201)
    assert (job["name"], looked_up) == ("open.pdf", ["public.test"])
    assert files.requests[0].headers["Host"] == f"public.test:{files.server_port}"

    for host in ("127.0.0.1", "localhost", "inner.test"):
        inner = files.offer("/inner.pdf", PDF, host=host)
        for url in (inner, files.offer("/hop.pdf", status=302, host="public.test", Location=inner)):
            assert "private or loopback" in refused(submit(url), 422, "invalid_request", "url")
            (row,) = ok(submit(url, "/v1/batches"), 201)["rows"]
            assert (row["outcome"], row["error"]["field"]) == ("refused", "url")
            assert ok(submit(url, "/v1/plans"))["rows"][0]["action"] == "refuse"
    assert {request.path for request in files.requests} == {"/open.pdf", "/hop.pdf"}

    # A URL never stands for one of the server's files.
    path = str(stack.document())
    refused(submit(path), 422, "invalid_request", "url")
    assert ok(submit(path, "/v1/batches"), 201)["rows"][0]["outcome"] == "refused"
    refused(
        api.post("/v1/jobs", files={"file": PDF}, data={"url": inner, "to": "epub"}), 422, "invalid_request", "file"
    )
    for route in ("/v1/jobs", "/v1/batches"):
        refused(api.post(route, files={"to": (None, "epub")}), 422, "invalid_request", "file")
