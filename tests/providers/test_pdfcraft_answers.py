"""What the PDF Craft provider makes of each answer, without a worker."""

import io
import json
import time
from dataclasses import replace
from email.utils import formatdate

import pytest

from docferry.conversion import TaskGone, Trouble
from docferry.model.parameters import Parameters
from docferry.providers.base import LostCursor
from docferry.sandbox import Sandbox
from docferry.sandbox.samples import make_pdf
from tests.providers.direct import connect, job_record, new_conversion, serving, trouble_of
from tests.support.processes import free_port

PDF = make_pdf("A page", padding=20_000)
JOB = job_record(size=len(PDF))
KEY = "sk-canary-81c0de"


@pytest.fixture
def provider(sandbox):
    return connect(sandbox.base_url, sandbox.api_key)


def source():
    yield PDF


def created(provider):
    conversion = new_conversion()
    return replace(conversion, remote_id=provider.create(JOB, conversion).remote_id)


def uploaded(provider):
    provider.upload(JOB, conversion := created(provider), source)
    return conversion


def launched(provider):
    return provider.launch(JOB, uploaded(provider), None).remote_id


def requests_about(sandbox, operation, remote_id):
    return [request for request in sandbox.requests(operation) if request.uuid == remote_id]


@pytest.mark.parametrize(
    ("fault", "scope", "certainly_unpaid"),
    [
        *[({"status": status}, "service", False) for status in (302, 408, 500, 502, 503, 504)],
        *[({"status": status}, "service", True) for status in (400, 404, 429)],
        ({"status": 503, "retryable": False}, "final", True),
        ({"status": 400, "retryable": True}, "service", True),
        ({"status": 403, "retryable": True}, "service", True),
        ({"status": 422, "code": "NEW_RULE"}, "final", True),
        ({"status": 401}, "key", True),
        ({"status": 402, "body": "empty"}, "credit", True),
        ({"status": 403, "code": "FORBIDDEN"}, "key", True),
    ],
)
def test_a_launchs_error_says_who_waits_and_whether_money_may_have_moved(
    sandbox, provider, fault, scope, certainly_unpaid
):
    conversion = uploaded(provider)
    sandbox.inject("launch", "status", **fault)

    trouble = trouble_of(provider.launch, JOB, conversion, None)

    assert (trouble.scope, trouble.refused, trouble.error.retryable) == (scope, certainly_unpaid, scope != "final")
    assert len(requests_about(sandbox, "launch", conversion.remote_id)) == 1


@pytest.mark.parametrize("name", ["error", "scope", "refused", "retry_after", "status", "explained"])
def test_a_failure_cannot_be_changed_once_it_is_classified(name):
    # A context manager writes to the exceptions that pass through it, and that must still work.
    with pytest.raises(Trouble) as raised, serving(lambda request: (422, {"message": "No."})) as url:
        connect(url, "key").create(JOB, new_conversion())

    with pytest.raises(AttributeError, match="can't be changed"):
        setattr(raised.value, name, None)
    assert raised.value.with_scope("job", "other").error.code == "other"
    assert (str(raised.value), raised.value.scope, raised.value.error.code) == ("No.", "final", "http_422")


@pytest.mark.parametrize("body", ["html", "json", "empty"])
def test_a_garbage_200_is_never_believed(sandbox, provider, body):
    conversion = uploaded(provider)
    sandbox.inject("api", "garbage", times=None, body=body)

    for method, *arguments in [
        (provider.create, JOB, conversion),
        (provider.upload, JOB, conversion, source),
        (provider.launch, JOB, conversion, None),
        (provider.download, conversion.remote_id, io.BytesIO()),
        (provider.running, ()),
    ]:
        trouble = trouble_of(method, *arguments)
        assert (trouble.error.code, trouble.scope, trouble.refused) == ("unexpected_answer", "service", False)


