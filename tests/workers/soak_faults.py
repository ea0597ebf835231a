"""The soak's faults. Each that stops work lasts until `status` has named it."""

import os
import threading
import time
from contextlib import suppress

import psutil

from docferry import LedgerUnavailable
from docferry.files.results.receipts import receipt_name
from docferry.model.job import UNFINISHED
from docferry.workers.celery_app import App
from tests.support.waiting import until

REPORTED_WITHIN = 60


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
    def __init__(self, stack, workers, dice, observer, folders):
        self.stack, self.workers, self.dice, self.observer, self.folders = stack, workers, dice, observer, folders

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
        self.stack.sandbox.configure(requests_per_second=20)
        self.stack.redis.restart()
        self.observer.wait_for_deliveries(20)
        self.stack.sandbox.configure(requests_per_second=None)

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

    def fail_every_task(self):
        self.stack.sandbox.configure(fail_tasks=True)
        self.observer.wait_for_cause("tasks_failing")
        self.stack.sandbox.configure(fail_tasks=False)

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
