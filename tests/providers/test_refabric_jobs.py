"""Tasks go through the same workers as documents."""

import json
import re
import subprocess
import sys
from functools import partial
from itertools import takewhile
from pathlib import Path

import httpx
import pytest

from docferry.errors import ConfigurationError, InvalidRequest
from docferry.web import refabric_events
from tests.support.stack import all_delivered, delivered, failed, reaches
from tests.support.waiting import PATIENCE, until

ROOT = Path(__file__).parents[2]
SECRET = "inbound-0123456789abcdef"


@pytest.fixture
def art(stack):
    stack.env |= stack.sandbox.refabric_env("art")
    return stack


def submit(stack, task_input, path="/v1/tasks/draw", **options):
    return stack.client.submit_task(path, task_input, out=stack.out, account="art", **options)


def charges_for(stack, task_input):
    return [job.charged for job in stack.sandbox.refabric_jobs() if job.input == task_input]


def test_tasks_from_python_and_the_command_line_end_as_the_service_says(art):
    art.add_worker()
    hopeless = {"code": "bad_prompt", "message": "Too vague.", "retryable": False, "field": "prompt"}
    inputs = {
        "partial": {"outputs": 3, "missing": 2},
        "flaky": {"fail_times": 1},
        "broken": {"fail_times": 99},
        "hopeless": {"fail_times": 1, "error": hopeless},
        "invalid": {"outputs": 0},
    }
    jobs = {name: submit(art, task_input, name=name) for name, task_input in inputs.items()}

    command = ("task", "/v1/tasks/draw", "--input", '{"prompt": "é"}', "--out", art.out, "--account", "art")
    assert art.run(*command, "--name", "fox", "--wait").returncode == 0
    assert json.loads((art.out / "fox.json").read_text())["input"] == {"prompt": "é"}

    assert [warning.code for warning in delivered(jobs["partial"]).warnings] == ["output_missing"] * 2
    assert json.loads((art.out / "partial.json").read_text())["outputs"] == ["Sandbox output 1"]
    delivered(jobs["flaky"])
    failed(jobs["broken"], "sandbox_failure")
    assert failed(jobs["hopeless"], "bad_prompt").error.to_dict() == hopeless
    assert failed(jobs["invalid"], "invalid_input").error.field == "outputs"
    assert [charges_for(art, each) for each in inputs.values()] == [[1], [0, 1], [0, 0, 0, 0], [0], []]


def test_the_part_that_a_cancelled_job_was_charged_for_is_saved(art):
    sandbox = art.sandbox
    sandbox.configure(hold=True)
    art.add_worker()
    part, nothing = (reaches(submit(art, {"outputs": outputs}), "running") for outputs in (3, 2))
    sandbox.inject("refabric_result", "status", status=404, times=4)

    sandbox.refabric_finish(part.record.remote_id, cancel=True, delivered=2)

    assert [warning.code for warning in delivered(part).warnings] == ["output_missing", "task_cancelled"]
    assert json.loads(part.output.read_text())["outputs"] == ["Sandbox output 1", "Sandbox output 2"]

    sandbox.refabric_finish(nothing.record.remote_id, cancel=True)

    failed(nothing, "task_cancelled")
    assert [(job.held, job.charged) for job in sandbox.refabric_jobs()] == [(0, 2), (0, 0)]


def test_a_resent_submit_is_the_same_request(art):
    art.sandbox.inject("refabric_submit", "gate", when="after")
    doomed = art.add_worker()
    job = submit(art, {}, start_timeout=600)
    until(art.sandbox.gated)
    doomed.kill()

    art.add_worker()

    delivered(job)
    assert [request.status for request in art.sandbox.requests("refabric_submit")][1:] == [202]
    assert [(500 < each.start_timeout <= 600, each.charged) for each in art.sandbox.refabric_jobs()] == [(True, 1)]


def test_a_contradicted_assumption_stops_its_job_and_no_retry_pays_again(art):
    sandbox = art.sandbox
    art.add_worker()
    for assumption, operation, fault in [
        ("submit_answer", "refabric_submit", {"fault": "garbage", "body": "json", "act": True}),
        ("read_path", "refabric_read", {"fault": "status", "status": 404}),
        ("lifecycle", "refabric_read", {"fault": "garbage", "body": "json"}),
    ]:
        sandbox.inject(operation, times=None, **fault)
        job = submit(art, assumption)
        assert f"`{assumption}`" in failed(job, "assumption_contradicted").error.message
        assert submit(art, assumption).status == "failed"

        sandbox.clear_faults()
        delivered(job.retry(pay=True))
        assert charges_for(art, assumption) == [1]


def test_the_ledger_is_told_which_failures_are_inconclusive(art):
    art.sandbox.inject("refabric_submit", "garbage", body="json", times=None, match="odd")
    art.add_worker()
    with art.redis.client.monitor() as monitor:
        failed(submit(art, {}, "/v1/tasks/odd"), "assumption_contradicted")
        failed(submit(art, {"fail_times": 99}), "sandbox_failure")
        art.redis.client.echo("the end")
        commands = takewhile(lambda text: text != "ECHO the end", (each["command"] for each in monitor.listen()))
        sent = [text for text in commands if text.startswith("EVAL") and '"state":"failed"' in text]

    told = {("assumption_contradicted" in text, re.search(r'"inconclusive":(\w+)', text)[1]) for text in sent}
    assert told == {(True, "true"), (False, "false")}


