"""Peers (a) and (b): the vendor's loop on threads. With more threads than slots, it uploads ahead."""

import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from benchmarks.peers.vendor import Vendor
from benchmarks.rig import Rig

THREADS = {"a": 3, "b": 6}
POLLS = (5, 2)


def deliver(rig: Rig, threads: int, poll_seconds: float, sources: Sequence[Path]) -> None:
    slots = threading.Semaphore(rig.slots)

    def convert(source: Path) -> None:
        uuid = vendor.create(source)
        vendor.upload(uuid, source)
        with slots:
            vendor.launch(uuid)
            time.sleep(poll_seconds)
            while not vendor.has_ended(uuid):
                time.sleep(poll_seconds)
        vendor.download(uuid, rig.out / source.stem)

    with closing(Vendor(rig.sandbox.base_url, rig.sandbox.api_key)) as vendor, ThreadPoolExecutor(threads) as pool:
        list(pool.map(convert, sources))
