"""Starts peer (c)'s worker, and sends it chains."""

import sys
from collections.abc import Sequence
from pathlib import Path

from celery import Celery, chain

from benchmarks.rig import Rig, wait_for
from tests.support.processes import Process
from tests.support.waiting import until


def pool_size(worker: Process) -> int:
    """How many processes run the steps of a docferry worker, so that the peer can have as many."""
    return sum(process.ppid() != worker.pid for process in worker.descendants())


class Chains:
    def __init__(self, rig: Rig, poll_seconds: float) -> None:
        self._rig, self._poll_seconds, self._sent = rig, poll_seconds, 0
        self._app = Celery("peer", broker=rig.redis.url, set_as_current=False)

    def start_worker(self, processes: int) -> Process:
        rig = self._rig
        arguments = [rig.redis.url, rig.sandbox.base_url, rig.sandbox.api_key, rig.slots, self._poll_seconds, processes]
        command = [sys.executable, "-m", "benchmarks.peers.chains_app", *arguments]
        worker = rig.spawn("peer", command, PYTHONPATH=str(Path(__file__).parents[2]), C_FORCE_ROOT="1")
        until(lambda: rig.redis.client.exists("ready"))
        return worker

    def enqueue(self, sources: Sequence[Path]) -> None:
        step = self._app.signature
        for source in sources:
            chain(
                step("create", (str(source),)),
                step("upload", (str(source),)),
                step("launch"),
                # A poll straight after the launch would be a wasted request.
                step("poll", countdown=self._poll_seconds),
                step("download", (str(self._rig.out / source.stem),)),
                app=self._app,
            ).apply_async()
        self._sent += len(sources)

    def deliver(self, sources: Sequence[Path]) -> None:
        self.enqueue(sources)
        wait_for(lambda: int(self._rig.redis.client.get("delivered") or 0) == self._sent)
