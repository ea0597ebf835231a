"""One contestant's own sandbox, Redis and processes."""

import os
import re
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import httpx
import psutil

from docferry import Client
from docferry.sandbox import Sandbox
from docferry.settings import Settings
from tests.support.processes import DOCFERRY, Process, RedisServer
from tests.support.waiting import until

PATIENCE = 900


class Rig:
    """`options` are the sandbox's. Its Redis starts when it is first needed."""

    def __init__(self, folder: Path, **options: Any) -> None:
        folder.mkdir()
        self.folder, self.out = folder, folder / "out"
        self._cleanup = ExitStack()
        self.sandbox = self._cleanup.enter_context(Sandbox(folder / "sandbox", convert=False, **options))
        self.slots = self.sandbox.options.slots

    def close(self) -> None:
        self._cleanup.close()

    @cached_property
    def redis(self) -> RedisServer:
        server = RedisServer(self.folder / "redis", "--appendfsync", "everysec")
        self._cleanup.callback(server.teardown)
        return server

    @cached_property
    def client(self) -> Client:
        settings = Settings(
            _env_file=None,
            pdfcraft_base_url=self.sandbox.base_url,
            redis_url=self.redis.url,
            home=self.folder / "home",
            slots=self.slots,
        )
        return self._cleanup.enter_context(Client(settings=settings))

    def environment(self, embedded_home: Path | None = None) -> dict[str, str]:
        own = {"DOCFERRY_HOME": str(embedded_home or self.folder / "home"), "DOCFERRY_SLOTS": str(self.slots)}
        return os.environ | self.sandbox.env | own | ({} if embedded_home else {"DOCFERRY_REDIS_URL": self.redis.url})

    def spawn(self, name: str, command: Sequence[object], **environment: str) -> Process:
        process = Process(command, self.folder / f"{name}.log", self.environment() | environment, cwd=self.folder)
        self._cleanup.callback(process.teardown)
        return process

    def command(self, *arguments: object, embedded_home: Path | None = None) -> str:
        """Runs a docferry command to its end, and returns what it printed."""
        command, environment = [*DOCFERRY, *map(str, arguments)], self.environment(embedded_home)
        done = subprocess.run(command, env=environment, cwd=self.folder, capture_output=True, text=True, timeout=120)
        if done.returncode:
            raise RuntimeError(f"docferry {arguments[0]} ended with status {done.returncode}: {done.stderr}")
        return done.stdout

    def start_worker(self) -> Process:
        worker = self.spawn("worker", [*DOCFERRY, "worker"])
        until(lambda: any(account.workers for account in self.client.status()))
        settle(worker)
        return worker

    def start_server(self, command: str) -> httpx.Client:
        """`serve` or `flower`, and a client for it."""
        server = self.spawn(command, [*DOCFERRY, command, "--port", 0])
        address = until(lambda: re.search(r" is at (http\S+)", server.logs()))[1]
        hooks = {"response": [httpx.Response.raise_for_status]}
        return self._cleanup.enter_context(
            httpx.Client(base_url=address, timeout=120, trust_env=False, event_hooks=hooks)
        )

    def deliver(self, sources: Sequence[Path], split: bool = False) -> None:
        """Has the worker convert these, and returns when every result is in place."""
        batch = self.client.submit_many(sources, to="markdown", out=self.out, split=split)
        wait_for(lambda: not batch.reload().unfinished)
        if batch.missing:
            raise RuntimeError(f"docferry didn't deliver everything: {batch.summary.warnings}")


def wait_for(condition: Callable[[], object]) -> None:
    """Looks seldom, so as to take no time from what is being measured."""
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"Still waiting after {PATIENCE} s")
        time.sleep(0.2)


def tree(process: Process) -> list[psutil.Process]:
    return [psutil.Process(process.pid), *process.descendants()]


def cpu_seconds(process: Process) -> float:
    """Of the process and all its descendants, those that have ended included."""
    total = 0.0
    for member in tree(process):
        with suppress(psutil.NoSuchProcess):
            times = member.cpu_times()
            total += times.user + times.system + times.children_user + times.children_system
    return total


def settle(process: Process) -> None:
    """Waits until it has finished starting, which shows as its CPU time levelling off."""

    def is_calm() -> bool:
        before = cpu_seconds(process)
        time.sleep(0.5)
        return cpu_seconds(process) - before < 0.05

    until(is_calm)
