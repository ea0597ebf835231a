"""Jobs and batches through `docferry serve` and real workers."""

import hashlib
import io
import shutil
import threading
import zipfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

from docferry.sandbox.samples import make_pdf
from tests.support.s3 import bucket  # noqa: F401
from tests.support.stack import delivered
from tests.support.waiting import until
from tests.web.calls import ok, refused


def stored(stack, part):
    return [path for path in (stack.home / "store" / part).glob("*") if not path.name.startswith(".")]


def is_result_of(response, content):
    text = zipfile.ZipFile(io.BytesIO(response.content)).read("document.md").decode()
    return hashlib.sha256(content).hexdigest() in text


def test_fifty_identical_submits_at_once_are_one_job_one_hold_and_one_charge(stack, serve):
    api = serve()
    ok(api.put("/v1/budgets/team", json={"pages": 10}))
    together = threading.Barrier(50)

    def at_once(**request):
        def submit(_):
            together.wait()
            return api.submit(budget="team", **request)

        with ThreadPoolExecutor(50) as pool:
            answers = list(pool.map(submit, range(50)))
        assert Counter(answer.status_code for answer in answers) == {201: 1, 200: 49}
        assert len({answer.json()["id"] for answer in answers}) == 1
        return answers[0].json()

    key = {"Idempotency-Key": "order-17"}
    jobs = [at_once(content=make_pdf("keyed", pages=3), headers=key), at_once(content=make_pdf("plain", pages=4))]

    team = {"name": "team", "pages": 10, "left": 3, "holders": []}
    assert ok(api.get("/v1/budgets/team")) == team | {"held": 7, "spent": 0}
    refused(api.submit(headers=key), 409, "idempotency_conflict", "Idempotency-Key")
    refused(api.submit(content=make_pdf("big", pages=4), budget="team"), 402, "budget_exceeded", "budget")
    assert "PUT /v1/budgets" in refused(api.submit(budget="nobody"), 422, "unknown_budget", "budget")
    assert len(stored(stack, "sources")) == len(ok(api.get("/v1/jobs"))["items"]) == 2

    stack.add_worker()
    assert [api.ended(job)["status"] for job in jobs] == ["succeeded"] * 2
    assert ok(api.submit(content=make_pdf("plain", pages=4), to="MD"))["id"] == jobs[1]["id"]
    assert stack.charges == 2
    assert ok(api.get("/v1/budgets"))["items"] == [team | {"held": 0, "spent": 7}]
    until(lambda: stored(stack, "sources") == [])
    assert len(stored(stack, "results")) == 2

    stack.client.ledger.jobs.sweep(retention_days=0)
    until(lambda: stored(stack, "results") == [])
    refused(api.get(f"/v1/jobs/{jobs[0]['id']}/result"), 404, "not_found")


