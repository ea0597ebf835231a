"""How long jobs wait for a slot when others are ahead of them, in simulated time."""

import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import mean, quantiles

from benchmarks.run import Run
from benchmarks.simulation import SLOTS, Outcome, Task, race, spaced, start_clockwork, tasks_of
from benchmarks.table import Row, Target
from benchmarks.workloads import MIXED, SHORT_PAGES, between

_LOAD = 0.85


def arrivals(seed: int, count: int) -> list[Task]:
    """Single jobs, which come at random moments."""
    tasks, dice = tasks_of(MIXED, seed, count), random.Random(seed)
    rate = _LOAD * SLOTS / mean(task.seconds for task in tasks)
    return spaced(tasks, (dice.expovariate(rate) for _ in tasks), batch=None)


def measure(run: Run) -> Iterator[Row]:
    clockwork = start_clockwork(run)
    count, seeds = run.size((600, 4), (30, 1))
    results = race(clockwork, MIXED, [arrivals(run.seed + offset, count) for offset in range(seeds)])
    short, books = (
        _waits(results, lambda pages: pages <= SHORT_PAGES),
        _waits(results, lambda pages: pages > SHORT_PAGES),
    )
    yield _row("85% load: short documents' mean wait, s", short, mean, 1 / 3)
    yield _row("85% load: books' mean wait, s", books, mean, 1)
    yield _row("85% load: books' 99th percentile, s", books, lambda waits: quantiles(waits, n=100)[-1], 2)

    shelf = tasks_of(replace(MIXED, pages=between(10, 10)), run.seed, 15)
    pages = tasks_of(replace(MIXED, pages=between(1, 1)), run.seed, 8)
    late = [replace(task, submitted_at=task.submitted_at + 2, batch=None) for task in pages]
    waits = _waits(race(clockwork, MIXED, [shelf + late]), lambda pages: pages == 1)
    means = {name: mean(each) for name, each in waits.items()}
    yield Row("8 pages just after 15 books of 10 s: mean wait, s", means.pop("docferry"), Target("<=", 10), means)


def _waits(results: Mapping[str, Sequence[Outcome]], counts: Callable[[int], bool]) -> dict[str, list[float]]:
    """From submit to launch."""
    return {
        name: [(t.launched_at or 0) - t.submitted_at for outcome in outcomes for t in outcome.tasks if counts(t.pages)]
        for name, outcomes in results.items()
    }


def _row(name: str, waits: Mapping[str, list[float]], figure: Callable[[list[float]], float], factor: float) -> Row:
    peers = {contestant: figure(each) for contestant, each in waits.items()}
    own = peers.pop("docferry")
    return Row(name, own, Target("<=", factor * min(peers.values()), f"{factor:.2g} times the best"), peers)
