"""The example applications, each on its own server."""

import io
import re
import sys
import zipfile
from contextlib import suppress
from pathlib import Path

import httpx

from docferry.sandbox.samples import make_pdf
from tests.support.processes import free_port
from tests.support.waiting import PATIENCE, until
from tests.web.calls import WEBHOOK_SECRET, Api, ok

EXAMPLES = Path(__file__).parents[2] / "examples"


def run_example(stack, *command):
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    server = stack.spawn(sys.executable, "-m", *command, "--port", port, APP_URL=url)

    def answers():
        assert server.ready(), server.logs()
        with suppress(httpx.TransportError):
            return httpx.get(url, trust_env=False)

    until(answers)
    return httpx.Client(base_url=url, timeout=PATIENCE, follow_redirects=True, trust_env=False)


def test_the_flask_view_hears_by_webhook_and_the_fastapi_route_by_awaiting(stack):
    stack.env |= {"DOCFERRY_WEBHOOK_SECRET": WEBHOOK_SECRET, "DOCFERRY_ALLOW_PRIVATE_URLS": "1"}
    stack.sandbox.configure(convert=True)
    stack.add_worker()
    scan, junk = {"file": ("scan.pdf", make_pdf("The tide turns"))}, {"file": ("scan.pdf", b"junk")}

    with run_example(stack, "flask", "--app", EXAMPLES / "flask_app.py", "run") as app:
        job = ok(app.post("/documents", files=scan), 202)
        assert "The tide turns" in until(lambda: ok(app.get(f"/documents/{job['id']}"))["markdown"])
        assert app.post("/webhooks/docferry", json={"data": job | {"status": "failed"}}).status_code == 401
        assert ok(app.post("/documents", files=junk), 400) == {"error": "not_a_document"}

    with run_example(stack, "uvicorn", "--app-dir", EXAMPLES, "fastapi_app:app") as app:
        book = zipfile.ZipFile(io.BytesIO(app.post("/documents", files=scan).content))
        assert any(b"The tide turns" in book.read(name) for name in book.namelist())
        assert ok(app.post("/documents", files=junk), 400) == {"error": "not_a_document"}


def test_the_manuals_first_steps_and_its_asyncio_code_work_on_the_embedded_stack(embedded):
    shell, _, code = re.findall(r"```\w+\n(.*?)```", (EXAMPLES.parent / "docs" / "http.md").read_text(), re.DOTALL)
    assert "docferry up --sandbox &\n$ docferry serve --sandbox &" in shell
    embedded.env = {"DOCFERRY_HOME": str(embedded.home), "DOCFERRY_SANDBOX": "1"}
    embedded.start("up", "--sandbox")
    server = embedded.start("serve", "--sandbox", "--port", "0")
    url = until(lambda: re.search(r"http://127\.0\.0\.1:\d+", server.logs()))[0]

    with Api(base_url=url, timeout=2 * PATIENCE, trust_env=False) as api:
        job = api.ended(ok(api.submit(content=make_pdf("The tide turns")), 201))
        assert b"The tide turns" in zipfile.ZipFile(io.BytesIO(api.get(job["result_url"]).content)).read("document.md")

    call = f"import asyncio; assert asyncio.run(convert({str(embedded.document())!r})) == 'succeeded'"
    assert embedded.spawn(sys.executable, "-c", code + call).wait() == 0
    assert [process.terminate() for process in embedded.processes[:2]] == [0, 0]
