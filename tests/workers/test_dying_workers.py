"""Workers are killed, crash, freeze and restart. Nothing is paid twice, and nothing is stranded."""

import signal
import sys
from datetime import datetime
from itertools import product
from pathlib import Path

import psutil
import pytest
from pytest_celery import CeleryTestWorker

from docferry.model.steps import STEPS
from tests.support.processes import is_alive
from tests.support.stack import all_delivered, delivered, failed, reaches
from tests.support.waiting import until

CRASHING_WORKER = (sys.executable, Path(__file__).parents[1] / "support" / "crashing_worker.py")
REQUESTS = ("create", "upload_urls", "upload", "launch", "read", "download_urls", "download")


def assert_each_paid_once(stack, documents):
    stats = stack.sandbox.stats()
    assert (stats.charges, stats.charged_twice) == (documents, 0)
    assert stack.status.holders == []
    assert list(stack.out.rglob(".docferry-work*")) == []


def test_a_process_killed_at_each_boundary_of_each_step_costs_nothing(stack):
    names = [f"{step}-{when}-SIGKILL.pdf" for step, when in product(STEPS, ("before", "after", "written"))]
    stack.sandbox.configure(slots=15, base_seconds=0.3)
    stack.spawn(*CRASHING_WORKER, DOCFERRY_SLOTS=15)

    all_delivered(stack.submit_many([stack.document(name) for name in names]))

    assert {path.name for path in stack.folder.glob("died-*")} == {f"died-{name}" for name in names}
    assert len(stack.sandbox.tasks()) == 15
    assert_each_paid_once(stack, 15)


@pytest.mark.worker("--concurrency", "11", DOCFERRY_SLOTS=14)
def test_another_worker_carries_on_after_one_is_killed_in_the_middle_of_every_request(stack, celery_setup):
    stack.sandbox.configure(slots=14)
    names = [f"{request}.{when}.pdf" for request, when in product(REQUESTS, ("before", "after"))]
    for name in names:
        request, when, _ = name.split(".")
        stack.sandbox.inject(request, "gate", match=f"{request}.{when} [", when=when)
    batch = stack.submit_many([stack.document(name) for name in names])
    until(lambda: len(stack.sandbox.gated()) == len(names))
    stack.add_worker()
    stack.wait_for_workers(2)

    celery_setup.worker.kill()
    killed_at = stack.client.ledger.reports.now()
    # The ledger's own deadlines, which no load on this machine can stretch.
    due = stack.redis.client.zrange(f"docferry:account:{stack.status.id}:due", 0, -1, withscores=True)
    assert max(at for _, at in due) <= killed_at + 5000
    stack.sandbox.open_gates()

    all_delivered(batch)
    assert_each_paid_once(stack, len(names))


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.worker("--concurrency", "4", DOCFERRY_SLOTS=5)
def test_a_frozen_worker_that_wakes_can_change_nothing(stack, celery_setup, when):
    stack.sandbox.configure(slots=5)
    requests = ("create", "upload", "launch", "read", "download")
    for request in requests:
        stack.sandbox.inject(request, "gate", match=f"{request} [", when=when)
    sleeper = celery_setup.worker.container
    batch = stack.submit_many([stack.document(f"{request}.pdf") for request in requests])
    until(lambda: len(stack.sandbox.gated()) == len(requests))
    sleeper.freeze()
    stack.add_worker()
    all_delivered(batch)
    for job in batch.jobs:
        job.output.write_text("edited by its reader")
    stack.sandbox.configure(hold=True)
    later = [reaches(stack.submit(f"later-{number}.pdf"), "running") for number in range(5)]

    stack.sandbox.open_gates()
    sleeper.thaw()
    until(lambda: sleeper.logs().count("lease lost") == len(requests))

    assert {slot.job for slot in stack.status.holders} == {job.id for job in later}
    assert [(job.status, job.output.read_text()) for job in batch.jobs] == [("succeeded", "edited by its reader")] * 5
    assert stack.charges == 10


