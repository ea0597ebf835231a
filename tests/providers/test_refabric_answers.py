"""What the Refabric provider makes of each answer, and the rules of its stand-in, without a worker."""

import io
import json
from dataclasses import replace
from pathlib import Path

import httpx
import pytest

from docferry import providers
from docferry.conversion import TaskGone
from docferry.errors import ConfigurationError
from docferry.model.account import Account
from docferry.providers import refabric
from tests.providers.direct import connect, job_record, new_conversion, serving, trouble_of
from tests.support.waiting import until


@pytest.fixture
def url(sandbox):
    return sandbox.refabric_env("art")["DOCFERRY_ACCOUNTS__ART__BASE_URL"]


@pytest.fixture
def provider(sandbox, url):
    return connect(url, sandbox.api_key, "refabric")


def task(**task_input):
    return job_record(task={"path": "/v1/tasks/draw", "input": json.dumps(task_input)})


def submit(provider, seconds_left=None, **task_input):
    return provider.launch(task(**task_input), new_conversion(), seconds_left).remote_id


def jobs_of(sandbox):
    return [job for job in sandbox.refabric_jobs() if job.user == sandbox.api_key]


def test_a_resend_holds_nothing_new_and_only_what_was_delivered_is_charged(sandbox, provider):
    sandbox.configure(balance=6)
    job, conversion = task(outputs=3, missing=1), new_conversion()
    first = provider.launch(job, conversion, None).remote_id
    assert provider.launch(job, conversion, None).remote_id == first
    second = provider.launch(job, replace(conversion, generation=2), None).remote_id
    assert [each.held for each in jobs_of(sandbox)] == [3, 3]
    assert trouble_of(provider.launch, task(), new_conversion(), None).scope == "credit"
    assert trouble_of(provider.launch, task(), conversion, None).error.code == "idempotency_conflict"

    sandbox.refabric_finish(first)
    assert list(provider.running([first, second])) == [second]
    sandbox.refabric_finish(second, cancel=True)
    sandbox.restart()

    assert [(each.held, each.charged) for each in jobs_of(sandbox)] == [(0, 2), (0, 0)]
    assert (provider.read(second).error["code"], provider.read(second).try_again) == ("task_cancelled", False)


@pytest.mark.parametrize(("first", "other"), [(90, 89), (90, None), (None, 90)])
def test_the_stand_in_refuses_a_resend_with_another_start_timeout(sandbox, url, first, other):
    def send(timeout):
        headers = {"X-Sandbox-Key": sandbox.api_key, "Idempotency-Key": "one"}
        headers |= {"X-Refabric-Start-Timeout": str(timeout)} if timeout else {}
        return httpx.post(f"{url}/v1/tasks/draw", json={}, headers=headers, trust_env=False)

    job_id, refused = send(first).json()["job_id"], send(other)

    assert (refused.status_code, refused.json()["error"]["code"]) == (409, "idempotency_conflict")
    assert send(first).json()["job_id"] == job_id


@pytest.fixture
def part(sandbox, provider):
    """A job that was cancelled after one of its three outputs."""
    sandbox.refabric_finish(remote_id := submit(provider, outputs=3), cancel=True, delivered=1)
    return remote_id


def warning_codes(provider, remote_id):
    return [warning["code"] for warning in provider.download(remote_id, io.BytesIO())]


@pytest.mark.parametrize(
    "fault",
    [
        *[{"fault": "status", "status": status} for status in (302, 400, 404, 410, 503)],
        *[{"fault": "garbage", "body": body} for body in ("html", "json", "empty")],
        {"fault": "status", "status": 409, "retryable": True},
        {"fault": "drop"},
    ],
    ids=str,
)
def test_only_the_service_says_whether_a_cancelled_job_left_a_part(sandbox, provider, part, fault):
    sandbox.refabric_finish(nothing := submit(provider), cancel=True)
    sandbox.inject("refabric_result", times=None, **fault)

    for remote_id in (part, nothing):
        trouble = trouble_of(provider.read, remote_id)
        assert (trouble.scope in ("job", "service"), trouble.error.retryable) == (True, True)

    sandbox.clear_faults()
    ends = [(task.state, task.error["code"]) for task in map(provider.read, (part, nothing))]
    assert ends == [("succeeded", "task_cancelled"), ("failed", "task_cancelled")]


def test_a_whole_result_takes_one_read_and_one_download(sandbox, provider):
    sandbox.refabric_finish(remote_id := submit(provider))

    assert (provider.read(remote_id).state, warning_codes(provider, remote_id)) == ("succeeded", [])

    asked = [request.operation for request in sandbox.requests() if request.uuid == remote_id]
    assert asked == ["refabric_submit", "refabric_read", "refabric_result"]


