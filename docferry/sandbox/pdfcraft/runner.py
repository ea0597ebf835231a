"""Takes running tasks to their end."""

import asyncio
import logging
import random
import time
from collections import defaultdict, deque
from contextlib import suppress

from docferry.sandbox.documents.errors import ConversionFailed
from docferry.sandbox.options import Options
from docferry.sandbox.pdfcraft.conversion import convert
from docferry.sandbox.pdfcraft.store import Store
from docferry.sandbox.pdfcraft.task import Task
from docferry.sandbox.server.state import State

logger = logging.getLogger(__name__)


def duration(task: Task, options: Options) -> float:
    """Seeded by content, so that a document takes the same time for every client that is compared."""
    dice = random.Random(f"{options.seed}:{task.sha256}")
    if options.random_seconds:
        return dice.uniform(*options.random_seconds)
    usual = options.base_seconds + options.seconds_per_page * task.pages
    return usual * dice.uniform(1 - options.jitter, 1 + options.jitter)


class Runner:
    def __init__(self, state: State, store: Store) -> None:
        self._state = state
        self._store = store
        self._runs: dict[str, asyncio.Task[None]] = {}
        self._released: set[str] = set()
        self._changed = asyncio.Event()
        # Each user's finished tasks, oldest first, so that finding the one to expire takes no search.
        self._finished: dict[str, deque[str]] = defaultdict(deque)
        for task in store.finished():
            self._finished[task.user].append(task.uuid)
        state.on_configure.append(lambda _: self._wake_all())
        for task in store.running():
            self.start(task)

    def start(self, task: Task) -> None:
        self._runs[task.uuid] = asyncio.create_task(self._run(task))

    async def finish(self, uuids: list[str]) -> None:
        """Skip the rest of these tasks' time and hold, and wait for their end."""
        if running := self._runs.keys() & uuids:
            self._released |= running
            self._wake_all()
            await asyncio.wait([self._runs[uuid] for uuid in running])

    def end(self, uuid: str, status: str, error: dict[str, str] | None = None, refund: str | None = None) -> None:
        task = self._store.find(uuid)
        assert task is not None
        lifetime = self._state.options.result_lifetime
        task.status, task.error, task.refund_status = status, error, refund
        task.finished_at = time.time()
        task.expires_at = None if lifetime is None else task.finished_at + lifetime
        self._store.save(task)
        self._keep(task)
        self._released.discard(uuid)
        if (run := self._runs.pop(uuid, None)) and run is not asyncio.current_task():
            run.cancel()

    def _keep(self, task: Task) -> None:
        finished, most = self._finished[task.user], self._state.options.results_kept
        finished.append(task.uuid)
        while most is not None and len(finished) > most:
            self._store.expire(finished.popleft())

    async def _run(self, task: Task) -> None:
        error = await self._convert(task)
        while task.uuid not in self._released:
            held = task.stranger or self._state.options.hold
            left = task.due_at - time.time()
            if not held and left <= 0:
                break
            with suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), None if held else left)
        if error:
            self.end(task.uuid, "failed", error, refund="available")
        else:
            self.end(task.uuid, "succeeded")

    async def _convert(self, task: Task) -> dict[str, str] | None:
        if self._state.options.fail_tasks:
            return {"code": "SANDBOX_OUTAGE", "message": "The sandbox was told to fail every task."}
        source, result = self._store.path(task.uuid, "source"), self._store.path(task.uuid, "result")
        try:
            await asyncio.to_thread(convert, task, source, result, self._state.options)
        except ConversionFailed as failure:
            return {"code": failure.code, "message": failure.message}
        except Exception as error:
            # Otherwise the task would keep its slot for ever.
            logger.exception("The sandbox couldn't convert task %s", task.uuid)
            return {"code": "SANDBOX_INTERNAL_ERROR", "message": f"The sandbox's converter broke: {error!r}"}
        return None

    def _wake_all(self) -> None:
        self._changed.set()
        self._changed.clear()
