"""A destination or a source that never answers, and queues that nobody serves."""

import os
import re
import signal
import subprocess
import sys
import threading

import pytest

from docferry.files.results.receipts import receipt_name
from docferry.ledger import Ledger
from docferry.model import causes
from docferry.monitoring.metrics import exposition
from docferry.settings import Settings
from docferry.tasks.keeper import INTERRUPT, LeaseKeeper
from docferry.tasks.runner import Runner
from docferry.tasks.step import Interrupted
from docferry.workers.celery_app import App
from tests.ledger.bench import Bench
from tests.support.clockwork import Clockwork
from tests.support.s3 import bucket, server  # noqa: F401
from tests.support.stack import all_delivered, delivered, reaches
from tests.support.waiting import PATIENCE, until


def hangs_at(stack, location):
    until(lambda: any(f"can't use {location}" in job.trouble.message for job in stack.status.troubled))
    assert "it doesn't answer" in stack.wait_for_cause("jobs_in_trouble").message


def test_a_dead_folder_is_given_up_and_other_folders_go_on(stack):
    """Reading a pipe that nobody writes to waits as reading a dead mount does."""
    stack.env["DOCFERRY_STALL_SECONDS"] = "1"
    dead = stack.folder / "dead"
    waiting = stack.submit_many(stack.documents(8, prefix="dead"), out=dead)
    pipes = [dead / receipt_name(job.record.target) for job in waiting.jobs]
    for pipe in pipes:
        pipe.parent.mkdir(parents=True, exist_ok=True)
        os.mkfifo(pipe)
    stack.add_worker()

    all_delivered(stack.submit_many(8))
    hangs_at(stack, dead)
    assert stack.charges == 8

    for pipe in pipes:
        pipe.unlink()
    all_delivered(waiting)
    assert stack.charges == 16


def test_a_frozen_object_store_holds_up_only_its_own_sources_and_results(stack, bucket):  # noqa: F811
    stack.env["DOCFERRY_STALL_SECONDS"] = "1"
    stack.sandbox.configure(hold=True)
    paid = stack.submit("paid.pdf", out=f"{bucket.url}/out")
    stack.add_worker()
    reaches(paid, "running")
    stack.client.pause()
    source = bucket.put("in/remote.pdf", stack.document("remote.pdf").read_bytes())
    unpaid = stack.client.submit(source, to="markdown", out=stack.out)

    server().freeze()
    try:
        stack.client.resume()
        stack.sandbox.configure(hold=False)
        stack.sandbox.finish()
        hangs_at(stack, f"{bucket.url}/out")
        hangs_at(stack, source)
        all_delivered(stack.submit_many(4))
        stack.expire_results()
        # Three crashes would fail a job.
        assert not any("worker_crashed" in str(job.reload().timeline()) for job in (paid, unpaid))
    finally:
        server().thaw()

    assert [delivered(job).status for job in (paid, unpaid)] == ["succeeded"] * 2
    assert stack.charges == 6


def test_a_cancelled_consumer_is_named_by_the_status_and_the_metrics(live, monkeypatch):
    monkeypatch.setattr(causes, "STANDSTILL", 1)
    delivered(live.submit("first.pdf"))
    account = live.client.account()
    with App(live.client.settings) as app:
        queue = f"{account.id}.{account.key_fingerprint}.upload"
        until(lambda: app.control.cancel_consumer(queue, reply=True, timeout=5, limit=2))

    def named():
        live.submit(f"{os.urandom(4).hex()}.pdf")
        return next((cause for cause in live.status.causes if "upload step" in cause.message), None)

    assert "docferry worker --only transfers" in until(named).action
    until(lambda: b'cause="queue_unserved"} 1' in exposition(live.client.ledger))


@pytest.fixture
def keeper():
    handler, keeper = signal.getsignal(INTERRUPT), LeaseKeeper(stall_seconds=30)
    keeper.enter_pool_process()
    yield keeper
    signal.signal(INTERRUPT, handler)


def look_meanwhile(keeper):
    (thread := threading.Thread(target=keeper.look)).start()
    thread.join()


def test_a_step_is_interrupted_when_its_lease_is_lost_but_not_when_it_has_just_ended_it(stack, keeper):
    bench = Bench(Clockwork(stack.redis))
    job = bench.submit()
    with keeper.holding(lease := bench.lease_for("create")):
        result = lease.created("task")
        look_meanwhile(keeper)

    lease = bench.work.claim(bench.account, job, result.fence, "upload")
    bench.cancel(job)
    with pytest.raises(Interrupted), keeper.holding(lease):
        look_meanwhile(keeper)


def test_a_hang_is_noticed_on_time_however_busy_other_threads_are(tmp_path):
    """As a tracer's exporter is. The step waits for a pipe, and its lease can't even be renewed."""
    os.mkfifo(tmp_path / "dead")
    program = """
import sys, threading, time
from types import SimpleNamespace
from docferry.files import locations
from docferry.tasks.keeper import LeaseKeeper

def spin():
    while True:
        pass

def watch():
    while True:
        time.sleep(0.1)
        try:
            keeper.look()
        except OSError:
            pass

def renew(progressed):
    raise OSError

job = SimpleNamespace(id="job", step="upload", trouble=None)
record = lambda trouble: print(trouble.scope, trouble, flush=True)
lease = SimpleNamespace(job=job, ending=threading.Event(), renew=renew, record_failure=record)
keeper = LeaseKeeper(stall_seconds=0.1)
keeper.enter_pool_process()
for target in (spin, watch):
    threading.Thread(target=target, daemon=True).start()
with keeper.holding(lease), locations.reaching(sys.argv[1]):
    open(sys.argv[1])
"""
    ended = subprocess.run([sys.executable, "-c", program, tmp_path / "dead"], capture_output=True, timeout=PATIENCE)
    assert re.fullmatch(rb"hang Host .* can't use .*/dead: it doesn't answer.\n", ended.stdout), ended.stderr


def test_the_thread_that_renews_leases_outlives_an_unexpected_error(stack, monkeypatch, caplog):
    looks = []

    def look(keeper):
        looks.append(keeper)
        if len(looks) == 1:
            raise ZeroDivisionError

    monkeypatch.setattr(LeaseKeeper, "look", look)
    runner = Runner(settings := Settings.load(redis_url=stack.redis.url, sandbox=True), Ledger(settings))
    runner._start_keeper()

    until(lambda: len(looks) > 1)
    assert "ZeroDivisionError" in caplog.text
