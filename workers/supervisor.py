"""What `docferry worker` runs: a Celery worker for the quick steps and another for transfers."""

import os
import re
import subprocess
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import IO, Self

from docferry.errors import ConfigurationError
from docferry.ledger.address import RedisAddress
from docferry.ledger.connection import Connection
from docferry.ledger.split import judge_split
from docferry.local.processes import Child, python_module
from docferry.model.job import ANYONE
from docferry.model.steps import POOLS
from docferry.notify.signing import Signer
from docferry.settings import Settings
from docferry.workers.versions import check_versions

STOP_SECONDS = 6
NO_KEY = (
    "There is no API key. Set PDFCRAFT_API_KEY to use PDF Craft, "
    "or rehearse for free with --sandbox (or DOCFERRY_SANDBOX=1)."
)
# A traceback's frames, and what a worker logs when nothing has stopped it, as text or JSON.
_NO_CAUSE = re.compile(r'\s|$|Traceback |(\S+ |\{"time": "[^"]*", "level": ")(DEBUG|INFO|WARNING)\b')


def check_server(settings: Settings) -> list[str]:
    """Raises unless a worker can run with these settings. Returns warnings."""
    if not settings.accounts_with_keys():
        raise ConfigurationError(NO_KEY, code="no_api_key")
    if settings.webhook_secret:
        Signer(settings.webhook_secret, settings.old_webhook_secret)
    with closing(Connection(RedisAddress.of(settings), settings.prefix)) as connection:
        warnings = connection.check_server()
        for check in judge_split(connection, settings.allow_sentinel_split):
            if check.level == "failed":
                raise ConfigurationError(str(check))
            if check.level == "warning":
                warnings.append(str(check))
        return warnings


class Supervisor:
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
    ) -> None:
        if python is None:
            check_versions()
        check_server(settings)
        slots = sum(account.slots for account in settings.accounts_with_keys())
        # With two processes at least, a step that hangs leaves one for the rest.
        sizes = {"control": min(max(slots // 2 + 1, 2), 8), "transfers": min(max(slots, 2), 8)}
        environment = os.environ | {
            "DOCFERRY_SANDBOX": str(settings.sandbox),
            "DOCFERRY_SANDBOX_URL": settings.sandbox_url or "",
            "DOCFERRY_ACCOUNT": settings.account,
            "DOCFERRY_SUPERVISED_WORKERS": str(len(pools)),
            # macOS would abort a forked process that looks up a host name.
            "OBJC_DISABLE_INITIALIZE_FORK_SAFETY": "YES",
            "PYTHONWARNINGS": "ignore:You're running the worker with superuser",
        }
        # Logs go to standard error. Standard output has only Celery's remarks on shutting down.
        self._spawn = partial(Child, own_session=False, env=environment, stdout=subprocess.DEVNULL, stderr=log_file)
        self._commands = {
            pool: python_module("docferry.workers", pool, concurrency or sizes[pool], owner, log_level, python=python)
            for pool in pools
        }
        self._log_file = log_file
        self._processes: dict[str, Child] = {}
        self._failed_starts = 0
        self._started_at = 0.0

    def __enter__(self) -> Self:
        for pool in self._commands:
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
            if process.poll() is None:
                continue
            process.end()
            failed = process.returncode > 0 and time.monotonic() - self._started_at < 30
            self._failed_starts = self._failed_starts + 1 if failed else 0
            if self._failed_starts > 4:
                cause = _last_words(self._log_file.name) if self._log_file else "Its own words are above."
                status = f"with status {process.returncode}"
                raise ConfigurationError(f"The {pool} worker stops as soon as it starts, {status}. {cause}".strip())
            self._start(pool)

    def _start(self, pool: str) -> None:
        self._started_at = time.monotonic()
        self._processes[pool] = self._spawn(self._commands[pool])


def _last_words(log: str) -> str:
    """Each failed start says the same, so the last few lines hold the cause."""
    lines = [line for line in Path(log).read_text(errors="replace").splitlines() if not _NO_CAUSE.match(line)]
    return " ".join(dict.fromkeys(line.removeprefix("docferry: ")[:600] for line in lines[-4:]))