def test_only_a_request_that_was_never_sent_counts_as_refused(sandbox, provider):
    sandbox.inject("create", "drop")
    nobody = connect(f"http://127.0.0.1:{free_port()}", KEY)

    assert not trouble_of(provider.create, JOB, new_conversion()).refused
    assert trouble_of(nobody.create, JOB, new_conversion()).refused


@pytest.mark.parametrize("envelope", ["nested", "top-level", "detail", "bare"])
def test_the_cap_a_second_launch_and_expiry_are_understood_in_each_envelope(sandbox, provider, envelope):
    sandbox.configure(error_envelope=envelope, slots=1)
    first, second = uploaded(provider), uploaded(provider)
    provider.launch(JOB, first, None)

    assert trouble_of(provider.launch, JOB, second, None).scope == "slots"
    same_result = replace(JOB, parameters=Parameters("markdown", email="me@example.org"))
    assert provider.launch(same_result, first, None).state == "running"
    assert trouble_of(provider.launch, replace(JOB, parameters=Parameters("epub")), first, None).scope == "final"
    sandbox.expire(first.remote_id)
    with pytest.raises(TaskGone):
        provider.read(first.remote_id)


def test_tiny_shuffled_pages_are_followed_to_their_end(sandbox, provider):
    sandbox.configure(page_size=1, list_order="shuffled")
    waiting, running = [created(provider) for _ in range(4)], {launched(provider) for _ in range(3)}
    # An empty twin, as a lost create can leave one.
    provider.create(JOB, with_file := uploaded(provider))

    assert [provider.find(each) for each in waiting] == [each.remote_id for each in waiting]
    assert provider.find(replace(waiting[0], generation=2)) is None
    assert set(provider.running(())) == running
    found, still_running = provider.survey()
    assert (len(found), set(still_running), found[with_file.id][1].remote_id) == (8, running, with_file.remote_id)


def test_a_list_that_never_ends_or_refuses_its_cursor_fails_no_job(sandbox, provider):
    with serving(lambda request: (200, {"transforms": [], "next_cursor": "again"})) as url:
        assert trouble_of(connect(url, KEY).find, new_conversion()).scope == "service"
    sandbox.inject("list_waiting", "status", times=None, status=400, code="BAD_CURSOR")
    assert trouble_of(provider.find, new_conversion()).scope == "service"


@pytest.mark.parametrize("body", ["html", "json"])
@pytest.mark.parametrize("operation", ["read", "api"])
def test_a_404_proves_nothing_while_the_task_is_listed_or_the_lists_fail_too(sandbox, provider, operation, body):
    remote_id = launched(provider)
    sandbox.inject(operation, "status", times=None, status=404, body=body, retryable=False)

    assert trouble_of(provider.read, remote_id).scope == "service"


def list_requests(sandbox):
    return sum(count for name, count in sandbox.stats().requests.items() if name.startswith("list_"))


def test_a_404_among_50000_finished_tasks_takes_four_list_requests_and_is_still_doubted(tmp_path):
    with Sandbox(tmp_path, convert=False, hold=True) as sandbox:
        provider = connect(sandbox.base_url, sandbox.api_key)
        expired, buried = launched(provider), launched(provider)
        sandbox.finish()
        sandbox.expire(expired)
        sandbox.add_finished(50_000)

        with pytest.raises(TaskGone):
            provider.read(expired)
        assert list_requests(sandbox) == 4

        # One route fails for all tasks; one route for this task alone; every route about a task, but not the lists.
        for operations, match in ((["read"], None), (["read"], "book"), (["read", "observation"], None)):
            for operation in operations:
                sandbox.inject(operation, "status", times=None, match=match, status=404, body="json")
            assert trouble_of(provider.read, buried).scope == "service"
            sandbox.clear_faults()
        # A read that stays in doubt is tried three times.
        assert list_requests(sandbox) == 4 + 3 * 3 * 4


