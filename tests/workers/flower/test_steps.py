"""What Flower's own pages say of steps, workers and queues, in a real browser."""

import pytest

from tests.support.stack import delivered, failed, reaches
from tests.support.waiting import until


@pytest.fixture
def flower(stack, start_flower):
    """It has asked the one worker, `stack.worker`, for its events."""
    stack.worker = stack.add_worker()
    flower = start_flower(stack)
    flower.wait_for_worker()
    return flower


def states(flower, step):
    tasks = flower.get("/api/tasks", params={"taskname": f"docferry.{step}", "sort_by": "received"}).json()
    return [task["state"] for task in tasks.values()]


def test_steps_say_what_became_of_their_job_and_link_to_it(stack, flower, browser):
    stack.sandbox.configure(hold=True)
    stack.client.pause()
    batch = stack.submit_many(1)
    (job,) = batch.jobs
    browser.get(f"{flower.address}/conversions/job/{job.id}")
    browser.shows(".problem", "The account was paused by hand")
    browser.shows("#facts", f"Result will go to\n{stack.out}/doc-0000/document.md")

    stack.client.resume()
    browser.shows("#waits", "It can't be cancelled. The job is launched, and the service has no cancel")
    assert browser.texts("#cancel") == []
    assert "Nothing to cancel" in flower.get(f"/conversions/batch/{batch.id}/cancel").text
    stack.sandbox.fail(reaches(job, "running").record.remote_id, "BROKEN", "It broke.")
    failed(job, "BROKEN")
    browser.shows("#steps tr:last-child", "job failed")
    assert (states(flower, "upload"), states(flower, "poll")[-1]) == (["SUCCESS"], "FAILURE")

    browser.press("#steps tr:last-child a")
    browser.shows("#task-page .text-bg-danger", "FAILURE")
    browser.press("#its-batch")
    browser.shows("#facts", batch.id)
    browser.get(f"{flower.address}/tasks")
    browser.press("#tasks-table a[href*='/job/']")
    browser.press("#its-batches a")
    browser.shows("#rows", "It broke.")
    assert browser.errors() == []


def test_a_killed_workers_steps_are_lost_and_no_control_pretends_to_stop_one(stack, flower, browser):
    stack.sandbox.inject("upload", "gate", times=None)
    job = stack.submit()
    until(lambda: states(flower, "upload") == ["STARTED"] and stack.sandbox.gated())
    (step,) = flower.get("/api/tasks", params={"state": "STARTED"}).json().values()

    controls = "return [...document.querySelectorAll('main :is(.btn, input)')].filter(e => e.checkVisibility()).length"
    for page in (f"/task/{step['uuid']}", f"/worker/{step['worker']}", f"/worker/{step['worker']}#tab-limits"):
        browser.get(flower.address + page)
        assert browser.execute_script(controls) == 0
    for call in (f"task/revoke/{step['uuid']}", f"worker/shutdown/{step['worker']}"):
        assert flower.post(f"/api/{call}").status_code == 403
    browser.get(f"{flower.address}/broker")
    assert sorted(row.partition(" default@")[0] for row in browser.rows()) == [
        "create, launch, poll",
        "download",
        "upload",
    ]
    browser.get(f"{flower.address}/workers")
    assert (browser.texts("#online"), browser.texts("td.active")) == (["1 worker online"], ["1"])

    # The supervisor starts this pool again at once, under the same name.
    (pool,) = (each for each in stack.worker.descendants() if each.pid == pid_of(flower, step["worker"]))
    pool.kill()
    until(lambda: states(flower, "upload") == ["LOST", "STARTED"])
    stack.worker.kill()
    browser.shows("#rows", "offline")
    until(lambda: (browser.texts("#online"), browser.texts("td.active")) == (["0 workers online"], ["0"]))
    assert states(flower, "upload") == ["LOST", "LOST"]
    assert job.id not in flower.get(f"/worker/{step['worker']}").text
    browser.get(f"{flower.address}/broker")
    browser.shows("#queues", "No queue is in use")

    stack.sandbox.clear_faults()
    stack.sandbox.open_gates()
    stack.add_worker()
    delivered(job)


def pid_of(flower, node):
    return flower.get("/api/workers").json()[node]["stats"]["pid"]
