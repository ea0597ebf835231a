"""Books of 1 to 10 minutes, and the other workloads over several seeds, in simulated time."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from statistics import mean

from benchmarks.run import Run
from benchmarks.score import Score, compare
from benchmarks.simulation import Outcome, race, start_clockwork, tasks_of
from benchmarks.table import Row, Target
from benchmarks.workloads import BOOKS, DOCUMENTS, LONG, SHORT, UNPACED, Workload
from tests.support.clockwork import Clockwork


def measure(run: Run) -> Iterator[Row]:
    clockwork = start_clockwork(run)
    books = _simulate(run, clockwork, BOOKS, run.size(2, 1))
    use = {name: mean(outcome.slot_use for outcome in outcomes) for name, outcomes in books.items()}
    requests = {name: _average(outcomes).requests for name, outcomes in books.items()}
    yield Row("books: slots busy, %", use.pop("docferry"), Target(">=", 98), use)
    limit = Target("<=", requests["(a) 5 s"], "(a) 5 s")
    yield Row("books: API requests a document", requests.pop("docferry"), limit, requests)
    for workload in (SHORT, LONG, UNPACED):
        results = _simulate(run, clockwork, workload, run.size(5, 1))
        scores = {name: _average(outcomes) for name, outcomes in results.items()}
        yield from compare(workload.name, scores.pop("docferry"), scores)


def _simulate(run: Run, clockwork: Clockwork, workload: Workload, seeds: int) -> dict[str, list[Outcome]]:
    batches = [tasks_of(workload, run.seed + offset, run.size(DOCUMENTS, 6)) for offset in range(seeds)]
    results = race(clockwork, workload, batches)
    run.raw[workload.name] = {name: [asdict(each.score) for each in outcomes] for name, outcomes in results.items()}
    return results


def _average(outcomes: Sequence[Outcome]) -> Score:
    scores = [outcome.score for outcome in outcomes]
    return Score(mean(s.idle for s in scores), mean(s.requests for s in scores), max(s.lists for s in scores))
