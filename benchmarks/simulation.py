"""A batch in simulated time: docferry's real ledger scripts, with a model of its workers, the service and the peers."""

import hashlib
import heapq
import itertools
import math
from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace
from typing import Any

from benchmarks.score import Score, most_in_a_second, slot_use
from benchmarks.workloads import LATENCY, Workload
from docferry.conversion import RemoteTask
from docferry.ledger.work import Lease, StepResult, Watch
from docferry.model.steps import STEPS
from docferry.sandbox.options import Options
from docferry.sandbox.pdfcraft.runner import duration
from docferry.sandbox.pdfcraft.score import idle_slot_seconds
from tests.support.clockwork import Clockwork

SLOTS = 3
# What a Celery message takes to reach a process.
_HOP = 0.005

# Yields the seconds that pass before it goes on.
Activity = Generator[float, None, Any]


@dataclass
class Task:
    """As much of the sandbox's task as its own functions for durations and idle time read."""

    sha256: str
    pages: int
    seconds: float = 0
    launched_at: float | None = None
    finished_at: float | None = None
    stranger: bool = False

    def launch(self, now: float) -> None:
        self.launched_at, self.finished_at = now, now + self.seconds


@dataclass(frozen=True)
class Outcome:
    score: Score
    slot_use: float

    @classmethod
    def of(cls, tasks: list[Any], requests: int, lists: int = 0) -> "Outcome":
        score = Score(idle_slot_seconds(tasks, SLOTS) / len(tasks), requests / len(tasks), lists)
        return cls(score, slot_use(tasks, SLOTS))


def tasks_of(workload: Workload, seed: int, count: int) -> list[Task]:
    """They take the times that the sandbox would give them for this seed."""
    options = Options(seed=seed, **workload.options)
    tasks: list[Any] = [Task(hashlib.sha256(pdf).hexdigest(), pages) for pdf, pages in workload.documents(seed, count)]
    return [replace(task, seconds=duration(task, options)) for task in tasks]


def simulate_threads(workload: Workload, tasks: list[Task], threads: int, poll_seconds: float) -> Outcome:
    """Peers (a) and (b)."""
    tasks, requests = [replace(task) for task in tasks], 0
    free_threads, free_slots = [0.0] * threads, [0.0] * SLOTS
    for task in tasks:
        uploaded = heapq.heappop(free_threads) + 2 * LATENCY + workload.upload_seconds
        sent = max(uploaded, heapq.heappop(free_slots))
        task.launch(sent + LATENCY / 2)
        polls = math.ceil(task.seconds / (poll_seconds + LATENCY))
        confirmed = sent + LATENCY + polls * (poll_seconds + LATENCY)
        heapq.heappush(free_slots, confirmed)
        heapq.heappush(free_threads, confirmed + LATENCY + workload.download_seconds)
        requests += 4 + polls
    return Outcome.of(tasks, requests)


class Simulation:
    """One worker with processes to spare. The clock jumps to the next event, or by the dispatcher's sleep."""

    def __init__(self, clockwork: Clockwork, workload: Workload, tasks: list[Task]) -> None:
        self._clockwork, self._workload = clockwork, workload
        self._work, self._account = clockwork.ledger.work, clockwork.account
        self._tasks = {task.sha256: replace(task) for task in tasks}
        self._events: list[tuple[int, int, Activity]] = []
        self._order = itertools.count()
        self._lists: list[float] = []
        self._requests, self._delivered, self._watching = 0, 0, False

    @property
    def _now(self) -> float:
        return float(self._clockwork.now / 1000)

    def run(self) -> Outcome:
        clock = self._clockwork
        clock.wipe()
        clock.ledger.jobs.submit(self._account, [clock.entry(name, pages=t.pages) for name, t in self._tasks.items()])
        give_up = self._now + sum(task.seconds + 120 for task in self._tasks.values())
        while self._delivered < len(self._tasks):
            if self._now > give_up:
                raise TimeoutError("The simulated batch doesn't end.")
            # A round after every event stands in for the bell.
            wake = clock.now + max(round(1000 * self._dispatch()), 1)
            clock.advance(min(wake, self._events[0][0] if self._events else wake) - clock.now)
            while self._events and self._events[0][0] <= clock.now:
                self._resume(heapq.heappop(self._events)[2])
        return Outcome.of(list(self._tasks.values()), self._requests, most_in_a_second(self._lists))

    def _dispatch(self) -> float:
        due = self._clockwork.dispatch(watching=self._watching)
        for message in due.messages:
            self._resume(self._chain(message.job, message.fence, message.step))
        if due.watch:
            self._resume(self._watch(due.watch))
        return float(due.sleep)

    def _resume(self, activity: Activity) -> None:
        if (seconds := next(activity, None)) is not None:
            heapq.heappush(self._events, (self._clockwork.now + round(1000 * seconds), next(self._order), activity))

    def _request(self) -> Generator[float, None, float]:
        """Returns the moment at which the service acted on it."""
        self._requests += 1
        yield LATENCY / 2
        acted = self._now
        yield LATENCY / 2
        return acted

    def _list(self) -> Generator[float, None, dict[str, str]]:
        self._lists.append(self._now)
        at = yield from self._request()
        return {name: name for name, t in self._tasks.items() if (t.launched_at or 0) <= at < (t.finished_at or 0)}

    def _watch(self, watch: Watch) -> Activity:
        self._watching = True
        for _ in range(3 if watch.kind == "reconcile" else 1):
            running = yield from self._list()
        if watch.kind == "reconcile":
            self._work.restore(self._account, watch, {})
        self._watching = False
        self._work.watch_done(self._account, "worker", watch, running)

    def _chain(self, job: str, fence: int, first: str) -> Activity:
        for step in STEPS[STEPS.index(first) :]:
            yield _HOP
            lease = self._work.claim(self._account, job, fence, step)
            result = (yield from self._step(step, lease)) if lease else StepResult()
            if not result.fence:
                return
            fence = result.fence

    def _step(self, step: str, lease: Lease) -> Generator[float, None, StepResult]:
        name = lease.job.name
        task = self._tasks[name]
        if step == "launch":
            if isinstance(denied := lease.intend_launch(), StepResult):
                return denied
            task.launch(self._now + LATENCY / 2)
        acted = yield from self._request()
        if step == "create":
            return lease.created(name)
        if step == "upload":
            yield from _transfer(lease, self._workload.upload_seconds)
            return lease.uploaded()
        if step == "download":
            yield from _transfer(lease, self._workload.download_seconds)
            self._delivered += 1
            return lease.delivered(f"/out/{name}")
        return lease.observed(RemoteTask(name, "running" if acted < (task.finished_at or 0) else "succeeded"))


def _transfer(lease: Lease, seconds: float) -> Iterator[float]:
    for _ in range(int(seconds)):
        yield 1
        lease.renew()
    yield seconds % 1
