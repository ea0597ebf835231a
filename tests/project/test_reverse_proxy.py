"""Under a URL prefix, behind nginx with TLS, each address that a server gives out can be followed."""

import re
from contextlib import ExitStack
from html import unescape

import pytest

from docferry.sandbox.samples import make_pdf
from tests.support.proxy import Proxy
from tests.support.stack import address_of
from tests.support.waiting import PATIENCE
from tests.web.calls import Api, ok, refused

SECRET = "a-token-and-a-password"


@pytest.fixture
def behind_proxy(stack, certificates):
    """Starts `docferry COMMAND --url-prefix PREFIX` and nginx. Gives a client for the root of nginx's site."""
    stack.env |= {"DOCFERRY_API_TOKEN": SECRET, "DOCFERRY_FLOWER_PASSWORD": SECRET}

    def start(command, prefix, strip=False):
        process = stack.start(command, "--port", "0", "--url-prefix", prefix)
        proxy = Proxy(stack, certificates, address_of(process) + "/" * strip)
        site = Api(base_url=proxy.url, verify=proxy.trust, timeout=2 * PATIENCE, trust_env=False)
        return cleanup.enter_context(site)

    with ExitStack() as cleanup:
        yield start


@pytest.mark.parametrize("strip", [False, True], ids=["prefix passed on", "prefix taken off"])
def test_the_job_api(stack, behind_proxy, strip):
    stack.add_worker()
    site = behind_proxy("serve", "docferry/", strip)
    description = ok(site.get("/docferry/openapi.json"))
    (server,) = description["servers"]
    jobs, batches = (server["url"] + path for path in description["paths"] if path in ("/v1/jobs", "/v1/batches"))
    assert ok(site.get(server["url"] + "/healthz")) == {"status": "ok"}
    refused(site.get(jobs), 401, "unauthorized")
    site.headers["Authorization"] = f"Bearer {SECRET}"

    def submit(path, content, to="markdown"):
        return site.post(path, files={"file": ("book.pdf", content)}, data={"to": to})

    # Larger than nginx's default limit, and than the API's own on what isn't an upload.
    location = submit(jobs, make_pdf("large", padding=2 * 2**20)).headers["Location"]
    job = ok(site.get(location, params={"wait": PATIENCE}))
    assert site.get(job["result_url"]).content.startswith(b"PK")
    batch = ok(site.get(submit(batches, make_pdf("batch")).headers["Location"], params={"wait": PATIENCE}))
    assert site.get(batch["rows"][0]["result_url"]).content.startswith(b"PK")
    refused(submit(jobs, make_pdf("twice"), to=["epub", "markdown"]), 422, "invalid_request", "to")

    stack.client.pause()
    location = submit(jobs, make_pdf("cancelled")).headers["Location"]
    ok(site.post(f"{location}/cancel"))
    message = refused(site.post(f"{location}/retry"), 402, "payment_required", "pay")
    assert ok(site.post(re.search(r"POST (\S+true)", message)[1]))["status"] == "queued"
    (account,) = ok(site.get("/docferry/v1/status"))["items"]
    assert site.post(re.search(r"POST (\S+/resume)", str(account["causes"]))[1]).status_code == 204
    assert ok(site.get(location, params={"wait": PATIENCE}))["status"] == "succeeded"


@pytest.mark.parametrize(
    ("prefix", "complaint"),
    [("/docferry", "Set DOCFERRY_API_TOKEN"), ("https://example.org/a", "must be a path"), ("/a/..", "must be a path")],
)
def test_a_prefix_must_be_a_path_and_needs_a_token(stack, prefix, complaint):
    result = stack.run("serve", "--port", "0", "--url-prefix", prefix)
    assert (result.returncode, complaint in result.stderr) == (2, True), result.stderr


def test_flower(stack, behind_proxy):
    job = stack.submit()
    site = behind_proxy("flower", "/flower")
    assert site.get("/flower/conversions").status_code == 401
    site.auth = ("me", SECRET)

    # nginx answers 404 for an address that lacks the prefix.
    for page in ("/flower/", "/flower/tasks", "/flower/conversions", f"/flower/conversions/job/{job.id}"):
        html = site.get(page, follow_redirects=True).raise_for_status().text
        links = set(re.findall(r'(?:href|src)="(/[^"]*)"', html))
        assert links
        assert [link for link in links if site.get(unescape(link), follow_redirects=True).status_code != 200] == []

    answer = site.post(f"/flower/conversions/job/{job.id}/cancel", headers={"Origin": str(site.base_url).rstrip("/")})
    assert site.get(answer.headers["Location"]).status_code == 200
    assert job.reload().status == "cancelled"
