"""No option of a repeated submit is dropped in silence."""

import io

import pytest

from docferry import DocferryError
from docferry.sandbox.samples import make_pdf
from tests.support.stack import all_delivered, delivered, failed, reaches


def test_a_repeats_budget_holds_what_is_not_launched_and_stops_the_rest(stack):
    stack.documents(5, pages=10)
    first = stack.submit_many(["in"])
    stack.client.set_budget("small", 20)

    again = stack.submit_many(["in"], budget="small")
    stack.add_worker()

    assert again.wait(60).summary.counts == {"delivered": 2, "refused": 3}
    assert [warning["code"] for warning in first.wait(60).summary.warnings] == ["budget_exceeded"] * 3
    assert stack.sandbox.stats().pages_charged == stack.client.budget("small")["spent"] == 20

    stack.client.set_budget("small", 50)
    all_delivered(stack.submit_many(["in"], budget="small"))
    assert (stack.charges, stack.client.budget("small")["left"]) == (5, 0)


def test_a_repeat_moves_its_hold_and_an_unknown_budget_refuses_it(stack):
    for name in ("first", "second"):
        stack.client.set_budget(name, 5)
    job = stack.submit(budget="first")

    with pytest.raises(DocferryError, match="no budget named typo"):
        stack.submit(budget="typo")
    for options in ({"budget": "second"}, {"budget": "second"}, {}):
        stack.submit(**options)

    assert [budget["held"] for budget in stack.client.budgets()] == [0, 1]
    assert job.reload().to_dict()["budget"] == "second"


def test_a_repeats_deadline_applies_unless_the_job_is_launched(live):
    live.sandbox.configure(hold=True, slots=1)
    launched = reaches(live.submit("launched.pdf"), "running")
    waiting = reaches(live.submit("waiting.pdf"), "ready")

    for name in ("launched.pdf", "waiting.pdf"):
        live.submit(name, start_timeout=0.01)

    failed(waiting, "start_timeout")
    live.sandbox.finish()
    assert (delivered(launched).error, live.charges) == (None, 1)


def test_the_same_timeout_again_does_not_put_the_deadline_off(stack):
    deadline = stack.submit(start_timeout=60).record.deadline

    assert stack.submit(start_timeout=60).record.deadline == deadline
    assert stack.submit(start_timeout=600).record.deadline > deadline + 500_000


def test_a_repeats_priority_and_mail_apply(stack):
    stack.submit(priority="high")

    assert stack.submit().to_dict()["priority"] == "high"
    again = stack.submit(priority="low", email="me@example.org").to_dict()
    assert (again["priority"], again["parameters"]["email"]) == ("low", "me@example.org")


def test_a_request_with_a_key_pays_again_only_once(live):
    live.sandbox.configure(hold=True)
    for pay in (False, True):
        job = reaches(live.submit(idempotency_key="order", pay=pay), "running")
        live.sandbox.fail(job.record.remote_id, code="BAD_SCAN")
        failed(job, "BAD_SCAN")

    assert (live.submit(idempotency_key="order", pay=True).status, live.charges) == ("failed", 2)


def test_a_cancel_just_after_a_wipe_says_only_what_is_known(stack):
    worker = stack.add_worker()
    stack.sandbox.configure(hold=True)
    reaches(stack.submit(), "running")
    stack.client.pause()
    certain = stack.submit("other.pdf")
    assert (certain.cancel(), "Nothing was paid" in certain.error.message) == (True, True)
    worker.kill()
    stack.redis.client.flushall()

    job = stack.submit()

    assert (job.cancel(), "Nothing was paid" in job.error.message) == (True, False)
    assert "earlier submit" in job.error.message


def test_an_upload_of_the_wrong_type_is_refused_alone(stack):
    (closed := io.BytesIO(make_pdf("closed"))).close()
    wrong = [("text.pdf", "text"), ("none.pdf", None), ("closed.pdf", closed), (7, b""), b"bare", ("a", b"", "c")]

    batch = stack.submit_many([("first.pdf", make_pdf("first")), *wrong, ("last.pdf", make_pdf("last"))])

    assert [job.source for job in batch.jobs] == ["first.pdf", "last.pdf"]
    assert [warning["code"] for warning in batch.summary.warnings] == ["invalid_request"] * len(wrong)
    assert len(list((stack.home / "store" / "sources").iterdir())) == 2


def test_a_submit_that_is_interrupted_leaves_nothing_in_the_store(stack):
    class Interrupting(io.BytesIO):
        def read(self, size=-1):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        stack.submit_many([("first.pdf", make_pdf("first")), ("second.pdf", Interrupting(b"x"))])

    held = {job.record.source for job in stack.client.jobs()}
    assert {str(path) for path in (stack.home / "store" / "sources").iterdir()} == held
