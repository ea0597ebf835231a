"""Submit a batch, get a job, list the jobs and cancel the batch, through each interface, with no worker running."""

import asyncio
import statistics
from collections.abc import Iterator
from pathlib import Path

import httpx

from benchmarks.rig import Rig
from benchmarks.run import Run, seconds
from benchmarks.table import Row
from benchmarks.workloads import write_small
from docferry import AsyncClient

ACTIONS = ("submit", "get", "list", "cancel")


class Python:
    def __init__(self, rig: Rig) -> None:
        self._client, self._out = rig.client, rig.out

    def submit(self, sources: list[Path]) -> None:
        self._client.submit_many(sources, to="markdown", out=self._out)

    def get(self, job: str) -> None:
        self._client.get(job)

    def list_jobs(self, count: int) -> None:
        self._client.jobs(limit=count)

    def cancel(self, batch: str) -> None:
        self._client.batch(batch).cancel()


class Asyncio:
    def __init__(self, rig: Rig, runner: asyncio.Runner, client: AsyncClient) -> None:
        self._client, self._out, self._run = client, rig.out, runner.run

    def submit(self, sources: list[Path]) -> None:
        self._run(self._client.submit_many(sources, to="markdown", out=self._out))

    def get(self, job: str) -> None:
        self._run(self._client.get(job))

    def list_jobs(self, count: int) -> None:
        self._run(self._client.jobs(limit=count))

    def cancel(self, batch: str) -> None:
        self._run(self._run(self._client.batch(batch)).cancel())


class CommandLine:
    def __init__(self, rig: Rig) -> None:
        self._rig = rig

    def submit(self, sources: list[Path]) -> None:
        self._rig.command("submit", *sources, "--to", "markdown", "--out", self._rig.out)

    def get(self, job: str) -> None:
        self._rig.command("show", job)

    def list_jobs(self, count: int) -> None:
        self._rig.command("jobs", "--limit", count)

    def cancel(self, batch: str) -> None:
        self._rig.command("cancel", batch)


class Http:
    def __init__(self, http: httpx.Client) -> None:
        self._http = http

    def submit(self, sources: list[Path]) -> None:
        files = [("file", (source.name, source.read_bytes())) for source in sources]
        self._http.post("/v1/batches", data={"to": "markdown"}, files=files)

    def get(self, job: str) -> None:
        self._http.get(f"/v1/jobs/{job}")

    def list_jobs(self, count: int) -> None:
        self._http.get("/v1/jobs", params={"limit": count})

    def cancel(self, batch: str) -> None:
        self._http.post(f"/v1/batches/{batch}/cancel")


Interface = Python | Asyncio | CommandLine | Http


def measure(run: Run) -> Iterator[Row]:
    rig, usual = run.rig(), run.size(20, 1)
    runner, client = run.enter_context(asyncio.Runner()), AsyncClient(settings=rig.client.settings)
    run.callback(lambda: runner.run(client.close()))
    interfaces: dict[str, Interface] = {
        "Python": Python(rig),
        "asyncio": Asyncio(rig, runner, client),
        "command line": CommandLine(rig),
        "HTTP": Http(rig.start_server("serve")),
    }
    for name, interface in interfaces.items():
        for count in (usual, 10 * usual):
            folders = [run.folder / f"{name}-{count}-{turn}" for turn in range(run.size(3, 1))]
            turns = [_turn(rig, interface, write_small(folder, count, padding=10_000)) for folder in folders]
            for action, times in zip(ACTIONS, zip(*turns, strict=True), strict=True):
                yield Row(f"{name}, a batch of {count}: {action}, ms", 1000 * statistics.median(times))


def _turn(rig: Rig, interface: Interface, sources: list[Path]) -> list[float]:
    times = [seconds(interface.submit, sources)]
    (batch,), (job,) = rig.client.batches(limit=1), rig.client.jobs(limit=1)
    times += [seconds(interface.get, job.id), seconds(interface.list_jobs, len(sources))]
    times.append(seconds(interface.cancel, batch.id))
    if [job.status for job in batch.jobs] != ["cancelled"] * len(sources):
        raise RuntimeError("The batch wasn't recorded and cancelled in full.")
    return times