def test_a_cancel_waits_for_a_frozen_launch_and_its_result_is_delivered_if_it_lands(stack, celery_setup):
    stack.sandbox.inject("launch", "gate")
    job = stack.submit()
    until(stack.sandbox.gated)
    celery_setup.worker.container.freeze()
    stack.add_worker()

    assert not job.cancel()
    until(lambda: len(stack.sandbox.requests("read")) >= 1 and not stack.status.holders)
    assert (job.reload().status, stack.charges) == ("ready", 0)
    stack.sandbox.open_gates()

    delivered(job)
    assert stack.charges == 1


@pytest.mark.worker(DOCFERRY_STALL_SECONDS=600)
def test_sigterm_hands_over_transfers_that_would_never_end(stack, celery_setup):
    stack.sandbox.configure(result_bytes=2**21)
    stack.sandbox.inject("upload", "stall", match="up [")
    stack.sandbox.inject("download", "stall", match="down [")
    leaving = celery_setup.worker.container
    batch = stack.submit_many([stack.document("up.pdf", padding=2**21), stack.document("down.pdf")])
    until(lambda: sum(request.fault == "stall" for request in stack.sandbox.requests()) == 2)
    processes = leaving.descendants()

    assert leaving.terminate() == 0

    until(lambda: not any(map(is_alive, processes)))
    assert stack.status.workers == []
    records = stack.client.ledger.connection.records(dict, "job", [job.id for job in batch.jobs])
    assert [record.get("turn") for record in records] == [None, None]
    stack.add_worker()
    all_delivered(batch)
    assert_each_paid_once(stack, 2)


def test_a_rolling_restart_and_a_killed_half_of_a_worker_strand_nothing(stack, celery_setup):
    stack.sandbox.configure(base_seconds=0.3)
    old = celery_setup.worker.container
    batch = stack.submit_many(24)
    until(lambda: stack.charges >= 3)
    new = CeleryTestWorker(stack.add_worker(), celery_setup.app)
    assert old.terminate() == 0
    new.assert_log_exists(" download: ")

    for half in psutil.Process(new.container.pid).children():
        half.kill()

    all_delivered(batch)
    assert_each_paid_once(stack, 24)


def test_a_document_that_crashes_its_worker_fails_only_while_it_is_unpaid(stack):
    stack.spawn(*CRASHING_WORKER)
    unpaid = stack.submit("upload-before-SIGSEGV-always.pdf")
    paid = stack.submit("download-before-SIGSEGV-always.pdf")
    shot = stack.submit("create-before-SIGKILL-always.pdf")

    delivered(stack.submit("harmless.pdf"))
    assert "SIGSEGV" in failed(unpaid, "worker_crashed").error.message
    for job in (paid, shot):
        until(lambda job=job: len((stack.folder / f"died-{job.record.name}").read_text()) >= 4 and job.reload().trouble)

    assert (paid.status, paid.trouble.code) == ("downloading", "worker_crashed")
    assert (shot.status, shot.trouble.code) == ("staging", "worker_lost")
    assert "2 jobs waiting" in stack.wait_for_cause("jobs_in_trouble").message
    assert stack.charges == 2


def test_workers_whose_clocks_are_minutes_apart_work_as_one(stack):
    stack.sandbox.configure(base_seconds=0.2)
    (stack.folder / "sitecustomize.py").write_text(
        "import os, time, time_machine\ntime_machine.travel(time.time() + int(os.environ['SKEW'])).start()"
    )
    workers = [stack.add_worker(PYTHONPATH=stack.folder, SKEW=seconds) for seconds in (540, -540)]
    stack.wait_for_workers(2)

    all_delivered(stack.submit_many(12, start_timeout=300))

    ahead, behind = (datetime.fromisoformat(worker.logs().splitlines()[-1].split()[0]) for worker in workers)
    assert (ahead - behind).total_seconds() > 900
    assert stack.sandbox.stats().conflicts_409 == 0
    assert_each_paid_once(stack, 12)


def test_a_hangup_replaces_the_pools_and_leaves_no_process_behind(live):
    delivered(live.submit("before.pdf"))
    supervisor = psutil.Process(live.worker.pid)
    pools, family = supervisor.children(), live.worker.descendants()

    for pool in pools:
        pool.send_signal(signal.SIGHUP)

    until(lambda: not any(map(is_alive, family)))
    delivered(live.submit("after.pdf"))
    assert len(supervisor.children()) == len(pools)
    family = live.worker.descendants()
    assert live.worker.terminate() == 0
    assert not any(map(is_alive, family))