def test_an_empty_list_sent_as_an_empty_object_is_read_but_proves_no_404(sandbox, provider):
    sandbox.configure(bare_empty_lists=True)
    assert (provider.survey(), provider.find(new_conversion())) == (({}, {}), None)

    with serving(lambda request: (200, {}) if "/?" in request.path else (404, {})) as proxy:
        assert trouble_of(connect(proxy, KEY).read, "task").scope == "service"

    sandbox.expire(remote_id := launched(provider))
    for _ in range(2):
        with pytest.raises(TaskGone):
            provider.read(remote_id)
    ours = [task for task in sandbox.tasks() if task.user == sandbox.api_key and task.uuid != remote_id]
    assert [(task.input_filename, task.status) for task in ours] == [("docferry-check.pdf", "waiting_for_upload")]


def test_a_long_search_goes_on_from_its_cursor_after_a_429(sandbox, provider):
    oldest, *_ = [created(provider) for _ in range(8)]
    sandbox.configure(page_size=1, requests_per_second=3)
    before = len(sandbox.requests("list_waiting"))

    assert provider.find(oldest) == oldest.remote_id

    statuses = [request.status for request in sandbox.requests("list_waiting")[before:]]
    assert (statuses.count(200), 429 in statuses) == (8, True)


def test_a_list_that_goes_round_in_a_wide_circle_is_given_up():
    def answer(request):
        return 200, {"transforms": [], "next_cursor": str((int(request.path.rpartition("=")[2]) + 1) % 7)}

    with serving(answer) as url:
        assert isinstance(trouble_of(connect(url, KEY).survey), LostCursor)


def test_a_file_that_storage_finds_too_large_is_sent_once(sandbox, provider):
    sandbox.configure(largest_upload=len(PDF) - 1)

    trouble = trouble_of(provider.upload, JOB, conversion := created(provider), source)

    assert (trouble.scope, trouble.error.code) == ("final", "source_too_large")
    assert [request.status for request in requests_about(sandbox, "upload", conversion.remote_id)] == [400]


@pytest.mark.parametrize(
    ("body", "code", "message"),
    [
        ({"detail": f"No plan for {KEY}"}, "http_422", "No plan for [key]"),
        ({"detail": {"code": "PLAN", "message": "No plan"}}, "PLAN", "No plan"),
        ({"detail": [{"loc": ["body", "name"], "msg": "Too long"}, "Odd"]}, "http_422", "body.name: Too long; Odd"),
        ({"error": {"code": "PLAN", "message": "No plan", "detail": "It ended"}}, "PLAN", "No plan (It ended)"),
        ({"error": "No plan", "detail": {"pages": 9}}, "http_422", "No plan ({'pages': 9})"),
    ],
)
def test_an_errors_detail_is_passed_on(body, code, message):
    with serving(lambda request: (422, body)) as url:
        error = trouble_of(connect(url, KEY).create, JOB, new_conversion()).error

    assert (error.code, error.message) == (code, message)


def test_a_wrong_base_url_is_named_whatever_code_its_404_has():
    with serving(lambda request: (404, {"code": "NO_ROUTE", "retryable": False})) as url:
        provider = connect(url, KEY)
        assert trouble_of(provider.read, "task").scope == "service"
        assert trouble_of(provider.running, ()).error.code == "http_404"


def test_retry_after_is_heard_even_while_a_404_is_being_checked(sandbox, provider):
    sandbox.inject("list_waiting", "status", status=429, retry_after=7)

    assert trouble_of(provider.read, "no-such-task").retry_after == 7


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "120"}, 120),
        ({"Retry-After": "Tue, 01 Jan 2030 00:01:30 GMT", "Date": "Tue, 01 Jan 2030 00:00:00 GMT"}, 90),
        ({"Retry-After": "soon"}, 1),
        ({"Retry-After": "9" * 400}, 3600),
    ],
)
def test_retry_after_is_read_in_each_form(headers, seconds):
    with serving(lambda request: (429, b"", headers)) as url:
        assert trouble_of(connect(url, KEY).read, "task").retry_after == seconds


def test_a_date_to_retry_after_needs_no_date_header():
    with serving(lambda request: (503, b"", {"Retry-After": formatdate(time.time() + 600, usegmt=True)})) as url:
        assert 500 < trouble_of(connect(url, KEY).read, "task").retry_after <= 600


