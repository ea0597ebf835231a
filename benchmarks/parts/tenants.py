"""What choosing a job and telling its position cost with 100,000 waiting: the real scripts, with no worker."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from benchmarks.run import Run
from benchmarks.simulation import start_clockwork
from benchmarks.table import Row, Target
from benchmarks.workloads import DOCUMENTS
from docferry.conversion import RemoteTask
from docferry.ledger.jobs import CHUNK
from docferry.ledger.work import StepMessage
from docferry.model.steps import STEPS
from tests.support.clockwork import Clockwork

_LAUNCHES = 18


def measure(run: Run) -> Iterator[Row]:
    clockwork, (size, tenants) = start_clockwork(run), run.size((100_000, 10_000), (300, 30))
    few = _costs(clockwork, _fill(clockwork, DOCUMENTS, DOCUMENTS // 8))
    ids = _fill(clockwork, size, tenants)
    for name, figure in _costs(clockwork, ids).items():
        target = Target("<=", 1.2 * few[name], "within a fifth") if "launch" in name else None
        yield Row(f"{size:,} over {tenants:,} tenants: {name}", figure, target, {f"{DOCUMENTS} jobs": few[name]})

    _fill(clockwork, size, 1)
    service = _Service(clockwork)
    service.launch(_LAUNCHES)
    clockwork.ledger.jobs.submit(clockwork.account, [clockwork.entry("mine", pages=10, tenant="other")])
    turn = [*service.launch(_LAUNCHES), "mine"].index("mine") + 1
    yield Row(f"the free slot that a tenant gets behind another's {size:,}", turn, Target("<=", 2))


def _fill(clockwork: Clockwork, size: int, tenants: int) -> list[str]:
    clockwork.wipe()
    ids = []
    for start in range(0, size, CHUNK):
        numbers = range(start, min(start + CHUNK, size))
        entries = [clockwork.entry(f"doc{number}", pages=10, tenant=f"t{number % tenants}") for number in numbers]
        clockwork.ledger.jobs.submit(clockwork.account, entries)
        ids += [entry["job"]["id"] for entry in entries]
    return ids


def _costs(clockwork: Clockwork, ids: list[str]) -> dict[str, float]:
    """In Redis's commands, which a busy machine doesn't change."""
    service = _Service(clockwork)
    service.launch(3)
    start = _commands(clockwork)
    service.launch(_LAUNCHES - 6)
    launched = _commands(clockwork)
    list(clockwork.ledger.reports.outlooks(ids[-1:], forecast=True))
    one = _commands(clockwork)
    list(clockwork.ledger.reports.outlooks(ids[-100:], forecast=True))
    return {
        "commands a launch": (launched - start) / (_LAUNCHES - 6),
        "commands for a job's position and eta": one - launched,
        "the same for the newest 100": _commands(clockwork) - one,
    }


def _commands(clockwork: Clockwork) -> int:
    statistics: Any = clockwork.redis.info("commandstats")
    return sum(each["calls"] for each in statistics.values())


class _Service:
    """Runs every step at once, and ends the oldest task whenever nothing else is left to do."""

    def __init__(self, clockwork: Clockwork) -> None:
        self._clockwork, self._running = clockwork, list[str]()

    def launch(self, count: int) -> list[str]:
        """Returns the names of the next jobs to be launched."""
        clockwork, launched = self._clockwork, list[str]()
        work, account = clockwork.ledger.work, clockwork.account
        while True:
            due = clockwork.dispatch()
            launched += [message.name for message in due.messages if self._run(message)]
            if due.watch:
                work.watch_done(account, "worker", due.watch, {name: name for name in self._running})
            elif not due.messages:
                if len(launched) >= count:
                    return launched
                if len(self._running) == account.slots:
                    self._running.pop(0)
                clockwork.advance(2000)

    def _run(self, message: StepMessage) -> bool:
        """Whether the chain launched its job."""
        work, account, name = self._clockwork.ledger.work, self._clockwork.account, message.name
        fence: int | None = message.fence
        for step in STEPS[STEPS.index(message.step) :]:
            if not fence or not (lease := work.claim(account, message.job, fence, step)):
                break
            if step == "launch":
                lease.intend_launch()
                self._running.append(name)
                lease.observed(RemoteTask(name, "running"))
                return True
            endings = {
                "create": partial(lease.created, name),
                "upload": lease.uploaded,
                "poll": partial(lease.observed, RemoteTask(name, "running" if name in self._running else "succeeded")),
                "download": partial(lease.delivered, f"/out/{name}"),
            }
            fence = endings[step]().fence
        return False
