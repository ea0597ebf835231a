"""How soon a batch of books of mixed length ends, in simulated time."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from statistics import mean

from benchmarks.run import Run
from benchmarks.simulation import Outcome, race, spaced, start_clockwork, tasks_of
from benchmarks.table import Row, Target
from benchmarks.workloads import SHELF, UNPACED_SHELF

# How many books, over how many seeds.
_SIZES = {12: 20, 24: 12, 100: 12}
_HASHING_SECONDS = 0.2

Results = Mapping[str, Sequence[Outcome]]


def measure(run: Run) -> Iterator[Row]:
    clockwork = start_clockwork(run)
    for count, seeds in run.size(_SIZES, {6: 1}).items():
        shelves = [tasks_of(SHELF, run.seed + offset, count) for offset in range(seeds)]
        yield from _rows(run, f"{count} books", race(clockwork, SHELF, shelves))
        if count < 100:
            chunked = [spaced(shelf, itertools.repeat(_HASHING_SECONDS)) for shelf in shelves]
            yield from _rows(run, f"{count} books recorded one by one", race(clockwork, SHELF, chunked))
    count, seeds = run.size((24, 8), (6, 1))
    results = race(clockwork, UNPACED_SHELF, [tasks_of(UNPACED_SHELF, run.seed + n, count) for n in range(seeds)])
    yield from _rows(run, f"{count} books, whatever the pages", results, share_of_best=None)


def _rows(run: Run, case: str, results: Results, share_of_best: float | None = 1 / 3) -> Iterator[Row]:
    def means(figure: Callable[[Outcome], float]) -> tuple[float, dict[str, float]]:
        figures = {name: mean(map(figure, outcomes)) for name, outcomes in results.items()}
        return figures.pop("docferry"), figures

    run.raw[case] = {name: [each.beyond_limit for each in outcomes] for name, outcomes in results.items()}
    own, peers = means(lambda outcome: outcome.beyond_limit)
    target = Target("<=", share_of_best * min(peers.values()), "a third of the best") if share_of_best else None
    yield Row(f"{case}: beyond the limit, %", own, target, peers)
    own, peers = means(lambda outcome: outcome.score.requests)
    yield Row(f"{case}: requests a book", own, Target("<=", peers["(a) 5 s"], "(a) 5 s"), peers)
    own, peers = means(lambda outcome: outcome.first_result)
    yield Row(f"{case}: first result, s", own, Target("<=", 4 / 3 * min(peers.values()), "a third later"), peers)
