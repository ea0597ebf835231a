"""Commands from cold."""

import statistics
from collections.abc import Iterator

from benchmarks.run import Run, median_seconds, seconds
from benchmarks.table import Row, Target
from benchmarks.workloads import LATENCY, write_small


def measure(run: Run) -> Iterator[Row]:
    rig = run.rig(latency=LATENCY, base_seconds=1, jitter=0.2)
    rig.command("--help")
    yield Row("docferry --help, s", median_seconds(run.size(5, 1), rig.command, "--help"), Target("<=", 0.3))

    beyond = run.raw["convert"] = []
    for number, source in enumerate(write_small(run.folder / "in", run.size(3, 1))):
        home = run.folder / f"home-{number}"
        whole = seconds(rig.command, "convert", source, "--to", "markdown", "--out", rig.out, embedded_home=home)
        task = rig.sandbox.tasks()[-1]
        beyond.append(whole - ((task.finished_at or 0) - (task.launched_at or 0)))
    yield Row("embedded convert, beyond the conversion, s", statistics.median(beyond), Target("<", 3))
