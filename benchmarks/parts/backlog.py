"""A backlog of 100,000 distinct jobs, beside a batch of 24 on the same worker."""

import hashlib
import time
from collections.abc import Callable, Iterator

from benchmarks.rig import Rig, cpu_seconds, wait_for
from benchmarks.run import Run, median_seconds
from benchmarks.score import slot_use
from benchmarks.table import Row, Target
from benchmarks.workloads import DOCUMENTS, LATENCY, write_small
from tests.support.processes import Process


def measure(run: Run) -> Iterator[Row]:
    size, count = run.size(100_000, 300), run.size(DOCUMENTS, 6)
    rig = run.rig(latency=LATENCY, base_seconds=0.8, jitter=0.2)
    worker, batch = rig.start_worker(), write_small(run.folder / "batch", count)
    rig.deliver(write_small(run.folder / "warm", run.size(18, 1)))
    batch_use, batch_cpu = _cost(rig, worker, lambda: rig.deliver(batch))

    write_small(run.folder / "backlog", size)
    empty, began = _redis_bytes(rig), time.time()
    backlog = rig.client.submit_many(run.folder / "backlog", to="markdown", out=rig.out)
    if backlog.missing:
        raise RuntimeError("Some documents were refused.")
    yield Row(f"submitting {size:,} beside a busy worker, s", time.time() - began)
    yield Row("Redis bytes a waiting job", (_redis_bytes(rig) - empty) / size, Target("<=", 1500))

    wait_for(lambda: _launches(rig, began))
    first_launch = min(_launches(rig, began)) - backlog.record.created / 1000
    yield Row("first record to first launch, s", first_launch, Target("<=", 2))
    since = time.time()
    use, cpu = _cost(rig, worker, lambda: wait_for(lambda: len(_launches(rig, since)) >= count))
    peer = f"{count} jobs"
    yield Row("slots busy, %", use, Target(">=", 0.9 * batch_use, "within a tenth"), {peer: batch_use})
    limit = Target("<=", 1.2 * batch_cpu, "within a fifth")
    yield Row("CPU of worker and Redis a document, ms", cpu, limit, {peer: batch_cpu})
    yield Row("an urgent job's submit to its launch, s", _urgent_wait(run, rig))
    yield from _reports(rig, run.size(3, 1))


def _launches(rig: Rig, since: float) -> list[float]:
    return [task.launched_at for task in rig.sandbox.tasks() if task.launched_at and task.launched_at >= since]


def _cost(rig: Rig, worker: Process, work: Callable[[], None]) -> tuple[float, float]:
    """Slot use, and milliseconds of CPU for each launch, while `work` lasts."""
    since, before = time.time(), cpu_seconds(worker) + cpu_seconds(rig.redis)
    work()
    spent = cpu_seconds(worker) + cpu_seconds(rig.redis) - before
    return slot_use(rig.sandbox.tasks(), rig.slots, since), 1000 * spent / len(_launches(rig, since))


def _redis_bytes(rig: Rig) -> int:
    wait_for(lambda: not rig.redis.client.info("persistence")["aof_rewrite_in_progress"])
    memory = rig.redis.client.info("memory")
    return int(memory["used_memory"] - memory["mem_aof_buffer"])


def _urgent_wait(run: Run, rig: Rig) -> float:
    (source,) = write_small(run.folder / "urgent", 1)
    sha256, began = hashlib.sha256(source.read_bytes()).hexdigest(), time.time()
    rig.client.submit(source, to="markdown", out=rig.out, priority="high").wait(60)
    return next(task.launched_at or 0 for task in rig.sandbox.tasks() if task.sha256 == sha256) - began


def _reports(rig: Rig, times: int) -> Iterator[Row]:
    for command in ("status", "jobs"):
        yield Row(f"docferry {command}, s", median_seconds(times, rig.command, command), Target("<=", 0.5))
    pages = {"flower": ("/conversions", "/conversions?q=no-such-file"), "serve": ("/v1/jobs", "/v1/status")}
    for server, paths in pages.items():
        http = rig.start_server(server)
        for path in paths:
            http.get(path)
            yield Row(f"{server}: GET {path}, ms", 1000 * median_seconds(times, http.get, path))
