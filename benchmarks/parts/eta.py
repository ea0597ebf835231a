"""How far `job.eta` is from the time that was really left, in simulated time."""

from collections.abc import Iterator
from dataclasses import replace
from statistics import median

from benchmarks.parts.arrivals import arrivals
from benchmarks.run import Run
from benchmarks.simulation import Activity, Simulation, Task, start_clockwork, tasks_of
from benchmarks.table import Row, Target
from benchmarks.workloads import MIXED, SHELF, Workload
from tests.support.clockwork import Clockwork

_ENDED_FIRST = 3
_SECONDS_BETWEEN_LOOKS = 30


def measure(run: Run) -> Iterator[Row]:
    clockwork, seeds = start_clockwork(run), range(run.seed, run.seed + run.size(3, 1))
    books, singles = run.size((24, 300), (12, 30))
    shelves = [tasks_of(SHELF, seed, books) for seed in seeds]
    cases = {
        f"a batch of {books} books": (SHELF, shelves),
        "the same in 4 tenants' batches": (SHELF, [_among_tenants(shelf, 4) for shelf in shelves]),
        "single jobs at 85% load": (MIXED, [arrivals(seed, singles) for seed in seeds]),
    }
    for case, (workload, rounds) in cases.items():
        errors = [error for tasks in rounds for error in _errors(clockwork, workload, tasks)]
        yield Row(f"{case}: median error of {len(errors):,}, %", median(errors), Target("<", 20))


def _among_tenants(tasks: list[Task], count: int) -> list[Task]:
    return [replace(task, tenant=f"t{n}", batch=f"b{n}") for n in range(count) for task in tasks[n::count]]


def _errors(clockwork: Clockwork, workload: Workload, tasks: list[Task]) -> Iterator[float]:
    """Of every job that has yet to end, at each look. A missing eta counts as wholly wrong."""
    simulation, looks = Simulation(clockwork, workload, tasks), list[tuple[str, float, float]]()

    def look() -> Activity:
        while True:
            yield _SECONDS_BETWEEN_LOOKS
            forecasts = clockwork.ledger.reports.outlooks(list(simulation.open_jobs.values()), forecast=True)
            for name, forecast in zip(simulation.open_jobs, forecasts, strict=True):
                looks.append((name, clockwork.now / 1000, (forecast.eta or 0) / 1000))

    ends = {task.sha256: task.finished_at or 0 for task in simulation.run(look()).tasks}
    since = sorted(ends.values())[_ENDED_FIRST - 1]
    return (100 * abs(eta / (ends[name] - at) - 1) for name, at, eta in looks if since < at < ends[name])
