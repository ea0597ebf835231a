"""Submitting, with every check and hash, and no worker running."""

import statistics
from collections.abc import Iterator
from typing import Any

from benchmarks.peers.chains import Chains
from benchmarks.run import Run, seconds
from benchmarks.table import Row, Target
from benchmarks.workloads import write, write_small

_WARM_UP = 20


def measure(run: Run) -> Iterator[Row]:
    count, own = run.size(10_000, 100), run.rig()
    chains = Chains(run.rig(), poll_seconds=2)
    order: dict[str, Any] = {"to": "markdown", "out": own.out}
    warm_up, sources = write_small(run.folder / "warm", _WARM_UP), write_small(run.folder / "many", count)
    own.client.submit_many(warm_up, **order)
    chains.enqueue(warm_up)

    rate = count / seconds(own.client.submit_many, run.folder / "many", **order)
    if own.client.status()[0].counts["queued"] != count + _WARM_UP:
        raise RuntimeError("Some documents were refused.")
    peer = count / seconds(chains.enqueue, sources)
    yield Row(f"{count:,} small files, a second", rate, Target(">=", 2 * peer, "twice (c)"), {"(c)": peer})

    if real := run.documents and [path.read_bytes() for path in sorted(run.documents.glob("*.pdf"))]:
        # A comment at its end makes each copy another document.
        copies = write(run.folder / "real", (real[n % len(real)] + b"\n%% %d\n" % n for n in range(count // 5)))
        yield Row(
            f"{len(copies):,} real PDFs, a second", len(copies) / seconds(own.client.submit_many, copies, **order)
        )

    for form in ("path", "bytes"):
        times = []
        for path in write_small(run.folder / form, _WARM_UP + run.size(300, 10), padding=10_000):
            source, name = (path, None) if form == "path" else (path.read_bytes(), path.name)
            times.append(1000 * seconds(own.client.submit, source, name=name, **order))
        yield Row(f"one submit of 10 KB as {form}: median, ms", statistics.median(times[_WARM_UP:]), Target("<", 2))
