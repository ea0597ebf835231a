"""Jobs in simulated time: docferry's real ledger scripts, with a model of its workers, the service and the peers."""

import hashlib
import heapq
import itertools
import math
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from benchmarks.peers.threads import POLLS, THREADS
from benchmarks.run import Run
from benchmarks.score import Score, beyond_limit, most_in_a_second, slot_use
from benchmarks.workloads import LATENCY, Workload
from docferry.conversion import RemoteTask
from docferry.ledger.work import Lease, StepResult, Watch
from docferry.model.steps import STEPS
from docferry.sandbox.options import Options
from docferry.sandbox.pdfcraft.runner import duration
from docferry.sandbox.pdfcraft.score import idle_slot_seconds
from tests.support.clockwork import START, Clockwork
from tests.support.processes import RedisServer

SLOTS = 3
# What a Celery message takes to reach a process.
_HOP = 0.005
# Heartbeats and renewals decide nothing here, so they come as seldom as a lease allows.
_IDLE_SECONDS = 4
_BEGINNING = START / 1000

# Yields the seconds that pass before it goes on.
Activity = Generator[float, None, Any]


@dataclass
class Task:
    """As much of the sandbox's task as its own functions for durations and idle time read."""

    sha256: str
    pages: int
    seconds: float = 0
    submitted_at: float = _BEGINNING
    batch: str | None = "batch"
    tenant: str | None = None
    delivered_at: float = 0
    launched_at: float | None = None
    finished_at: float | None = None
    stranger: bool = False

    def launch(self, now: float) -> None:
        self.launched_at, self.finished_at = now, now + self.seconds


@dataclass(frozen=True)
class Outcome:
    score: Score
    slot_use: float
    beyond_limit: float
    first_result: float
    tasks: list[Task]

    @classmethod
    def of(cls, tasks: list[Any], requests: int, lists: int = 0) -> Outcome:
        score = Score(idle_slot_seconds(tasks, SLOTS) / len(tasks), requests / len(tasks), lists)
        first_result = min(task.delivered_at for task in tasks) - _BEGINNING
        return cls(score, slot_use(tasks, SLOTS), beyond_limit(tasks, SLOTS), first_result, tasks)


class _RestfulClockwork(Clockwork):
    def source_of(self, script: str) -> str:
        return _rested(super().source_of(script))


@cache
def _rested(source: str) -> str:
    return source.replace("{messages = {}}, now + 1000", f"{{messages = {{}}}}, now + {1000 * _IDLE_SECONDS}")


def start_clockwork(run: Run) -> Clockwork:
    redis = RedisServer(run.folder / "redis", "--appendonly", "no")
    run.callback(redis.teardown)
    clockwork = _RestfulClockwork(redis, SLOTS)
    run.callback(clockwork.ledger.connection.close)
    return clockwork


def tasks_of(workload: Workload, seed: int, count: int) -> list[Task]:
    """They take the times that the sandbox would give them for this seed."""
    options = Options(seed=seed, **workload.options)
    tasks: list[Any] = [Task(hashlib.sha256(pdf).hexdigest(), pages) for pdf, pages in workload.documents(seed, count)]
    return [replace(task, seconds=duration(task, options)) for task in tasks]


def spaced(tasks: Sequence[Task], gaps: Iterator[float], **changes: Any) -> list[Task]:
    """The same tasks, each submitted that long after the one before."""
    moments = itertools.accumulate(gaps, initial=_BEGINNING)
    return [replace(task, submitted_at=at, **changes) for task, at in zip(tasks, moments, strict=False)]


def simulate_peers(workload: Workload, tasks: list[Task]) -> dict[str, Outcome]:
    """All of them are first come, first served."""
    return {
        f"({peer}) {poll} s": _simulate_threads(workload, tasks, threads, poll)
        for peer, threads in THREADS.items()
        for poll in POLLS
    }


def _simulate_threads(workload: Workload, tasks: list[Task], threads: int, poll_seconds: float) -> Outcome:
    tasks, requests = [replace(task) for task in tasks], 0
    free_threads, free_slots = [0.0] * threads, [0.0] * SLOTS
    for task in tasks:
        uploaded = max(heapq.heappop(free_threads), task.submitted_at) + 2 * LATENCY + workload.upload_seconds
        sent = max(uploaded, heapq.heappop(free_slots))
        task.launch(sent + LATENCY / 2)
        polls = math.ceil(task.seconds / (poll_seconds + LATENCY))
        confirmed = sent + LATENCY + polls * (poll_seconds + LATENCY)
        heapq.heappush(free_slots, confirmed)
        task.delivered_at = confirmed + LATENCY + workload.download_seconds
        heapq.heappush(free_threads, task.delivered_at)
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
        #: The ids of those that are submitted and not yet delivered, by their names.
        self.open_jobs: dict[str, str] = {}

    @property
    def _now(self) -> float:
        return float(self._clockwork.now / 1000)

    def run(self, *onlookers: Activity) -> Outcome:
        clock = self._clockwork
        clock.now = START
        clock.wipe()
        for activity in (self._submit(), *onlookers):
            self._resume(activity)
        give_up = max(task.submitted_at for task in self._tasks.values())
        give_up += sum(task.seconds + 120 for task in self._tasks.values())
        while self._delivered < len(self._tasks):
            if self._now > give_up:
                raise TimeoutError("The simulated jobs don't end.")
            # A round after every event stands in for the bell.
            wake = clock.now + max(round(1000 * self._dispatch()), 1)
            clock.advance(min(wake, self._events[0][0] if self._events else wake) - clock.now)
            while self._events and self._events[0][0] <= clock.now:
                self._resume(heapq.heappop(self._events)[2])
        return Outcome.of(list(self._tasks.values()), self._requests, most_in_a_second(self._lists))

    def _submit(self) -> Activity:
        """Those of a batch that come at the same moment are one chunk, and its last chunk seals it."""
        clock, tasks = self._clockwork, self._tasks.values()
        last_of = {task.batch: task for task in tasks}
        for (at, batch), group in itertools.groupby(tasks, lambda task: (task.submitted_at, task.batch)):
            if at > self._now:
                yield at - self._now
            chunk = list(group)
            entries = [clock.entry(task.sha256, pages=task.pages, batch=batch, tenant=task.tenant) for task in chunk]
            plan = {"id": batch, "sealed": chunk[-1] is last_of[batch]} if batch else None
            clock.ledger.jobs.submit(self._account, entries, plan)
            self.open_jobs |= {entry["job"]["name"]: entry["job"]["id"] for entry in entries}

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
        yield LATENCY
        return self._now - LATENCY / 2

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
            self._delivered, task.delivered_at = self._delivered + 1, self._now
            del self.open_jobs[name]
            return lease.delivered(f"/out/{name}")
        return lease.observed(RemoteTask(name, "running" if acted < (task.finished_at or 0) else "succeeded"))


def race(clockwork: Clockwork, workload: Workload, rounds: Sequence[list[Task]]) -> dict[str, list[Outcome]]:
    """Each contestant's outcome in each round."""
    results = [
        {"docferry": Simulation(clockwork, workload, tasks).run(), **simulate_peers(workload, tasks)}
        for tasks in rounds
    ]
    return {name: [result[name] for result in results] for name in results[0]}


def _transfer(lease: Lease, seconds: float) -> Iterator[float]:
    renewals, rest = divmod(seconds, _IDLE_SECONDS)
    for _ in range(int(renewals)):
        yield _IDLE_SECONDS
        lease.renew()
    yield rest
