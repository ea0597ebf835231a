"""The soak's faults. Each that stops work lasts until `status` has named it."""

import json
import os
import shutil
import threading
import time
from contextlib import closing, contextmanager, suppress

import httpx
import psutil

from docferry import LedgerUnavailable
from docferry.files.results.receipts import receipt_name
from docferry.model.job import UNFINISHED
from docferry.workers.celery_app import App
from docferry.workers.outbox import AT_ONCE
from tests.files.intake.builders import endless_pdf, inflating_pdf
from tests.notify.receiver import Receiver
from tests.notify.test_callbacks import Shop
from tests.support.processes import DOCFERRY_IN_1_GIB, RedisServer
from tests.support.s3 import server
from tests.support.stack import address_of
from tests.support.waiting import until
from tests.web.test_stalls import UPLOAD, connect, until_closed

REPORTED_WITHIN = 60
# The fault before may have left launches held back or slowed down.
SLOWEST_JOB = 180
# How many pages another program's tasks add to the list of finished ones.
OLD_PAGES = 50
TENANT = "soak"


def make_durable(redis):
    """What was submitted moves into the log's base file, out of reach of a power cut."""

    def is_idle():
        return not redis.client.info("persistence")["aof_rewrite_in_progress"]

    until(is_idle)
    redis.client.bgrewriteaof()
    until(is_idle)


def succeeds(job):
    assert (job.wait(SLOWEST_JOB).status, job.error) == ("succeeded", None)
    return job


def check_the_figures(stack):
    """Work goes on meanwhile, so each limit must lie between the usage just before and just after it was read."""
    client, charged = stack.client, stack.sandbox.stats().pages_charged

    def usage(**tenant):
        totals = client.usage(**tenant)
        return [sum(total[column] for total in totals) for column in ("charged_pages", "refunded_pages")]

    until(lambda: usage()[0] >= charged, SLOWEST_JOB)
    for limit, tenant in ((client.budget, {}), (client.tenant, {"tenant": TENANT})):
        before, spent, after = usage(**tenant), limit("soak")["spent"], usage(**tenant)
        assert before[0] - after[1] <= spent <= after[0] - before[1]
    assert usage()[0] <= stack.sandbox.stats().pages_charged


class RoomyReceiver(Receiver):
    """It refuses no connection when every worker calls at once."""

    request_queue_size = 256


class Observer(threading.Thread):
    """Reads the status as an operator would, and notes each standstill of a minute that it doesn't explain."""

    def __init__(self, stack):
        super().__init__(daemon=True)
        self.stack, self.status, self.stopping = stack, stack.status, threading.Event()
        self.unreported, self.causes_seen = 0, set()

    def run(self):
        moved = time.monotonic()
        while not self.stopping.wait(0.2):
            with suppress(LedgerUnavailable):
                before, self.status = self.status, self.stack.status
                self.causes_seen.update(cause.code for cause in self.status.causes)
                if before.counts != self.status.counts or not self.status.unfinished:
                    moved = time.monotonic()
                elif time.monotonic() - moved > REPORTED_WITHIN and not self.status.causes:
                    self.unreported, moved = self.unreported + 1, time.monotonic()

    def wait_for_cause(self, *codes):
        until(lambda: not self.status.unfinished or any(each.code in codes for each in self.status.causes), 180)

    def wait_for_deliveries(self, count):
        goal = self.status.counts["succeeded"] + count
        until(lambda: not self.status.unfinished or self.status.counts["succeeded"] >= goal, 180)


