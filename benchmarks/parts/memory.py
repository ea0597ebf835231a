"""A default worker's memory after a batch, beside (c) with 4 processes."""

from collections.abc import Iterator

from benchmarks.peers.chains import Chains
from benchmarks.rig import tree
from benchmarks.run import Run
from benchmarks.table import Row, Target
from benchmarks.workloads import write_small
from tests.support.processes import Process


def measure(run: Run) -> Iterator[Row]:
    sources = write_small(run.folder / "in", run.size(40, 2))
    rig = run.rig(base_seconds=0)
    worker = rig.start_worker()
    rig.deliver(sources)
    megabytes, processes = _proportional_size(worker), len(tree(worker))
    rig.close()

    chains = Chains(run.rig(base_seconds=0), poll_seconds=0.2)
    worker = chains.start_worker(4)
    chains.deliver(sources)
    peer = _proportional_size(worker)
    yield Row(f"memory (PSS) of {processes} processes, MB", megabytes, Target("<=", peer, "(c)"), {"(c)": peer})


def _proportional_size(worker: Process) -> float:
    return float(sum(process.memory_full_info().pss for process in tree(worker)) / 10**6)