def test_a_mixed_run_survives_lost_answers_a_killed_worker_and_a_wiped_redis_with_one_charge_each(art):
    sandbox = art.sandbox
    sandbox.configure(seed=3, lost_answer_rate=0.1, gateway_error_rate=0.05)
    sandbox.inject("refabric_submit", "lose_answer", match="lost")
    sandbox.inject("refabric_submit", "gate", when="after", match="killed")
    sandbox.inject("refabric_result", "gate", times=None)
    # The other three tasks can each fill a process with a gated download.
    doomed = art.add_worker("--concurrency", "4")
    documents = art.documents(4)

    def submit_all():
        tasks = [submit(art, name, f"/v1/tasks/{name}") for name in ("killed", "lost", "plain", "another")]
        return art.submit_many(documents), tasks

    _, tasks = submit_all()
    until(lambda: any(request.operation == "refabric_submit" for request in sandbox.gated()))
    doomed.kill()
    worker = art.add_worker()
    reaches(tasks[0], "downloading")
    worker.kill()
    art.redis.client.flushall()
    sandbox.clear_faults()
    sandbox.open_gates()
    art.add_worker()

    batch, tasks = submit_all()
    all_delivered(batch)
    for job in tasks:
        assert json.loads(delivered(job).output.read_text())["job_id"] == job.record.remote_id
    assert [(job.held, job.charged) for job in sandbox.refabric_jobs()] == [(0, 1)] * 4
    assert art.charges == 4


def test_a_webhook_only_prompts_a_poll_and_only_once(art):
    sandbox = art.sandbox
    sandbox.configure(hold=True)
    worker = art.add_worker()
    serve = art.start("serve", "--port", "0", DOCFERRY_INBOUND_SECRET=SECRET, DOCFERRY_API_TOKEN=SECRET[::-1])
    url = until(lambda: re.search(r"http://127\.0\.0\.1:\d+", serve.logs()))[0]
    job = reaches(submit(art, {}), "running")
    # With the watcher held up, only a webhook can cause another read.
    sandbox.inject("refabric_read", "gate")
    until(sandbox.gated)
    post = partial(httpx.post, timeout=PATIENCE, trust_env=False)
    address, reads = f"{url}/hooks/refabric/{SECRET}", len(sandbox.requests("refabric_read"))
    event = {"id": "evt_1", "data": {"job_id": job.record.remote_id, "lifecycle": "failed"}}

    assert post(f"{url}/hooks/refabric/wrong-é", json=event | {"id": "evt_0"}).status_code == 404
    for useless in (b"{", b"[]", b"[" * 99_999, b'{"id": "\\ud800", "job_id": "x"}', b'{"id": "a", "job_id": "other"}'):
        assert post(address, content=useless).status_code == 204
    fence = job.reload().record.fence
    assert post(address, json=event).status_code == 204
    until(lambda: len(sandbox.requests("refabric_read")) == reads + 1)
    until(lambda: " poll: running" in worker.logs())
    assert job.reload().record.fence > fence

    fence = job.record.fence
    assert post(address, json=event).status_code == 204
    assert (job.reload().status, job.record.fence) == ("running", fence)

    sandbox.refabric_finish(job.record.remote_id)
    post(address, json=event | {"id": "evt_2"})
    delivered(job)
    assert len(sandbox.gated()) == 1
    assert SECRET not in serve.logs()


def test_there_is_no_webhook_address_without_a_long_secret(art):
    assert refabric_events.router(art.client).routes == []
    with pytest.raises(ConfigurationError, match="could be guessed"):
        refabric_events.router(art.new_client(DOCFERRY_INBOUND_SECRET="short"))


@pytest.fixture
def acme(art):
    art.env |= {"DOCFERRY_ACCOUNTS__ART__PROVIDER": "tests.providers.acme:Acme", "PYTHONPATH": str(ROOT)}


@pytest.mark.usefixtures("acme")
def test_a_document_for_the_provider_in_the_docs_fails_unpaid_and_frees_its_slot(art):
    art.env["DOCFERRY_ACCOUNTS__ART__SLOTS"] = "1"
    document, task = art.submit(account="art"), submit(art, {})
    art.add_worker()

    assert "takes tasks, not documents" in failed(document, "invalid_request").error.message
    delivered(task)
    failed(document.retry(pay=True), "invalid_request")
    assert [each.holders for each in art.client.status() if each.id == document.record.account] == [[]]
    assert (len(art.sandbox.requests("refabric_submit")), charges_for(art, {})) == (1, [1])


def test_a_submit_refuses_what_a_built_in_provider_does_not_take_and_loads_no_http_client(art):
    with pytest.raises(InvalidRequest, match="art takes tasks, not documents"):
        art.submit(account="art")
    with pytest.raises(InvalidRequest, match="default takes documents, not tasks"):
        art.client.submit_task("/v1/tasks/draw", {}, out=art.out)
    with pytest.raises(InvalidRequest, match="input may have at most 1,048,576 bytes of JSON"):
        submit(art, "x" * 2**20)
    assert art.client.jobs() == []

    program = f"""import sys, docferry
docferry.Client().submit({str(art.document())!r}, to="markdown", out="out")
sys.exit("httpx" in sys.modules)"""
    subprocess.run([sys.executable, "-c", program], env=art.environment(), cwd=art.folder, check=True)
    assert len(art.client.jobs()) == 1


@pytest.mark.usefixtures("acme")
def test_the_third_provider_in_the_docs_works(art):
    art.sandbox.inject("refabric_submit", "lose_answer")
    art.add_worker()

    assert json.loads(delivered(submit(art, {"a": 1})).output.read_text())["input"] == {"a": 1}
    failed(submit(art, {"fail_times": 1}), "sandbox_failure")
    assert charges_for(art, {"a": 1}) == [1]
