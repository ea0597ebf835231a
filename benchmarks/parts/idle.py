"""A worker that has finished its work."""

import time
from collections.abc import Iterator

from benchmarks.rig import cpu_seconds, settle
from benchmarks.run import Run, seconds
from benchmarks.table import Row, Target
from benchmarks.workloads import write_small


def measure(run: Run) -> Iterator[Row]:
    rig = run.rig()
    worker = rig.start_worker()
    rig.deliver(write_small(run.folder / "earlier", run.size(6, 1)))
    settle(worker)
    requests, cpu, redis = rig.sandbox.stats().api_requests, cpu_seconds(worker), cpu_seconds(rig.redis)
    rest = seconds(time.sleep, run.size(10, 1))
    yield Row("CPU of all its processes, % of a core", 100 * (cpu_seconds(worker) - cpu) / rest, Target("<", 1))
    yield Row("CPU of its Redis, % of a core", 100 * (cpu_seconds(rig.redis) - redis) / rest)
    yield Row(f"API requests in {rest:.0f} s", rig.sandbox.stats().api_requests - requests, Target("<=", 0))
