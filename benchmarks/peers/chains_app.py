"""Peer (c): plain Celery chains, with a Redis counter for the slots and `retry(countdown)` for waiting.

Its worker is `python -m benchmarks.peers.chains_app REDIS_URL BASE_URL API_KEY SLOTS POLL_SECONDS PROCESSES`.
"""

import sys
from functools import cache
from pathlib import Path
from typing import Any

from celery import Celery, Task, signals
from redis import Redis

from benchmarks.peers.vendor import Vendor


def work(redis_url: str, base_url: str, api_key: str, slots: int, poll_seconds: float, processes: int) -> None:
    app, counters = Celery("peer", broker=redis_url), Redis.from_url(redis_url)
    vendor = cache(lambda: Vendor(base_url, api_key))

    @app.task(name="create")
    def create(source: str) -> str:
        return vendor().create(Path(source))

    @app.task(name="upload")
    def upload(uuid: str, source: str) -> str:
        vendor().upload(uuid, Path(source))
        return uuid

    @app.task(name="launch", bind=True, max_retries=None)
    def launch(self: Task[Any, Any], uuid: str) -> str:
        if counters.incr("running") > slots:
            counters.decr("running")
            raise self.retry(countdown=poll_seconds)
        vendor().launch(uuid)
        return uuid

    @app.task(name="poll", bind=True, max_retries=None)
    def poll(self: Task[Any, Any], uuid: str) -> str:
        if not vendor().has_ended(uuid):
            raise self.retry(countdown=poll_seconds)
        counters.decr("running")
        return uuid

    @app.task(name="download")
    def download(uuid: str, folder: str) -> None:
        vendor().download(uuid, Path(folder))
        counters.incr("delivered")

    signals.worker_ready.connect(lambda **_: counters.set("ready", 1), weak=False)
    app.Worker(concurrency=processes, without_gossip=True, without_mingle=True).start()


if __name__ == "__main__":
    work(sys.argv[1], sys.argv[2], sys.argv[3], int(sys.argv[4]), float(sys.argv[5]), int(sys.argv[6]))
