"""`docferry doctor --live`, against the sandbox's habits and a server with others."""

import json
import re
from dataclasses import asdict
from pathlib import Path

import pytest

from docferry.local.first_contact import make_contact
from docferry.settings import Settings
from tests.providers.direct import connect, serving
from tests.providers.test_other_server import Vendor
from tests.support.stack import API_KEY
from tests.support.waiting import PATIENCE, until

FREE = ["key", "errors", "lists", "create", "find", "upload"]
PAID = ["launch", "relaunch", "poll", "download"]


@pytest.fixture
def sandbox(embedded, monkeypatch):
    monkeypatch.setattr("docferry.providers.pdfcraft.live.trial._POLL_SECONDS", 0.02)
    return embedded.sandbox


def contact(sandbox, pay=False, patience=PATIENCE):
    settings = Settings.load(pdfcraft_base_url=sandbox.base_url, pdfcraft_api_key=API_KEY)
    found = make_contact(settings, pay, patience, lambda text: None)
    assert_publishable(json.dumps(asdict(found)), sandbox)
    return found


def assert_publishable(text, sandbox):
    private = [API_KEY, "://", "127.0.0.1", ".pdf", *(task.uuid for task in sandbox.tasks())]
    assert [each for each in private if each in text] == []


def seen(found, row):
    [value] = [value for name, value in found.unknowns.items() if row in name]
    return value


def faults(found):
    return {each.check: f"{each.level}: {each.message}" for each in found.findings if each.level != "ok"}


def test_it_is_free_and_prints_each_row_of_the_contract(embedded, sandbox):
    sandbox.occupy()
    result = embedded.run("doctor", "--live", PATH="")

    assert result.returncode == 0, result.stdout + result.stderr
    assert re.findall(r"^ok +(\w+)", result.stdout, flags=re.MULTILINE) == FREE
    contract = (Path(__file__).parents[2] / "docs" / "vendor-contract.md").read_text()
    table = contract.partition("## What is not known")[2].partition("\n## ")[0]
    documented, printed = (re.findall(r"^\| (.*?) \|", text, flags=re.MULTILINE)[2:] for text in (table, result.stdout))
    assert printed == documented
    assert_publishable(result.stdout + result.stderr, sandbox)
    assert (sandbox.requests("launch"), sandbox.stats().key_leaks) == ([], 0)


def test_pay_says_so_first_and_converts_one_page(embedded, sandbox):
    sandbox.configure(convert=True)
    sandbox.inject("list_running", "gate")
    command = embedded.start("doctor", "--live", "--pay", "--json")
    until(sandbox.gated)
    assert "converts one page, and account default pays" in command.logs()
    sandbox.open_gates()

    assert command.wait() == 0
    report = json.loads(command.logs().partition("\n")[2])
    assert [(each["check"], each["level"]) for each in report["findings"]] == [(name, "ok") for name in FREE + PAID]
    assert (sandbox.stats().charges, sandbox.stats().pages_charged) == (1, 1)
    assert_publishable(command.logs(), sandbox)


def test_each_habit_shows_in_its_row(sandbox):
    usual = contact(sandbox)
    sandbox.configure(error_envelope="top-level", list_order="oldest", page_size=3, ranges=False, upload_deadline=600)
    other = contact(sandbox)
    sandbox.configure(error_envelope="bare", list_order="shuffled", result_lifetime=3 * 86400)
    third = contact(sandbox, pay=True)

    assert [faults(each) for each in (usual, other, third)] == [{}, {}, {}]
    envelopes = [seen(each, "envelope") for each in (usual, other, third)]
    assert envelopes == ["{error {code, message}}", "{code, message}", "{}"]
    assert "a wrong key: 401 SANDBOX_UNAUTHORIZED" in seen(usual, "Error codes")
    assert "an unknown task: 404 without a code" in seen(third, "Error codes")
    assert "a create: 201; the upload: 200 with an ETag" in seen(usual, "2xx")
    assert seen(usual, "second PUT") == "412 SANDBOX_ALREADY_UPLOADED"
    assert seen(usual, "order") == "of two new tasks, the newer came first"
    assert seen(usual, "empty list") == "an empty list is {transforms}"
    assert seen(usual, "Statuses") == "tasks had these statuses: waiting_for_upload"
    assert re.search("the older came first.*wasn't the last had 3", seen(other, "order"))
    assert ("yes (206)" in seen(usual, "ranges"), "no (200)" in seen(other, "ranges")) == (True, True)
    assert seen(other, "deadlines") == "waiting_for_upload: 9999-99-99T99:99:99.999Z, in 10 min"
    assert "succeeded: 9999-99-99T99:99:99.999Z, in 3 d" in seen(third, "deadlines")
    assert seen(usual, "credit").startswith("not seen")