@pytest.mark.parametrize(
    ("fault", "details", "puts"),
    [
        ("lose_answer", {}, 1),
        ("cut", {}, 2),
        ("stall", {}, 2),
        ("garbage", {"body": "html"}, 2),
        ("garbage", {"body": "empty"}, 2),
        ("status", {"status": 403}, 2),
    ],
)
def test_a_doubtful_upload_is_asked_about_and_sent_again_only_if_need_be(sandbox, provider, fault, details, puts):
    conversion = created(provider)
    sandbox.inject("upload", fault, **details)

    connect(sandbox.base_url, sandbox.api_key, stall_seconds=1 if fault == "stall" else 30).upload(
        JOB, conversion, source
    )

    assert next(task for task in sandbox.tasks() if task.uuid == conversion.remote_id).uploaded
    assert len(requests_about(sandbox, "upload", conversion.remote_id)) == puts


def test_a_task_cancelled_before_its_upload_ends_as_cancelled(sandbox, provider):
    sandbox.cancel((conversion := created(provider)).remote_id)

    provider.upload(JOB, conversion, source)

    assert provider.launch(JOB, conversion, None).error["code"] == "task_cancelled"


@pytest.mark.parametrize(("ranges", "cuts", "last_status"), [(True, 7, 206), (False, 2, 200)])
def test_a_cut_download_goes_on_or_starts_again(sandbox, provider, ranges, cuts, last_status):
    sandbox.configure(ranges=ranges)
    sandbox.finish(remote_id := launched(provider))
    sandbox.set_result(PDF)
    sandbox.inject("download", "cut", times=cuts)

    provider.download(remote_id, file := io.BytesIO())

    assert file.getvalue() == PDF
    assert requests_about(sandbox, "download", remote_id)[-1].status == last_status


def test_a_download_that_gets_nowhere_gives_its_worker_back(sandbox, provider):
    sandbox.configure(ranges=False)
    sandbox.finish(remote_id := launched(provider))
    sandbox.inject("download", "cut", times=None)

    assert trouble_of(provider.download, remote_id, io.BytesIO()).scope == "job"


def test_storage_that_caps_its_ranges_truncates_nothing():
    def answer(request):
        if request.path.endswith("/download-urls"):
            return 200, {"get_url": f"{url}/file"}
        if "Range" not in request.headers:
            return 200, b"01", {"Content-Length": 10}
        start = int(request.headers["Range"].removeprefix("bytes=").rstrip("-"))
        return 206, b"0123456789"[start : start + 2], {"Content-Range": f"bytes {start}-{start + 1}/10"}

    with serving(answer) as url:
        connect(url, KEY).download("task", file := io.BytesIO())

    assert file.getvalue() == b"0123456789"


def test_the_services_own_words_lose_the_key_and_signatures():
    words = f"Key {KEY} can't read https://files.example/a?Signature=canary-signature today"

    def answer(request):
        if request.path.endswith("/observation"):
            return 200, {"preview": [{"text": words}], "pages": 3}
        if request.path.endswith("/failed"):
            return 200, {"uuid": "failed", "status": "failed", "error": {"code": "OCR", "message": words}}
        return 401, {"error": words}

    with serving(answer) as url:
        provider = connect(url, KEY)
        told = [provider.observe("task"), provider.read("failed").error, str(trouble_of(provider.read, "task"))]
        # A key this short is no secret, and hiding it would spoil ordinary words.
        assert "today" in connect(url, "to").read("failed").error["message"]

    for each in told:
        assert "Key [key] can't read https://files.example/a today" in json.dumps(each)


def test_the_key_follows_no_redirect():
    strays = []
    with (
        serving(lambda request: strays.append(request) or (200, {})) as elsewhere,
        serving(lambda request: (307, b"", {"Location": elsewhere})) as url,
    ):
        assert trouble_of(connect(url, KEY).read, "task").error.code == "http_307"
    assert strays == []
