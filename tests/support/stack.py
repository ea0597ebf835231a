"""A real Redis, the sandbox over HTTP, a client, and whatever workers and commands a test adds."""

import json
import os
import re
import shutil
import subprocess
from contextlib import ExitStack
from functools import cached_property

from docferry import Client
from docferry.sandbox.samples import make_pdf
from docferry.settings import Settings
from tests.support.processes import DOCFERRY, WORKER_PYTHON, Process, RedisServer
from tests.support.waiting import PATIENCE, until

# Canaries: no log of any test may hold them.
API_KEY = "sk-canary-4f1d9c"
REDIS_PASSWORD = "redis-canary-77b2"


class Stack:
    """With `embedded`, no Redis is set, and commands run their own."""

    def __init__(self, folder, sandbox, embedded=False):
        self.folder, self.out, self.home = folder, folder / "out", folder / "home"
        self.processes, self.sandbox = [], sandbox
        self._cleanup = ExitStack()
        sandbox.reset(keys={API_KEY: "user"}, convert=False, base_seconds=0.05)
        #: What workers and commands get on top of the environment. Change it before starting them or using `client`.
        self.env = {"PDFCRAFT_BASE_URL": self.sandbox.base_url, "PDFCRAFT_API_KEY": API_KEY}
        self.env["DOCFERRY_HOME"] = str(self.home)
        if not embedded:
            self.redis = RedisServer(folder / "redis", password=REDIS_PASSWORD)
            self._cleanup.callback(self.redis.teardown)
            self.env["DOCFERRY_REDIS_URL"] = self.redis.url

    def close(self):
        for process in self.processes:
            process.teardown()
        self._cleanup.close()
        for process in self.processes:
            logs = process.logs()
            # pytest shows this when the test has failed.
            print(f"--- {process.name}\n{logs[-6000:]}")
            assert API_KEY not in logs
            assert REDIS_PASSWORD not in logs

    def environment(self, **changes):
        """A change to None removes the variable."""
        return {name: str(value) for name, value in (os.environ | self.env | changes).items() if value is not None}

    def new_client(self, **changes):
        before = dict(os.environ)
        try:
            environment = self.environment(**changes)
            os.environ.clear()
            os.environ.update(environment)
            return self._cleanup.enter_context(Client(settings=Settings.load()))
        finally:
            os.environ.clear()
            os.environ.update(before)

    @cached_property
    def client(self):
        return self.new_client()

    def spawn(self, *command, **env):
        log = self.folder / f"process-{len(self.processes)}.log"
        self.processes.append(Process(command, log, self.environment(**env), cwd=self.folder))
        return self.processes[-1]

    def start(self, *arguments, **env):
        """A docferry command in the background."""
        return self.spawn(*DOCFERRY, *arguments, **env)

    def add_worker(self, *arguments, **env):
        return self.spawn(WORKER_PYTHON, *DOCFERRY[1:], "worker", "--concurrency", "3", *arguments, **env)

    def run(self, *arguments, **env):
        command = [*DOCFERRY, *map(os.fspath, arguments)]
        return subprocess.run(
            command, env=self.environment(**env), cwd=self.folder, capture_output=True, text=True, timeout=2 * PATIENCE
        )

    def report(self, *arguments, **env):
        """A command's `--json` report."""
        return json.loads(self.run(*arguments, "--json", **env).stdout)

    def document(self, name="book.pdf", text=None, **options):
        """A PDF under `in/`, with other bytes for each name unless `text` is given."""
        path = self.folder / "in" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(make_pdf(text or ascii(name), **options))
        return path

    def documents(self, count, prefix="doc", **options):
        return [self.document(f"{prefix}-{number:04}.pdf", **options) for number in range(count)]

    def submit(self, source="book.pdf", **options):
        """A name stands for a new document."""
        source = self.document(source) if isinstance(source, str) else source
        return self.client.submit(source, **{"to": "markdown", "out": self.out} | options)

    def submit_many(self, sources, **options):
        """A number stands for that many new documents."""
        sources = self.documents(sources) if isinstance(sources, int) else sources
        return self.client.submit_many(sources, **{"to": "markdown", "out": self.out} | options)

    @property
    def status(self):
        return next(each for each in self.client.status() if each.id == self.client.account().id)

    @property
    def charges(self):
        return self.sandbox.stats().charges

    def empty_the_store(self):
        """As if its delivered results had been evicted."""
        shutil.rmtree(self.home / "store" / "kept")

    def expire_results(self):
        for task in self.sandbox.tasks():
            if task.finished_at and not task.expired:
                self.sandbox.expire(task.uuid)

    def miss_for_minutes(self, job, prefix="docferry"):
        """Dates the job's first 404 back, as if every look since had got one too."""
        until(lambda: job.reload().trouble and job.trouble.code == "result_missing")
        self.date_back(job, "missing.since", 600, prefix)
        return job

    def date_back(self, job, field, seconds, prefix="docferry"):
        """Moves a time in the record of the job's conversion."""
        key = f"{prefix}:account:{job.record.account}:conversion:{job.record.conversion}"
        script = f"local c = cjson.decode(redis.call('GET', KEYS[1])) c.{field} = c.{field} - {seconds * 1000} "
        self.redis.client.eval(script + "redis.call('SET', KEYS[1], cjson.encode(c))", 1, key)

    def wait_for_workers(self, count=1):
        until(lambda: any(len(each.workers) == count for each in self.client.status()))

    def wait_for_cause(self, code):
        return until(lambda: next((cause for cause in self.status.causes if cause.code == code), None))


def address_of(server):
    """Where a command says that it listens, without any prefix."""

    def announced():
        assert server.ready(), server.logs()
        return re.search(r"http://127\.0\.0\.1:\d+", server.logs())

    return until(announced)[0]


def reaches(job, status):
    until(lambda: job.reload().status == status)
    return job


def delivered(job):
    job.wait(PATIENCE)
    assert (job.status, job.error) == ("succeeded", None)
    return job


def failed(job, code):
    job.wait(PATIENCE)
    assert (job.status, job.error and job.error.code) == ("failed", code)
    return job


def all_delivered(batch):
    batch.wait(2 * PATIENCE)
    assert batch.summary.warnings == []
    return batch