def test_lost_answers_and_a_rate_limit_cost_one_page(sandbox):
    for operation in ("create", "upload", "launch"):
        sandbox.inject(operation, "lose_answer")
    sandbox.inject("list_finished", "status", status=429, retry_after=1)
    sandbox.inject("observation", "status", times=None, status=500)
    found = contact(sandbox, pay=True)
    assert (faults(found), sandbox.stats().charges) == ({}, 1)
    assert seen(found, "observation").startswith("500")
    assert re.match(r"1 of \d+ answers had the status 429; Retry-After: 1;", seen(found, "Limits"))


def test_no_credit_and_no_slot_are_reported_unpaid(sandbox):
    sandbox.configure(credit=0)
    found = contact(sandbox, pay=True)
    assert "402 OOMOL_INSUFFICIENT_CREDIT" in seen(found, "empty credit")
    assert "Nothing was paid" in faults(found)["launch"]

    sandbox.configure(credit=None, slots=0)
    found = contact(sandbox, pay=True)
    assert "409 TRANSFORM_CONCURRENCY_LIMIT" in faults(found)["launch"]
    assert (seen(found, "empty credit").startswith("not seen"), sandbox.stats().charges) == (True, 0)


def test_a_task_that_fails_is_refunded(embedded, sandbox):
    sandbox.configure(hold=True)
    command = embedded.start("doctor", "--live", "--pay")
    until(lambda: len([each for each in sandbox.requests("observation") if each.status]) == 2)
    sandbox.fail(sandbox.requests("launch")[0].uuid, message=f"{API_KEY} can't read http://storage/secret.pdf")

    assert (command.wait(), sandbox.stats().refunds) == (1, 1)
    assert "ended as failed (SANDBOX_FAILURE). A refund was asked for" in command.logs()
    assert "| The answer to a refund | 200 {refund_status} |" in command.logs()
    assert "running: {status, progress {stage, pages_done, pages}}" in command.logs()
    assert_publishable(command.logs(), sandbox)


def test_a_wrong_result_and_a_task_that_never_ends_fail(sandbox):
    sandbox.set_result(b"not an archive at all")
    assert faults(contact(sandbox, pay=True)) == {"download": "failed: The result isn't a ZIP with document.md."}
    sandbox.configure(hold=True)
    assert "paid for, and is still running" in faults(contact(sandbox, pay=True, patience=0))["poll"]


@pytest.mark.parametrize(
    ("operation", "fault", "check"),
    [
        ("api", {"fault": "status", "status": 401, "code": API_KEY, "message": API_KEY}, "key"),
        ("api", {"fault": "drop"}, "key"),
        ("list_finished", {"fault": "garbage"}, "lists"),
        ("read", {"fault": "status", "status": 404, "code": "http://storage/a.pdf"}, "create"),
        ("upload", {"fault": "garbage"}, "upload"),
    ],
)
def test_nothing_is_paid_after_a_free_check_fails(sandbox, operation, fault, check):
    sandbox.inject(operation, times=None, **fault)
    found = contact(sandbox, pay=True)
    assert (found.findings[-1].check, found.findings[-1].level, sandbox.requests("launch")) == (check, "failed", [])


def test_a_service_that_forgets_names_fails():
    vendor = Vendor()

    def api(request):
        return (404, {"detail": "Not found"}) if re.search(r"/[0-9a-f-]{36}$", request.path) else vendor.api(request)

    with serving(api) as url:
        settings = Settings.load(pdfcraft_base_url=f"{url}/other/base", pdfcraft_api_key="k")
        found = make_contact(settings, True, 0, lambda text: None)
    assert "a bad field 200" in faults(found)["errors"]
    assert "a lost task can't be found" in faults(found)["find"]
    assert (seen(found, "envelope").split("; ")[:2], vendor.launches) == (["no JSON object", "{detail}"], [])


@pytest.mark.parametrize("empty", [{}, {"transforms": None}, {"next_cursor": None}])
def test_an_empty_list_that_workers_can_read_passes(empty):
    with serving(lambda request: (200, empty)) as url:
        assert connect(url, "k").running(()) == {}
        found = make_contact(Settings.load(pdfcraft_base_url=url, pdfcraft_api_key="k"), False, 0, lambda text: None)
    assert faults(found).keys() == {"errors", "create"}


def test_a_wrong_call_asks_nothing(embedded, sandbox):
    calls = [
        (["--pay"], {}, "goes with --live"),
        (["--live", "--local"], {}, "not both"),
        (["--live"], {"PDFCRAFT_API_KEY": None}, "needs account default's API key"),
        (["--live"], {"DOCFERRY_SANDBOX": 1}, "Unset DOCFERRY_SANDBOX"),
        (["--live"], {"DOCFERRY_ACCOUNT": "refabric", **sandbox.refabric_env()}, "only PDF Craft"),
    ]
    for options, env, complaint in calls:
        result = embedded.run("doctor", *options, **env)
        assert (result.returncode, complaint in result.stderr) == (2, True)
    assert sandbox.requests() == []
