"""When nothing is finishing, the commands say why, and what to do."""

import json
import re

from tests.support.stack import delivered, reaches


def stalled(stack):
    """The first line of a `status --check` that fails."""
    result = stack.run("status", "--check")
    assert result.returncode == 1, result.stdout
    return result.stdout.splitlines()[0]


def backdate_launch(stack, milliseconds):
    (key,) = stack.redis.client.keys("docferry:account:*:conversion:*")
    record = json.loads(stack.redis.client.get(key))
    stack.redis.client.set(key, json.dumps(record | {"launched": record["launched"] - milliseconds}))


def test_submit_wait_and_status_say_that_no_worker_is_alive(stack):
    submitted = stack.run("submit", stack.document(), "--to", "epub", "--out", "out")
    waited = stack.run("wait", "--timeout", "0")

    assert (submitted.returncode, waited.returncode) == (0, 1)
    for said in (submitted.stderr, waited.stderr, stalled(stack)):
        assert re.search("No worker is alive.*`docferry worker`", said)


def test_status_opens_with_a_pause_a_strangers_tasks_and_an_overdue_task(live):
    live.wait_for_workers()
    live.sandbox.configure(hold=True)
    live.sandbox.occupy(3)
    strangers = [task.uuid for task in live.sandbox.tasks()]
    live.client.pause()
    job = live.submit()
    assert re.search("paused.*`docferry resume`", stalled(live))

    live.client.resume()
    live.wait_for_cause("slots_foreign")
    line = stalled(live)
    assert all(re.search(rf"Someone else's.*{uuid} for \d+ s.*Wait", line) for uuid in strangers)

    live.sandbox.finish()
    reaches(job, "running")
    assert live.run("status", "--check").returncode == 0

    backdate_launch(live, 3 * 3600 * 1000)
    assert re.search(rf"{job.record.remote_id} \(book.pdf\) has held a slot for 3 h.*support", stalled(live))

    live.sandbox.finish()
    delivered(job)
    result = live.run("status", "--check")
    assert (result.returncode, "!" in result.stdout) == (0, False)


def test_launches_stop_while_the_service_fails_every_task(live):
    live.sandbox.configure(fail_tasks=True)
    batch = live.submit_many(20)
    live.wait_for_cause("tasks_failing")
    assert re.search(r"tasks in a row have failed.*SANDBOX_OUTAGE.*`docferry resume b\w+`", stalled(live))
    assert live.charges < 10

    live.sandbox.configure(fail_tasks=False)
    live.client.resume()
    assert batch.wait(60).summary.counts["delivered"] > 10
