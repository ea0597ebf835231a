"""Idle slot time and requests, beside (a) 3 threads, (b) 6 threads and (c) Celery chains, polling every 5 and 2 s."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

from benchmarks.peers import threads
from benchmarks.peers.chains import Chains, pool_size
from benchmarks.peers.threads import POLLS
from benchmarks.rig import Rig
from benchmarks.run import Run
from benchmarks.score import compare, most_in_a_second, score_of
from benchmarks.table import Row
from benchmarks.workloads import DOCUMENTS, LONG, SHORT, UNPACED, Workload, between, write

_STAGGER = 0.27
_QUICK = (replace(LONG, pages=between(1, 2), upload_seconds=0.5), replace(SHORT, pages=between(2, 8)))

Contestant = tuple[Rig, Callable[[Sequence[Path]], None]]


def measure(run: Run) -> Iterator[Row]:
    count = run.size(DOCUMENTS, 4)
    # The longest goes first, since it sets the time of the whole.
    chosen = run.size((LONG, UNPACED, SHORT), _QUICK)
    fields = {workload.name: dict(_contestants(run, workload)) for workload in chosen}
    sources = {
        workload.name: write(run.folder / workload.name, (pdf for pdf, _ in workload.documents(run.seed, count)))
        for workload in chosen
    }
    pool, races = ThreadPoolExecutor(sum(map(len, fields.values()))), []
    # After an interruption, contestants end when their sandboxes do.
    run.callback(pool.shutdown, wait=False)
    for name, field in fields.items():
        for _, deliver in field.values():
            races.append(pool.submit(deliver, sources[name]))
            time.sleep(_STAGGER)
    for race in as_completed(races):
        race.result()
    for name, field in reversed(fields.items()):
        scores = {contestant: score_of(rig.sandbox, count) for contestant, (rig, _) in field.items()}
        run.raw[name] = {contestant: asdict(score) for contestant, score in scores.items()}
        yield from compare(name, scores.pop("docferry"), scores)
        watches = [request.received_at for request in field["docferry"][0].sandbox.requests("list_running")]
        yield Row(f"{name}: the same, of the running list alone", most_in_a_second(watches))


def _contestants(run: Run, workload: Workload) -> Iterator[tuple[str, Contestant]]:
    own = run.rig(**workload.options)
    processes = pool_size(own.start_worker())
    yield "docferry", (own, own.deliver)
    polls = run.size(POLLS, POLLS[1:])
    for peer, size in threads.THREADS.items():
        for poll in polls:
            rig = run.rig(**workload.options)
            yield f"({peer}) {poll} s", (rig, partial(threads.deliver, rig, size, poll))
    for poll in polls:
        rig = run.rig(**workload.options)
        chains = Chains(rig, poll)
        chains.start_worker(processes)
        yield f"(c) {poll} s", (rig, chains.deliver)
