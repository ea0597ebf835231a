"""No cap to speak of: 200 slots and instant conversions, beside (c) with as many processes."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from benchmarks.peers.chains import Chains, pool_size
from benchmarks.rig import Rig, cpu_seconds
from benchmarks.run import Run, seconds
from benchmarks.table import Row, Target
from benchmarks.workloads import write_small
from tests.support.processes import Process


def measure(run: Run) -> Iterator[Row]:
    warm_up = write_small(run.folder / "warm", run.size(64, 2))
    sources = write_small(run.folder / "many", run.size(400, 10))

    def costs(rig: Rig, worker: Process, deliver: Callable[[Sequence[Path]], None]) -> list[float]:
        deliver(warm_up)
        before = {process: cpu_seconds(process) for process in (worker, rig.redis)}
        rate = len(sources) / seconds(deliver, sources)
        spent = [1000 * (cpu_seconds(process) - earlier) / len(sources) for process, earlier in before.items()]
        rig.close()
        return [*spent, rate]

    rig = run.rig(slots=200, base_seconds=0)
    worker = rig.start_worker()
    processes = pool_size(worker)
    cpu, redis, rate = costs(rig, worker, rig.deliver)

    rig = run.rig(slots=200, base_seconds=0)
    chains = Chains(rig, poll_seconds=2)
    peer_cpu, peer_redis, peer_rate = costs(rig, chains.start_worker(processes), chains.deliver)

    limit = Target("<=", peer_cpu, "(c)")
    yield Row(f"worker CPU a document with {processes} processes, ms", cpu, limit, {"(c)": peer_cpu})
    yield Row("Redis CPU a document, ms", redis, peers={"(c)": peer_redis})
    yield Row("documents a second", rate, peers={"(c)": peer_rate})