class Faults:
    def __init__(self, stack, workers, dice, observer, folders, bucket):
        self.stack, self.workers, self.dice, self.observer, self.folders = stack, workers, dice, observer, folders
        self.bucket = bucket
        #: Each document that a fault has submitted for itself, and its job. They count in the score.
        self.extras = {}

    def kill_worker(self):
        self.dice.choice(self.workers).restart()

    def kill_process(self):
        with suppress(psutil.NoSuchProcess):
            self.dice.choice(until(self.dice.choice(self.workers).descendants)).kill()

    def restart_redis(self):
        self.stack.redis.restart()

    def cut_the_power(self):
        """Redis applies the torn script's first half only at the restart after."""
        self.stack.redis.tear_log(lambda log: len(log) - self.dice.randrange(10_000, 150_000))
        self.observer.wait_for_deliveries(3)
        self.stack.redis.restart()

    def fill_redis(self):
        self.stack.redis.client.config_set("maxmemory", 1)
        self.observer.wait_for_cause("redis_full")
        self.stack.redis.client.config_set("maxmemory", 0)

    def take_folder_away(self):
        """It comes back only when some of its paid results have expired, or nothing else is left to convert."""
        stack, folder = self.stack, self.dice.choice(self.folders)
        folder.rename(stack.folder / "away")
        goal = self.observer.status.counts["succeeded"] + stack.sandbox.options.results_kept + 20

        def only_it_is_left():
            with suppress(LedgerUnavailable):
                return all(job.record.out == str(folder) for job in stack.client.iter_jobs(status=UNFINISHED, page=20))

        until(lambda: self.observer.status.counts["succeeded"] >= goal or only_it_is_left(), 900)
        (stack.folder / "away").rename(folder)

    def limit_the_rate(self):
        """Nothing is launched until a long list has been read, a few pages a second."""
        sandbox = self.stack.sandbox
        sandbox.add_finished(OLD_PAGES * sandbox.options.page_size)
        sandbox.configure(requests_per_second=5)
        began, before = time.time(), self._pages_asked_for()
        self.stack.redis.restart()
        succeeds(self._submit())
        assert self._pages_asked_for() - before >= OLD_PAGES
        assert any(each.status == 429 and each.received_at > began for each in sandbox.requests())
        sandbox.configure(requests_per_second=None)

    def hang_a_folder(self):
        folder = self.dice.choice(self.folders)
        queued = [job.record for job in self.stack.client.iter_jobs(status="queued") if job.record.out == str(folder)]
        pipes = [folder / receipt_name(job.target) for job in queued]
        for pipe in pipes:
            with suppress(FileExistsError):
                os.mkfifo(pipe)
        observer = self.observer
        until(
            lambda: not pipes or any("doesn't answer" in job.trouble.message for job in observer.status.troubled), 180
        )
        for pipe in pipes:
            if pipe.is_fifo():
                pipe.unlink()

    def freeze_a_source(self):
        stack, document = self.stack, self._document()
        source = self.bucket.put(document.name, document.read_bytes())
        stack.client.pause()
        job = self.extras[document] = stack.client.submit(source, to="markdown", out=stack.out, budget="soak")
        server().freeze()
        try:
            stack.client.resume()
            until(lambda: job.reload().trouble and "doesn't answer" in job.trouble.message, SLOWEST_JOB)
            stack.wait_for_cause("jobs_in_trouble")
            succeeds(self._submit())
        finally:
            server().thaw()
        succeeds(job)

    def keep_tasks_running(self):
        """One of them is dated back, since a task isn't overdue for ten minutes or more."""
        stack = self.stack
        stack.sandbox.configure(hold=True)
        extra = self._submit()

        def a_held_job():
            held = {task.uuid for task in stack.sandbox.tasks() if task.launched_at and not task.finished_at}
            return next((job for job in stack.client.jobs(status="running") if job.record.remote_id in held), None)

        job = until(a_held_job, SLOWEST_JOB)
        stack.date_back(job, "launched", seconds=3 * 3600)
        assert job.record.remote_id in stack.wait_for_cause("slot_overdue").message
        stack.sandbox.configure(hold=False)
        succeeds(extra)

    def fail_every_task(self):
        self.stack.sandbox.configure(fail_tasks=True)
        self.observer.wait_for_cause("tasks_failing")
        self.stack.sandbox.configure(fail_tasks=False)

    def fail_without_a_refund(self):
        sandbox = self.stack.sandbox
        sandbox.inject("launch", "gate", match=self._document().stem)
        self._submit(tenant=TENANT)
        (launch,) = until(sandbox.gated, SLOWEST_JOB)
        sandbox.configure(hold=True)
        sandbox.open_gates()

        def fail_one():
            running = [task.uuid for task in sandbox.tasks() if task.status == "running"]
            if launch.uuid in running:
                sandbox.fail(launch.uuid, "SANDBOX_OUTAGE", refund="not_required")
                return True
            for task in running:
                sandbox.finish(task)
            return False

        until(fail_one, SLOWEST_JOB)
        sandbox.configure(hold=False)
        sandbox.finish()

    def cancel_the_consumers(self):
        account = self.stack.client.account()
        queue = f"{account.id}.{account.key_fingerprint}.upload"
        with App(self.stack.client.settings) as app:

            def is_named():
                app.control.cancel_consumer(queue, reply=True, timeout=1)
                status = self.observer.status
                return not status.unfinished or any(cause.code == "queue_unserved" for cause in status.causes)

            until(is_named, 180)
        for worker in self.workers:
            worker.restart()

    def expire_a_result(self):
        """After `limit_the_rate`, so that the list of finished tasks is long."""
        stack, job = self.stack, succeeds(self._submit())
        stack.sandbox.expire(job.record.remote_id)
        (copy,) = until(lambda: list((stack.home / "store" / "kept").rglob(job.record.conversion)))
        shutil.rmtree(copy)
        # It stays the job's result, but is no longer one that can be copied.
        with job.output.open("a") as text:
            text.write("Edited.")
        before = self._pages_asked_for()

        again = stack.submit(stack.folder / "in" / job.record.name, out=stack.folder / "again").wait(SLOWEST_JOB)

        assert (again.status, again.error and again.error.code) == ("failed", "result_expired")
        assert 0 < self._pages_asked_for() - before < OLD_PAGES / 2

    def show_an_unknown_status(self):
        """No result expires meanwhile, since this one can't be fetched."""
        stack, kept = self.stack, self.stack.sandbox.options.results_kept
        stack.sandbox.configure(results_kept=None)
        with self._just_launched() as (job, task):
            stack.sandbox.set_status(task, "archived")
        until(lambda: job.reload().trouble and job.trouble.code == "unknown_status", SLOWEST_JOB)
        until(lambda: job.id not in [slot.job for slot in stack.status.holders])

        succeeds(self._submit())

        until(lambda: [each.id for each in stack.status.troubled if each.trouble.code == "unknown_status"] == [job.id])
        stack.wait_for_cause("jobs_in_trouble")
        stack.sandbox.set_status(task, None)
        succeeds(job)
        stack.sandbox.configure(results_kept=kept)

    def hang_a_receiver(self):
        """It is owed more webhooks than all the workers together send at once."""
        stack, owed = self.stack, AT_ONCE["webhook"] * len(self.workers) + 1
        with closing(RoomyReceiver()) as hanging, closing(Receiver()) as healthy:
            hanging.answers = [hanging.hang] * owed
            job = self._submit().pause()
            source = stack.folder / "in" / job.record.name
            for number in range(owed):
                stack.submit(source, budget="soak", webhook=f"{hanging.url}/{number}")
            succeeds(job.resume())
            until(lambda: hanging.requests)

            stack.submit(source, webhook=healthy.url)
            assert until(lambda: healthy.requests)[0].event["data"]["id"] == job.id
            # It didn't wait for any attempt that hangs to reach its time limit.
            assert [each["attempts"] for each in stack.client.deliveries(job.id)[:owed]] == [0] * owed

            hanging.answers.clear()
            hanging.released.set()
            self._wait_until_sent(job, owed + 1)
            assert len({request.path for request in hanging.requests}) == owed

    def change_the_brokers_password(self):
        stack, broker = self.stack, RedisServer(self.stack.folder / "broker", password="old-canary")
        try:
            old, new = Shop(stack, broker.url), Shop(stack, broker.url.replace("old-canary", "new-canary"))
            with self._just_launched(on_done=old.done.s()) as (owed, _):
                broker.client.config_set("requirepass", "new-canary")
            succeeds(owed)
            assert "AuthenticationError" in stack.wait_for_cause("callbacks_failing").message
            assert broker.client.llen("shop:shop") == 0

            later = succeeds(self._submit(on_done=new.done.s()))

            for job in (owed, later):
                self._wait_until_sent(job, 1)
            called = {json.loads(each)["headers"]["docferry_job"] for each in broker.client.lrange("shop:shop", 0, -1)}
            assert called == {owed.id, later.id}
            (credentials,) = stack.redis.client.hvals("docferry:secrets")
            assert ("old-canary" in credentials, "new-canary" in credentials) == (False, True)
        finally:
            broker.teardown()

    def repeat_a_submit(self):
        """As cron does, with the files of a folder that have longest to wait."""
        stack, redis, folder, runs = self.stack, self.stack.redis.client, self.folders[0], 30
        jobs = [job for job in stack.client.iter_jobs() if job.record.out == str(folder)][:200]

        def submit():
            batch = stack.submit_many(
                [stack.folder / "in" / job.record.name for job in jobs], budget="soak", out=folder
            )
            assert [job.id for job in batch.jobs] == [job.id for job in jobs]

        def bytes_used():
            keys = redis.keys("docferry:batch*") + redis.keys("docferry:part*")
            return sum(redis.memory_usage(key, samples=0) or 0 for key in keys)

        submit()
        before = bytes_used()
        for _ in range(runs):
            submit()
        assert 0 < (bytes_used() - before) / runs < 2000

    def submit_bombs(self):
        stack, good = self.stack, self._document()
        bombs = {good.with_name("inflating.pdf"): inflating_pdf(), good.with_name("endless.pdf"): endless_pdf()}
        for path, content in bombs.items():
            path.write_bytes(content)
        options = ["--to", "markdown", "--out", stack.out, "--budget", "soak"]

        command = stack.spawn(*DOCFERRY_IN_1_GIB, "submit", *bombs, good, *options)

        assert command.process.wait(SLOWEST_JOB) == 1
        assert "inflating.pdf (markdown): It needs over 384 MiB" in command.logs()
        assert "endless.pdf (markdown): It takes too long" in command.logs()
        self.extras[good] = stack.submit(good, budget="soak")
        assert succeeds(self.extras[good]).record.batch

    def stall_an_upload(self):
        serve = self.stack.start("serve", "--port", "0", DOCFERRY_STALL_SECONDS=2)
        with httpx.Client(base_url=address_of(serve), trust_env=False) as api:
            assert until_closed(connect(api, UPLOAD + bytes(100_000))).startswith(b"HTTP/1.1 408")
        serve.kill()

    def _document(self):
        return self.stack.document(f"extra-{len(self.extras)}.pdf")

    def _submit(self, **options):
        document = self._document()
        self.extras[document] = self.stack.submit(document, budget="soak", **options)
        return self.extras[document]

    @contextmanager
    def _just_launched(self, **options):
        """A new job and its task's id. The service has accepted the launch, and the worker has yet to hear so."""
        sandbox = self.stack.sandbox
        sandbox.inject("launch", "gate", times=None, match=self._document().stem, when="after")
        job = self._submit(**options)

        def accepted():
            held = sandbox.gated()
            if held and not held[0].task_status:
                return sandbox.open_gates()
            return held and held[0].uuid

        yield job, until(accepted, SLOWEST_JOB)
        sandbox.clear_faults()
        sandbox.open_gates()

    def _wait_until_sent(self, job, count):
        def states():
            return [each["state"] for each in self.stack.client.deliveries(job.id)]

        until(lambda: states() == ["delivered"] * count, SLOWEST_JOB)

    def _pages_asked_for(self):
        return self.stack.sandbox.stats().requests.get("list_finished", 0)
