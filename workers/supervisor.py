"""What `docferry worker` runs: a Celery worker for the quick steps and another for transfers."""

import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import IO, Self

from docferry.errors import ConfigurationError
from docferry.local.processes import Child, Fork, python_module
from docferry.model.job import ANYONE
from docferry.model.steps import POOLS
from docferry.settings import Settings
from docferry.workers.preflight import check_server, check_versions

STOP_SECONDS = 6
# A traceback's frames, and what a worker logs when nothing has stopped it, as text or JSON.
_NO_CAUSE = re.compile(r'\s|$|Traceback |(\S+ |\{"time": "[^"]*", "level": ")(DEBUG|INFO|WARNING)\b')


@dataclass(frozen=True, slots=True)
class PoolOptions:
    name: str
    size: int
    owner: str
    log_level: str
    siblings: int  # How many pools its supervisor runs, this one included.


class Supervisor:
    """A caller that has no other thread and no `log_file` can let it `fork`. The pools then share its memory."""

    def __init__(
        self,
        settings: Settings,
        *,
        pools: Sequence[str] = tuple(POOLS),
        concurrency: int | None = None,
        owner: str = ANYONE,
        log_level: str = "INFO",
        log_file: IO[bytes] | None = None,
        python: str | None = None,
        fork: bool = False,
    ) -> None:
        if python is None:
            check_versions()
        check_server(settings)
        slots = sum(account.slots for account in settings.accounts_with_keys())
        # With two processes at least, a step that hangs leaves one for the rest.
        sizes = {"control": min(max(slots // 2 + 1, 2), 8), "transfers": min(max(slots, 2), 8)}
        self._pools = {
            pool: PoolOptions(pool, concurrency or sizes[pool], owner, log_level, len(pools)) for pool in pools
        }
        self._settings, self._log_file, self._python = settings, log_file, python
        # macOS needs a variable that only a new process reads: see `_spawn`.
        self._launch = self._fork if fork and sys.platform == "linux" else self._spawn
        self._processes: dict[str, Child | Fork] = {}
        self._failed_starts = 0
        self._started_at = 0.0

    def __enter__(self) -> Self:
        for pool in self._pools:
            self._start(pool)
        return self

    def __exit__(self, *exception: object) -> None:
        for process in self._processes.values():
            process.ask_to_stop()
        for process in self._processes.values():
            with suppress(subprocess.TimeoutExpired):
                process.wait(STOP_SECONDS + 1)
            process.end()

    def kill(self) -> None:
        """For workers that are known to be idle. It saves the seconds that Celery takes over a warm shutdown."""
        for process in self._processes.values():
            process.end()

    def restart_dead(self) -> None:
        """Starts again a worker that has died. Call it often."""
        for pool, process in self._processes.items():
            if (status := process.poll()) is None:
                continue
            process.end()
            failed = status > 0 and time.monotonic() - self._started_at < 30
            self._failed_starts = self._failed_starts + 1 if failed else 0
            if self._failed_starts > 4:
                cause = _last_words(self._log_file.name) if self._log_file else "Its own words are above."
                message = f"The {pool} worker stops as soon as it starts, with status {status}. {cause}"
                raise ConfigurationError(message.strip())
            self._start(pool)

    def _start(self, pool: str) -> None:
        self._started_at = time.monotonic()
        self._processes[pool] = self._launch(self._pools[pool])

    def _fork(self, options: PoolOptions) -> Fork:
        # These load Celery, which a supervisor that only spawns shouldn't wait for.
        from docferry.workers.pool import serve
        from docferry.workers.preload import preload

        preload()
        return Fork(partial(serve, self._settings, options))

    def _spawn(self, options: PoolOptions) -> Child:
        environment = os.environ | {
            "DOCFERRY_SANDBOX": str(self._settings.sandbox),
            "DOCFERRY_SANDBOX_URL": self._settings.sandbox_url or "",
            "DOCFERRY_ACCOUNT": self._settings.account,
            # macOS would abort a forked process that looks up a host name.
            "OBJC_DISABLE_INITIALIZE_FORK_SAFETY": "YES",
        }
        command = python_module("docferry.workers", json.dumps(asdict(options)), python=self._python)
        return Child(command, own_session=False, env=environment, stderr=self._log_file)


def _last_words(log: str) -> str:
    """Each failed start says the same, so the last few lines hold the cause."""
    lines = [line for line in Path(log).read_text(errors="replace").splitlines() if not _NO_CAUSE.match(line)]
    return " ".join(dict.fromkeys(line.removeprefix("docferry: ")[:600] for line in lines[-4:]))
