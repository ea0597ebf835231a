"""A failed task's refund is asked for, whatever goes wrong on the way."""

from tests.support.stack import failed, reaches
from tests.support.waiting import until


def fail(stack, name, refund="available"):
    stack.sandbox.configure(hold=True)
    job = reaches(stack.submit(name), "running")
    stack.sandbox.fail(job.record.remote_id, "OCR_FAILED", "Unreadable", refund=refund)
    return failed(job, "OCR_FAILED")


def refund_becomes(job, state):
    until(lambda: job.reload().to_dict()["refund"] == state)


def asked(stack, job):
    return [request for request in stack.sandbox.requests("refund") if request.uuid == job.record.remote_id]


def test_a_refund_is_asked_for_until_it_is_on_record_and_no_more(live):
    none_due = fail(live, "none.pdf", refund="unavailable")
    cases = [("lose_answer", {}, 1), ("status", {"status": 503, "times": 2}, 3), ("garbage", {}, 2)]
    for fault, details, requests in cases:
        live.sandbox.inject("refund", fault, **details)
        job = fail(live, f"{fault}.pdf")
        refund_becomes(job, "submitted")
        assert len(asked(live, job)) == requests

    assert live.report("show", job.id)["refund"] == "submitted"
    assert job.timeline()[-1]["event"] == "refund_submitted"
    assert (none_due.reload().to_dict()["refund"], asked(live, none_due)) == ("unavailable", [])

    live.sandbox.inject("refund", "status", status=400, code="NOT_ELIGIBLE", retryable=False)
    refund_becomes(fail(live, "refused.pdf"), "refused")
    assert live.sandbox.stats().refunds == len(cases)


def test_status_names_a_refund_that_keeps_failing_until_it_is_on_record(live):
    live.sandbox.inject("refund", "status", status=503, times=None)
    job = fail(live, "book.pdf")

    assert f"docferry show {job.id}" in live.wait_for_cause("refunds_failing").action
    assert live.run("status", "--check").returncode == 1

    live.sandbox.clear_faults()
    refund_becomes(job, "submitted")
    assert (live.status.causes, live.status.backlogs["refund"].owed) == ([], 0)


def test_a_worker_killed_while_asking_neither_loses_a_refund_nor_repeats_it(live):
    live.sandbox.inject("refund", "gate", when="after", match="heard")
    live.sandbox.inject("refund", "drop", times=None, match="dropped")
    dropped, heard = fail(live, "dropped.pdf"), fail(live, "heard.pdf")
    until(lambda: live.sandbox.gated() and asked(live, dropped))
    live.worker.kill()
    assert [job.reload().to_dict()["refund"] for job in (dropped, heard)] == ["available"] * 2

    live.sandbox.clear_faults()
    live.add_worker("--only", "control")

    refund_becomes(dropped, "submitted")
    refund_becomes(heard, "submitted")
    assert (len(asked(live, heard)), live.sandbox.stats().refunds) == (1, 2)


def test_a_summary_counts_a_failed_task_as_charged_as_the_service_does(live):
    live.sandbox.configure(fail_tasks=True)

    batch = live.submit_many([live.document(pages=3)]).wait(60)

    assert batch.summary.pages_charged == live.sandbox.stats().pages_charged == 3
    assert live.submit_many([live.document(pages=3)]).summary.pages_charged == 0
