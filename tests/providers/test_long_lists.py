"""Real workers on an account with a long history, a rate limit, or tasks that docferry can't make sense of."""

from collections import Counter

from tests.support.stack import all_delivered, delivered, reaches
from tests.support.waiting import until


def pages_read(sandbox):
    return [request for request in sandbox.requests("list_finished") if request.status == 200 and request.listed]


def only_reconciles(status):
    return [cause.code for cause in status.causes] == ["reconciling"] and not status.stalled


def test_reconciling_outlasts_a_rate_limit_and_its_worker_while_paid_results_are_collected(stack):
    sandbox = stack.sandbox
    sandbox.configure(hold=True)
    worker = stack.add_worker()
    paid = reaches(stack.submit("paid.pdf"), "running")
    sandbox.add_finished(5000)
    sandbox.configure(requests_per_second=5)

    stack.redis.restart()
    unpaid = stack.submit("unpaid.pdf")
    until(lambda: pages_read(sandbox))
    sandbox.configure(hold=False)
    delivered(paid)
    assert " tasks read in " in stack.wait_for_cause("reconciling").message
    until(lambda: only_reconciles(stack.status))
    worker.kill()
    assert (unpaid.reload().status, len(pages_read(sandbox)) < 50) == ("queued", True)
    stack.add_worker()
    delivered(unpaid)

    # Only the page that the worker died with can have been read twice.
    assert 50 <= len(pages_read(sandbox)) <= 52
    statuses = Counter(request.status for request in sandbox.requests())
    assert 0 < statuses[429] <= 10
    assert (stack.charges, stack.status.causes) == (2, [])


def test_reconciling_starts_again_if_the_service_refuses_its_cursor(stack):
    sandbox = stack.sandbox
    sandbox.add_finished(250)
    sandbox.inject("list_finished", "gate")
    sandbox.inject("list_finished", "status", status=400, code="BAD_CURSOR", times=3)
    stack.add_worker()
    job = stack.submit()
    until(sandbox.gated)
    sandbox.open_gates()

    delivered(job)

    pages = pages_read(sandbox)
    assert [len(page.listed) for page in pages] == [100, 100, 100, 50]
    assert pages[0].listed == pages[1].listed


def test_tasks_with_an_unknown_status_hold_up_only_their_own_jobs_and_are_paid_for_once(live):
    sandbox = live.sandbox
    all_delivered(live.submit_many(old := live.documents(3, "old")))
    odd = [task.uuid for task in sandbox.tasks()]
    for uuid in odd:
        sandbox.set_status(uuid, "archived")
    live.empty_the_store()
    live.redis.client.flushall()

    waiting = live.submit_many(old, out=live.folder / "elsewhere")
    all_delivered(live.submit_many(live.documents(4, "new")))

    until(lambda: live.status.troubled_count == 3 and not live.status.holders)
    assert "archived" in live.wait_for_cause("jobs_in_trouble").message
    assert {job.trouble.code for job in live.status.troubled} == {"unknown_status"}
    for uuid in odd:
        sandbox.set_status(uuid, None)
    all_delivered(waiting)
    assert (live.charges, len(sandbox.tasks())) == (7, 7)


def test_a_launch_in_doubt_that_shows_an_unknown_status_is_not_sent_again_and_gives_its_slot_back(live):
    sandbox = live.sandbox
    sandbox.inject("launch", "lose_answer")
    sandbox.inject("read", "gate")
    job = live.submit()
    (blocked,) = until(sandbox.gated)
    sandbox.set_status(blocked.uuid, "under_review")
    sandbox.open_gates()

    until(lambda: job.reload().trouble and job.trouble.code == "unknown_status" and not live.status.holders)
    sandbox.set_status(blocked.uuid, None)

    delivered(job)
    assert len(sandbox.requests("launch")) == 1