def test_results_come_back_to_their_own_callers(stack, serve):
    api = serve()
    stack.add_worker()
    mine, yours, name = make_pdf("mine"), make_pdf("yours"), "résumé; 100%.pdf"
    first = api.submit(f"../../{name}", mine)
    jobs = [ok(first, 201), ok(api.submit(name, yours), 201)]
    epub = ok(api.submit(to="epub", translate="DE", email="me@example.org", email_language="de", footnotes=True), 201)

    assert ok(api.get(first.headers["Location"]))["name"] == name
    for job, content in zip(jobs, (mine, yours), strict=True):
        result = api.get(api.ended(job)["result_url"])
        assert is_result_of(result, content)
        assert result.headers["Content-Type"] == "application/zip"
        assert result.headers["Content-Disposition"] == f"attachment; filename*=UTF-8''{quote('résumé; 100%.zip')}"
    epub = api.ended(epub)
    assert api.get(epub["result_url"]).headers["Content-Type"] == "application/epub+zip"
    (sent,) = (task.parameters for task in stack.sandbox.tasks() if task.uuid == epub["remote_id"])
    assert (sent["notification_email"], sent["target_language"]) == ("me@example.org", "de")

    for folder in stored(stack, "results"):
        shutil.rmtree(folder)
    url = f"/v1/jobs/{jobs[0]['id']}"
    assert f"POST {url}/retry" in refused(api.get(f"{url}/result"), 410, "result_gone")
    assert is_result_of(api.get(api.ended(ok(api.post(f"{url}/retry")))["result_url"]), mine)
    assert stack.charges == 3

    # What was submitted on the server's own disks is listed without its paths, and served from the store's copy.
    local = stack.submit_many([stack.document(), stack.folder / "my files" / "missing.pdf"])
    batch = ok(api.get(f"/v1/batches/{local.id}?wait=60"))
    url = f"/v1/jobs/{local.jobs[0].id}/result"
    assert {(row["source"], row["result_url"]) for row in batch["rows"]} == {("book.pdf", url), ("missing.pdf", None)}
    assert is_result_of(api.get(url), stack.document().read_bytes())
    assert api.get(f"{url}/document.md").text == local.jobs[0].read_text()
    stack.empty_the_store()
    refused(api.get(f"/v1/jobs/{local.jobs[0].id}/result"), 409, "result_elsewhere")


def test_the_store_can_be_an_object_store(stack, serve, bucket):  # noqa: F811
    stack.env["DOCFERRY_STORE"] = f"{bucket.url}/store"
    api = serve()
    api.private.append(bucket.name)
    stack.add_worker()
    content = make_pdf("in the bucket")

    job = api.ended(ok(api.submit(content=content), 201))

    assert is_result_of(api.get(job["result_url"]), content)
    assert ok(api.submit(content=content))["id"] == job["id"]
    unpacked = delivered(stack.submit(content, name="book.pdf", out=f"{bucket.url}/out"))
    assert api.get(f"{job['result_url']}/document.md").text == unpacked.read_text()
    bucket.delete(*bucket.keys("store/results"))
    refused(api.get(job["result_url"]), 410, "result_gone")
    until(lambda: bucket.keys("store/sources/") == [])


def test_jobs_are_steered_over_http(stack, serve):
    stack.env["DOCFERRY_SLOTS"] = "1"
    stack.sandbox.configure(hold=True)
    api = serve()
    assert api.post("/v1/accounts/default/pause").status_code == 204
    stack.add_worker()
    paused, dropped = (ok(api.submit(name), 201) for name in ("paused.pdf", "dropped.pdf"))
    late = ok(api.submit("late.pdf", headers={"Start-Timeout": "0.2"}), 201)

    assert api.ended(late)["error"]["code"] == "start_timeout"
    assert "paused" in [cause["code"] for cause in ok(api.get("/v1/status"))["items"][0]["causes"]]
    assert ok(api.post(f"/v1/jobs/{paused['id']}/pause"))["paused"]
    assert api.job(paused, wait=0.05)["status"] == "queued"
    refused(api.get(f"/v1/jobs/{paused['id']}/result"), 409, "not_finished")
    outcome = ok(api.post(f"/v1/jobs/{dropped['id']}/cancel"))
    assert (outcome["job"]["status"], outcome["error"]) == ("cancelled", None)
    refused(api.get(f"/v1/jobs/{dropped['id']}/result"), 409, "cancelled")
    retry = f"/v1/jobs/{dropped['id']}/retry"
    assert f"POST {retry}?pay=true" in ok(api.submit("dropped.pdf"))["error"]["message"]
    assert "1 page" in refused(api.post(retry), 402, "payment_required", "pay")

    urgent = ok(api.submit("urgent.pdf", priority="high"), 201)
    assert urgent["priority"] == "high"
    assert api.post("/v1/accounts/default/resume").status_code == 204
    api.reaches(urgent, "running")
    assert ok(api.get(f"/v1/jobs/{urgent['id']}/observation"))
    assert ok(api.post(f"/v1/jobs/{urgent['id']}/cancel"))["error"]["code"] == "already_launched"

    stack.sandbox.configure(hold=False)
    ok(api.post(retry, params={"pay": True}))
    ok(api.post(f"/v1/jobs/{paused['id']}/resume"))
    assert [api.ended(job)["status"] for job in (urgent, dropped, paused)] == ["succeeded"] * 3
    assert stack.charges == 3

    first = ok(api.get("/v1/jobs?limit=3"))
    second = ok(api.get("/v1/jobs", params={"limit": 1, "cursor": first["next_cursor"]}))
    assert [job["id"] for job in first["items"] + second["items"]] == [
        job["id"] for job in (urgent, late, dropped, paused)
    ]
    assert second["next_cursor"] is None
    assert [job["id"] for job in ok(api.get("/v1/jobs?status=failed"))["items"]] == [late["id"]]


