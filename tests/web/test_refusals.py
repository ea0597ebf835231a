"""Who is let in, what is refused, and the one shape of every refusal. No worker runs here."""

import json
import socket
import sys

import psutil

from docferry.sandbox.samples import make_pdf
from tests.support.processes import Process
from tests.web.calls import ok, refused

TOKEN = "token-canary-5be1"
FORM = {"Content-Type": "multipart/form-data; boundary=edge"}
FILE_PART = b'--edge\r\nContent-Disposition: form-data; name="file"; filename="big.pdf"\r\n\r\n'


def answer_to_unfinished(api, header, start=b""):
    """The status line that an upload gets while the rest of it is still to be sent."""
    head = f"POST /v1/jobs HTTP/1.1\r\nHost: localhost\r\nContent-Type: {FORM['Content-Type']}\r\n{header}\r\n\r\n"
    with socket.create_connection((api.base_url.host, api.base_url.port), timeout=60) as connection:
        connection.sendall(head.encode() + start)
        return connection.recv(12).decode()


def test_bad_requests_and_outages_get_the_one_shape(stack, serve):
    api = serve(DOCFERRY_MAX_UPLOAD_MB=1)
    refused(api.get("/v1/nothing"), 404, "not_found")
    refused(api.get("/docs"), 404, "not_found")
    refused(api.get("/v1/jobs/0123"), 404, "not_found")
    refused(api.delete("/v1/jobs"), 405, "method_not_allowed")
    refused(api.get("/v1/jobs?limit=0"), 422, "invalid_request", "limit")
    refused(api.put("/v1/budgets/team", json={"pages": "many"}), 422, "invalid_request", "pages")
    refused(api.post("/v1/jobs", content=b"no form", headers=FORM), 400, "invalid_request")
    refused(api.submit(content=b"<html>Gone</html>"), 422, "not_a_document", "file")
    refused(api.submit(to="docx"), 422, "invalid_request", "to")
    refused(api.submit(to=["epub", "markdown"]), 422, "invalid_request", "to")
    refused(api.submit(budgit="team"), 422, "invalid_request", "budgit")
    refused(api.submit(headers={"Start-Timeout": "-1"}), 422, "invalid_request", "Start-Timeout")
    upload = {"files": {"file": make_pdf("x")}, "data": {"to": "epub"}}
    for path in ("/v1/jobs", "/v1/batches", "/v1/plans"):
        assert "none in the URL" in refused(api.post(f"{path}?budget=team", **upload), 422, "invalid_request", "budget")

    # No field names a path on the server.
    refused(api.submit(out=str(stack.out)), 422, "invalid_request", "out")
    refused(api.post("/v1/jobs", data={"file": str(stack.document()), "to": "epub"}), 422, "invalid_request", "file")

    assert "1 MiB" in refused(api.submit(content=make_pdf("big", padding=2**20)), 413, "request_too_large")
    assert answer_to_unfinished(api, f"Content-Length: {2**30}") == "HTTP/1.1 413"
    chunk = b"%x\r\n" % 2**30 + FILE_PART + bytes(2**20)
    assert answer_to_unfinished(api, "Transfer-Encoding: chunked", chunk) == "HTTP/1.1 413"

    refused(api.submit(headers={"Host": "rebound.example"}), 403, "forbidden")
    refused(api.get("/v1/jobs", headers={"Host": "127.0.0.1.rebound.example"}), 403, "forbidden")
    for header in ({"Origin": "https://site.example"}, {"Origin": "null"}, {"Sec-Fetch-Site": "cross-site"}):
        refused(api.submit(headers=header), 403, "forbidden")
    assert ok(api.get("/v1/jobs", headers={"Host": "localhost:8000"}))["items"] == []

    store = stack.home / "store"
    assert not store.exists()
    store.parent.mkdir(exist_ok=True)
    store.write_text("a file in the folder's place")
    refused(api.submit(), 503, "storage_unavailable")
    store.unlink()

    stack.redis.kill()
    for answer in (api.submit(), api.get("/v1/jobs"), api.get("/healthz")):
        refused(answer, 503, "ledger_unavailable")
        assert answer.json()["error"]["retryable"]
    assert not store.exists()
    stack.redis.start()
    job = ok(api.submit(), 201)

    # A server that is told to stop still answers those who wait.
    with socket.create_connection((api.base_url.host, api.base_url.port), timeout=30) as waiting:
        waiting.sendall(f"GET /v1/jobs/{job['id']}?wait=60 HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        api.job(job, wait=0.1)
        assert api.process.terminate() == 0
        assert waiting.recv(12) == b"HTTP/1.1 200"
    assert "Traceback" not in api.process.logs()


def test_a_token_guards_everything_but_health_and_is_needed_beyond_loopback(stack, serve):
    refusal = stack.run("serve", "--host", "0.0.0.0", "--port", "0")
    assert (refusal.returncode, "DOCFERRY_API_TOKEN" in refusal.stderr) == (2, True)

    api = serve(DOCFERRY_API_TOKEN=TOKEN, DOCFERRY_INBOUND_SECRET=TOKEN[::-1])
    assert api.post(f"/hooks/refabric/{TOKEN[::-1]}", json={}).is_success
    refused(api.post(f"/hooks/refabric/{TOKEN[::-1]}", content=bytes(2**20 + 1)), 413, "request_too_large")
    assert ok(api.get("/healthz")) == {"status": "ok"}
    paths = ok(api.get("/openapi.json"))["paths"]
    del paths["/healthz"]
    for path, methods in paths.items():
        for method in methods:
            refused(api.request(method, path.replace("{", "").replace("}", "")), 401, "unauthorized")
    for wrong in (f"Bearer {TOKEN}x".encode(), b"Bearer \xe9", f"Basic {TOKEN}".encode()):
        refused(api.submit(headers={"Authorization": wrong}), 401, "unauthorized")
    assert answer_to_unfinished(api, "Content-Length: 1000000") == "HTTP/1.1 401"

    api.headers["Authorization"] = f"Bearer {TOKEN}"
    ok(api.submit(headers={"Host": "docferry.example"}), 201)
    assert TOKEN not in api.process.logs()


def test_while_a_token_is_replaced_a_caller_may_have_either(serve):
    api = serve(DOCFERRY_API_TOKEN="the-new-token", DOCFERRY_OLD_API_TOKEN=TOKEN)

    def status_for(token):
        return api.get("/v1/jobs", headers={"Authorization": f"Bearer {token}"}).status_code

    assert [status_for(token) for token in ("the-new-token", TOKEN, "a-third-token", "None")] == [200, 200, 401, 401]


def test_a_large_upload_is_not_held_in_memory(stack, serve):
    api = serve()
    server, large = psutil.Process(api.process.pid), stack.document(padding=96 * 2**20)
    ok(api.submit(), 201)
    sizes = [server.memory_info().rss]

    def form():
        yield b'--edge\r\nContent-Disposition: form-data; name="to"\r\n\r\nepub\r\n' + FILE_PART
        with large.open("rb") as file:
            while chunk := file.read(2**20):
                yield chunk
                sizes.append(server.memory_info().rss)
        yield b"\r\n--edge--\r\n"

    ok(api.post("/v1/jobs", content=form(), headers=FORM), 201)
    assert max(sizes) - sizes[0] < 32 * 2**20


def test_schemathesis_finds_no_server_error_and_no_answer_outside_the_openapi_file(stack, serve):
    """With no worker, nothing ever calls the webhook addresses that it makes up."""
    api = serve(DOCFERRY_ALLOW_PRIVATE_URLS=None)
    job = ok(api.submit(), 201)
    batch = ok(api.submit_many([("a.pdf", make_pdf("a")), ("b.pdf", b"")]), 201)
    # Real ids take it past the 404s. A wait for these jobs would only run out.
    known = {"path.job_id": job["id"], "path.batch_id": batch["id"], "query.wait": 0}
    settings = "".join(f'"{name}" = {value!r}\n' for name, value in known.items())
    (stack.folder / "schemathesis.toml").write_text(f"[parameters]\n{settings}")

    # The server would try to download from the hosts that it makes up.
    described = ok(api.get("/openapi.json"))
    for form in ("JobForm", "BatchForm"):
        del described["components"]["schemas"][form]["properties"]["url"]
    (stack.folder / "openapi.json").write_text(json.dumps(described))

    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    checks += ",response_headers_conformance"
    options = ["--checks", checks, "--phases", "fuzzing", "--max-examples", 10, "--seed", 4, "--no-shrink"]
    command = [sys.executable, "-m", "schemathesis.cli", "run", "openapi.json", "--url", api.base_url, *options]
    run = Process([*command, "--suppress-health-check", "all"], stack.folder / "fuzz.log", cwd=stack.folder)
    stack.processes.append(run)

    assert run.wait(170) == 0
    assert " passed" in run.logs()
    assert "Traceback" not in api.process.logs()
