"""The order of launches in real time: shelves of books ten times as fast, beside 6 threads."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from statistics import mean

from benchmarks.peers import threads
from benchmarks.rig import Rig, wait_for
from benchmarks.run import Run
from benchmarks.score import beyond_limit, score_of
from benchmarks.table import Row, Target
from benchmarks.workloads import MIXED, SHELF, between, write, write_small

_SCALED = replace(SHELF, timing={"seconds_per_page": 0.1}, upload_seconds=0.8, download_seconds=0.4)
_PEER = "(b) 2 s"


def measure(run: Run) -> Iterator[Row]:
    workload, count = run.size((_SCALED, 18), (replace(_SCALED, pages=between(1, 20)), 5))
    own, peer = [], []
    for seed in range(run.seed, run.seed + run.size(4, 1)):
        sources = write(run.folder / f"shelf-{seed}", (pdf for pdf, _ in workload.documents(seed, count)))
        ours, theirs = run.rig(**workload.options), run.rig(**workload.options)
        ours.start_worker()
        with ThreadPoolExecutor(1) as pool:
            race = pool.submit(threads.deliver, theirs, threads.THREADS["b"], 2, sources)
            ours.deliver(sources)
            race.result()
        own.append(_figures(ours, count))
        peer.append(_figures(theirs, count))
    run.raw |= {"docferry": own, _PEER: peer}
    (beyond, requests), (peer_beyond, peer_requests) = (map(mean, zip(*each, strict=True)) for each in (own, peer))
    yield Row(f"{count} books: beyond the limit, %", beyond, Target("<=", peer_beyond / 3), {_PEER: peer_beyond})
    yield Row(f"{count} books: requests a book", requests, peers={_PEER: peer_requests})
    yield Row("8 pages just after books of 10 s: mean wait, s", _short_documents_wait(run), Target("<=", 10))


def _figures(rig: Rig, count: int) -> tuple[float, float]:
    figures = beyond_limit(rig.sandbox.tasks(), rig.slots), score_of(rig.sandbox, count).requests
    rig.close()
    return figures


def _short_documents_wait(run: Run) -> float:
    workload, count = run.size((replace(MIXED, pages=between(10, 10)), 15), (replace(MIXED, pages=between(2, 2)), 4))
    books = write(run.folder / "books", (pdf for pdf, _ in workload.documents(run.seed, count)))
    pages, rig = write_small(run.folder / "pages", 8), run.rig(**workload.options)
    rig.start_worker()
    rig.client.submit_many(books, to="markdown", out=rig.out)
    wait_for(lambda: rig.sandbox.stats().charges >= rig.slots)
    began = time.time()
    jobs = [rig.client.submit(source, to="markdown", out=rig.out) for source in pages]
    for job in jobs:
        job.wait(120)
    return mean((task.launched_at or 0) - began for task in rig.sandbox.tasks() if task.pages == 1)