@pytest.mark.parametrize(("cancel", "delivered"), [(False, 1), (True, 2), (True, -1)])
def test_the_stand_in_delivers_only_a_true_part_of_a_cancelled_job(sandbox, provider, cancel, delivered):
    with pytest.raises(ValueError, match="goes with cancel"):
        sandbox.refabric_finish(submit(provider, outputs=2), cancel, delivered)


def test_the_stand_in_makes_a_new_job_of_each_submit_without_a_key_and_lists_the_newest_first(sandbox, url):
    with httpx.Client(base_url=url, headers={"X-Sandbox-Key": sandbox.api_key}, trust_env=False) as client:
        ids = [client.post("/v1/tasks/draw", json={}).json()["job_id"] for _ in range(2)]

        assert [job["job_id"] for job in client.get("/v1/jobs").json()["jobs"]] == ids[::-1]
    assert len(set(ids)) == 2


@pytest.mark.parametrize(
    ("fault", "scope"),
    [
        *[({"status": status}, "service") for status in (429, 500, 502, 503, 504)],
        *[({"status": status}, "final") for status in (302, 400, 404, 408, 501)],
        ({"status": 400, "retryable": True}, "service"),
        ({"status": 503, "retryable": False}, "final"),
        ({"status": 401, "retryable": False}, "key"),
        ({"status": 403, "retryable": False}, "final"),
        ({"status": 403}, "key"),
    ],
)
def test_an_error_object_decides_and_without_one_the_pages_statuses_do(sandbox, provider, fault, scope):
    sandbox.inject("refabric_submit", "status", **fault)

    trouble = trouble_of(provider.launch, task(), new_conversion(), None)

    assert (trouble.scope, trouble.error.retryable) == (scope, scope != "final")


def test_a_key_that_is_forbidden_everything_fails_no_job(sandbox, provider):
    sandbox.inject("api", "status", times=None, status=403, retryable=False)

    assert trouble_of(provider.launch, task(), new_conversion(), None).scope == "key"
    assert trouble_of(provider.running, ()).scope == "key"


def test_a_proxys_page_gives_up_no_job_that_may_be_running(sandbox, provider):
    remote_id = submit(provider)
    sandbox.inject("api", "status", times=None, status=404)

    assert trouble_of(provider.launch, task(), replace(new_conversion(), in_doubt=True), None).scope == "service"
    assert trouble_of(provider.read, remote_id).error.code == "http_404"


def test_one_stray_answer_contradicts_nothing_and_is_never_saved(sandbox, provider):
    sandbox.refabric_finish(remote_id := submit(provider))
    sandbox.inject("refabric_read", "garbage", body="json")
    sandbox.inject("refabric_result", "garbage", body="json")

    assert provider.read(remote_id).state == "succeeded"
    provider.download(remote_id, file := io.BytesIO())
    assert json.loads(file.getvalue())["job_id"] == remote_id


def test_the_start_deadline_goes_out_in_whole_seconds_and_comes_back_as_the_error(sandbox, provider):
    submit(provider, 90.7)
    submit(provider)
    late = submit(provider, -3, queue_seconds=3600)

    assert [job.start_timeout for job in jobs_of(sandbox)] == [90, None, 1]
    until(lambda: provider.read(late).state == "failed")
    assert (provider.read(late).error["code"], provider.read(late).try_again) == ("start_timeout", False)
    assert (jobs_of(sandbox)[-1].held, jobs_of(sandbox)[-1].charged) == (0, 0)


def test_a_result_is_saved_byte_for_byte_with_warnings_of_any_shape():
    result = b'{ "n": 1.10, "summary": {"warnings": ["Plain words", {"code": "gap", "field": "b"}, 7]} }'
    with serving(lambda request: (200, result)) as url:
        warnings = connect(url, "key", "refabric").download("job", file := io.BytesIO())

    assert file.getvalue() == result
    assert [(each["code"], each["message"], each.get("field")) for each in warnings] == [
        ("warning", "Plain words", None),
        ("gap", '{"code": "gap", "field": "b"}', "b"),
        ("warning", "7", None),
    ]


def test_only_the_services_own_404_says_that_a_result_is_gone(sandbox, provider):
    with pytest.raises(TaskGone):
        provider.download("forgotten", io.BytesIO())
    sandbox.inject("refabric_result", "status", status=404)
    trouble_of(provider.download, "forgotten", io.BytesIO())


@pytest.mark.parametrize(
    ("provider", "words"), [("refabric", "ART__AUTH_HEADER"), ("other", "module:Class"), ("absent:Class", "'absent'")]
)
def test_an_account_that_cannot_work_says_what_to_set(url, provider, words):
    with pytest.raises(ConfigurationError, match=words):
        providers.connect(Account("art", url, 3, provider, url, "key"), 30)


def test_the_docs_list_each_assumption_that_a_message_can_name():
    page = (Path(__file__).parents[2] / "docs" / "providers.md").read_text()

    assert [name for name in (*refabric.ASSUMPTIONS, *refabric.LIFECYCLE) if f"`{name}`" not in page] == []
