"""A 1 GB source and a 1 GB result, beside curl on the same sandbox."""

import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from benchmarks.peers.vendor import Vendor
from benchmarks.rig import PATIENCE, Rig, tree
from benchmarks.run import Run
from benchmarks.table import Row, Target
from benchmarks.workloads import write_small
from docferry.sandbox.documents.pdf import write_pdf
from docferry.sandbox.reports import LoggedRequest
from tests.support.processes import Process


def measure(run: Run) -> Iterator[Row]:
    megabytes, rig, source = run.size(1000, 20), run.rig(), run.folder / "large.pdf"
    worker = rig.start_worker()
    rig.deliver(write_small(run.folder / "warm", run.size(6, 1)))
    rig.sandbox.configure(result_bytes=megabytes * 10**6)
    with source.open("wb") as file:
        write_pdf(file, ["A large scan."], padding=megabytes * 10**6)

    # Neither contestant should wait for the disk to catch up with earlier writes.
    os.sync()
    curl = _with_curl(rig, source)
    os.sync()
    growth, arrived, ended = _with_docferry(rig, worker, source, megabytes * 10**6)
    last = _last_requests(rig)
    transfers = {"upload": _upload_seconds(rig), "download": arrived - last["download"].received_at}
    steps = {
        "upload": last["launch"].received_at - last["upload_urls"].received_at,
        "download": ended - last["download_urls"].received_at,
    }

    yield Row(f"most growth of a worker process over {megabytes:,} MB each way, MB", growth / 10**6, Target("<", 50))
    for way in transfers:
        peers = {"curl": megabytes / curl[way]}
        limit = Target(">=", 0.8 * peers["curl"], "80% of curl")
        yield Row(f"{way}, the transfer alone, MB/s", megabytes / transfers[way], limit, peers)
        yield Row(f"{way}, the whole step, MB/s", megabytes / steps[way], peers=peers)


def _with_curl(rig: Rig, source: Path) -> dict[str, float]:
    with closing(Vendor(rig.sandbox.base_url, rig.sandbox.api_key)) as vendor:
        uuid = vendor.create(source)
        url, headers = vendor.upload_link(uuid)
        _curl(url, "--upload-file", source, *(f"-H{name}: {value}" for name, value in headers.items()))
        vendor.launch(uuid)
        rig.sandbox.finish(uuid)
        _curl(vendor.download_link(uuid), "--output", rig.folder / "result.zip")
        ended = time.time()
    (rig.folder / "result.zip").unlink()
    return {"upload": _upload_seconds(rig), "download": ended - _last_requests(rig)["download"].received_at}


def _curl(*arguments: str | Path) -> None:
    subprocess.run(["curl", "--silent", "--show-error", "--fail", "--noproxy", "*", *arguments], check=True)


def _with_docferry(rig: Rig, worker: Process, source: Path, size: int) -> tuple[int, float, float]:
    """The most bytes that a process grew by, when the result's last byte arrived, and when the job ended."""
    at_rest = {process: process.memory_info().rss for process in tree(worker)}
    out, growth, arrived = rig.folder / "large", 0, 0.0
    job, deadline = rig.client.submit(source, to="markdown", out=out), time.time() + PATIENCE
    while not job.reload().status.finished and time.time() < deadline:
        growth = max(growth, *(process.memory_info().rss - rss for process, rss in at_rest.items()))
        # The sandbox's log has the start of a download but not its end, so the file is watched.
        if not arrived and job.status == "downloading" and _holds_file_of(rig.folder / "home" / "store", size):
            arrived = time.time()
        time.sleep(0.03)
    if job.status != "succeeded":
        raise RuntimeError(f"The large job is {job.status}: {job.error or job.trouble}")
    ended = (job.record.ended or 0) / 1000
    return growth, arrived or ended, ended


def _holds_file_of(folder: Path, size: int) -> bool:
    with suppress(FileNotFoundError):
        return any(path.stat().st_size >= size for path in folder.rglob("*"))
    return False


def _last_requests(rig: Rig) -> dict[str, LoggedRequest]:
    return {request.operation: request for request in rig.sandbox.requests()}


def _upload_seconds(rig: Rig) -> float:
    upload = _last_requests(rig)["upload"]
    return (upload.answered_at or 0) - upload.received_at
