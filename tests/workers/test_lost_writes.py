"""Redis restarts, forgets its last writes, or forgets everything."""

import shutil

import psutil
import pytest

from docferry import ConfigurationError, LedgerUnavailable
from tests.support.stack import REDIS_PASSWORD, all_delivered, delivered, failed, reaches
from tests.support.waiting import until


def back_up(stack):
    stack.redis.kill("SIGTERM")
    shutil.copytree(stack.redis.folder / "appendonlydir", stack.folder / "backup")
    stack.redis.start()


def roll_back(stack):
    stack.redis.kill()
    shutil.rmtree(stack.redis.folder / "appendonlydir")
    shutil.copytree(stack.folder / "backup", stack.redis.folder / "appendonlydir")
    stack.redis.start()


def test_workers_and_waiters_ride_out_restarts(live, celery_setup):
    live.sandbox.configure(base_seconds=0.2)
    batch = live.submit_many(15)
    until(lambda: live.charges)
    pools = psutil.Process(live.worker.pid).children()
    for charges in (3, 9):
        until(lambda charges=charges: live.charges >= charges)
        celery_setup.broker.restart()

    all_delivered(batch)
    assert psutil.Process(live.worker.pid).children() == pools
    assert (live.charges, live.status.holders) == (15, [])


def test_a_script_that_a_power_cut_tore_is_never_half_applied(live, celery_setup):
    live.sandbox.configure(hold=True)
    live.client.set_budget("pages", 10)
    job = reaches(live.submit(budget="pages"), "running")
    live.submit("torn.pdf", budget="pages")

    live.redis.tear_log(lambda log: log.index(b"torn.pdf"))
    celery_setup.broker.restart()

    assert [each.id for each in live.client.jobs()] == [job.id]
    assert (live.status.unfinished, live.client.budget("pages")["left"]) == (1, 9)


def test_launches_that_redis_has_lost_are_found_and_collected_despite_a_pause_and_a_cancel(stack):
    stack.sandbox.configure(hold=True, page_size=2, list_order="shuffled")
    batch = stack.submit_many(8)
    back_up(stack)
    worker = stack.add_worker()
    until(lambda: (stack.status.counts["running"], stack.status.counts["ready"]) == (3, 3))
    launched = stack.client.jobs(status="running")
    worker.kill()
    roll_back(stack)
    assert stack.status.counts["queued"] == 8

    stack.client.pause()
    assert not launched[0].cancel()
    stack.add_worker()
    until(lambda: {slot.job for slot in stack.status.holders} == {job.id for job in launched})
    stack.sandbox.configure(hold=False)
    stack.sandbox.finish()
    for job in launched:
        delivered(job)
    assert stack.charges == 3

    stack.client.resume()
    all_delivered(batch)
    assert (stack.charges, len(stack.sandbox.tasks())) == (8, 8)


def test_a_batch_submitted_again_after_a_wipe_pays_for_nothing_twice(live):
    documents = live.documents(9)
    done = delivered(live.submit(documents[0]))
    live.sandbox.configure(hold=True)
    doomed = reaches(live.submit(documents[1]), "running")
    live.sandbox.fail(doomed.record.remote_id, code="BAD_SCAN", refund="not_required")
    failed(doomed, "BAD_SCAN").retry(pay=True)
    reaches(doomed, "running")
    live.submit_many(documents)
    until(lambda: (live.status.counts["running"], live.status.counts["ready"]) == (3, 3))

    live.redis.client.flushall()
    live.sandbox.configure(hold=False)
    live.sandbox.finish()
    batch = all_delivered(live.submit_many(documents))

    assert [job.id for job in batch.jobs if job.already_there] == [done.id]
    # The failed generation and the one that was paid for on purpose; the rest once each.
    assert (live.charges, len(live.sandbox.tasks())) == (10, 10)


def test_a_failed_task_is_not_launched_again_after_a_wipe(live):
    live.sandbox.configure(hold=True)
    job = reaches(live.submit(), "running")
    live.sandbox.fail(job.record.remote_id, code="BAD_SCAN", refund="not_required")
    failed(job, "BAD_SCAN")

    live.redis.client.flushall()

    assert f"docferry retry {job.id} --pay" in failed(live.submit(), "BAD_SCAN").error.message
    assert live.charges == 1


def test_nothing_is_created_until_the_lists_have_been_reconciled(stack):
    stack.sandbox.inject("list_finished", "status", times=None, status=503)
    stack.add_worker()
    job = stack.submit(start_timeout=0.001)
    other = stack.submit("other.pdf")

    stack.wait_for_cause("service_unreachable")
    assert (job.reload().status, other.reload().status, stack.sandbox.tasks()) == ("queued", "queued", [])

    stack.sandbox.clear_faults()
    failed(job, "start_timeout")
    delivered(other)


def test_a_submit_without_redis_says_so_without_the_password(stack):
    client = stack.client
    stack.redis.kill()

    with pytest.raises(LedgerUnavailable) as raised:
        client.submit(stack.document(), to="epub", out=stack.out)

    assert raised.value.retryable
    assert str(stack.redis.port) in raised.value.message
    assert REDIS_PASSWORD not in raised.value.message + stack.run("status").stderr


def test_a_ledger_of_a_newer_format_is_left_alone(stack):
    stack.submit()
    assert stack.redis.client.get("docferry:format") == "3"
    stack.redis.client.set("docferry:format", 4)

    with pytest.raises(ConfigurationError, match="newer docferry"):
        stack.submit("other.pdf")
