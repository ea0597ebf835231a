"""From the answer that confirms a finish to the next launch request."""

import statistics
from collections.abc import Iterator

from benchmarks.run import Run
from benchmarks.score import handovers
from benchmarks.table import Row, Target
from benchmarks.workloads import DOCUMENTS, LATENCY, write_small

# Transfers are drawn out, so that some file is nearly always on its way.
_TRANSFER_SECONDS = 1.2


def measure(run: Run) -> Iterator[Row]:
    rig = run.rig(latency=LATENCY, base_seconds=0.7, jitter=0.5)
    rig.start_worker()
    rig.deliver(write_small(run.folder / "small", run.size(DOCUMENTS, 6)))
    log = rig.sandbox.requests()
    yield from _rows(run, "small files", list(handovers(log, rig.slots)))

    megabytes = run.size(50, 1)
    drawn_out = {"upload_seconds": _TRANSFER_SECONDS, "download_seconds": _TRANSFER_SECONDS}
    rig.sandbox.configure(base_seconds=2, result_bytes=megabytes * 10**6, **drawn_out)
    rig.deliver(write_small(run.folder / "large", run.size(18, 9), padding=megabytes * 10**6))
    log = rig.sandbox.requests()[len(log) :]
    starts = [request.received_at for request in log if request.operation in ("upload", "download")]
    amid_transfers = [
        (finish, launch)
        for finish, launch in handovers(log, rig.slots)
        if any(start < finish < start + _TRANSFER_SECONDS for start in starts)
    ]
    yield from _rows(run, f"{megabytes} MB files moving", amid_transfers)


def _rows(run: Run, case: str, moments: list[tuple[float, float]]) -> Iterator[Row]:
    gaps = run.raw[case] = [1000 * (launch - finish) for finish, launch in moments]
    yield Row(f"{case}: median of {len(gaps)}, ms", statistics.median(gaps), Target("<", 25))
    yield Row(f"{case}: longest, ms", max(gaps))