def test_a_batch_fans_out_delivers_what_it_can_and_is_announced(stack, serve, receiver):
    api = serve()
    files = [("report.pdf", make_pdf("one")), ("report.pdf", make_pdf("two")), ("error.pdf", b"<html>Gone</html>")]
    outputs = {"to": ["markdown", "epub"]}
    plan = ok(api.submit_many(files, "/v1/plans", **outputs))
    assert (plan["documents"], plan["pages"], stored(stack, "sources")) == (4, 4, [])

    url = api.submit_many(files, **outputs, webhook=receiver.url).headers["Location"]
    ok(api.post(f"{url}/pause"))
    assert [job["paused"] for job in ok(api.get("/v1/jobs"))["items"]] == [True] * 4
    ok(api.post(f"{url}/resume"))
    stack.add_worker()
    batch = ok(api.get(f"{url}?wait=60"))

    assert (batch["status"], batch["summary"]["counts"]) == ("succeeded", {"delivered": 4, "refused": 2})
    assert [(each["source"], each["to"], each["code"]) for each in batch["summary"]["warnings"]] == [
        ("error.pdf", to, "not_a_document") for to in outputs["to"]
    ]
    assert is_result_of(api.get(batch["rows"][0]["result_url"]), files[0][1])
    assert is_result_of(api.get(batch["rows"][2]["result_url"]), files[1][1])
    again = ok(api.submit_many(files, **outputs), 201)
    assert [row["job"] for row in again["rows"]] == [row["job"] for row in batch["rows"]]
    assert [each["id"] for each in ok(api.get("/v1/batches"))["items"]] == [again["id"], batch["id"]]
    assert stack.charges == 4

    job = api.ended(ok(api.submit(webhook=receiver.url), 201))
    for log in (f"{url}/deliveries", f"/v1/jobs/{job['id']}/deliveries"):
        until(lambda log=log: [each["state"] for each in ok(api.get(log))["items"]] == ["delivered"])
        (delivery,) = ok(api.get(log))["items"]
        ok(api.post(f"/v1/deliveries/{delivery['id']}/resend"))
        until(lambda sent=delivery["id"]: [event_id for event_id, _ in receiver.events].count(sent) == 2)
    assert str(stack.folder) not in repr(receiver.events)

    api.post("/v1/accounts/default/pause")
    url = api.submit_many([("last.pdf", make_pdf("last"))]).headers["Location"]
    assert [each["job"]["status"] for each in ok(api.post(f"{url}/cancel"))["items"]] == ["cancelled"]
    assert [each["error"]["code"] for each in ok(api.post(f"{url}/retry"))["items"]] == ["payment_required"]
    assert [each["job"]["status"] for each in ok(api.post(f"{url}/retry?pay=true"))["items"]] == ["queued"]
    refused(api.post("/v1/accounts/default/cancel?all=false"), 422, "invalid_request", "all")
    assert [each["job"]["status"] for each in ok(api.post("/v1/accounts/default/cancel?all=true"))["items"]] == [
        "cancelled"
    ]
