"""A page of 100 among 100,000 jobs of 10,000 tenants, by each kind of filter."""

from collections.abc import Iterator
from functools import partial

from benchmarks.run import Run, median_seconds
from benchmarks.table import Row, Target
from docferry import Client
from docferry.ledger.jobs import CHUNK
from docferry.model.filters import Filters
from docferry.model.tenants import tenant_id
from docferry.model.text import digest

PAGE_MS = Target("<=", 50)


def measure(run: Run) -> Iterator[Row]:
    size = run.size(100_000, 2000)
    rig = run.rig()
    client = rig.client
    _record(client, size)
    oldest, middle = (client.get(_job_id(number)).created_at for number in (CHUNK, size // 2))
    cases: dict[str, Filters] = {
        "no filter": {},
        "a small tenant": {"tenant": "t-17"},
        "the largest tenant": {"tenant": "large"},
        "one order in the metadata": {"metadata": {"order": "17"}},
        "the largest tenant and common metadata": {"tenant": "large", "metadata": {"plan": "0"}},
        "a rare status": {"status": "cancelled"},
        "the largest tenant and a rare status": {"tenant": "large", "status": "cancelled"},
        "the oldest batch": {"batch": "b0"},
        "a stretch of time long past": {"since": oldest, "until": middle},
    }
    for name, filters in cases.items():
        find = partial(client.jobs, **filters)
        if not find():
            raise RuntimeError(f"Nothing was found by {name}.")
        yield Row(f"{name}, ms", 1000 * median_seconds(9, find), PAGE_MS)
    http = rig.start_server("serve")
    for path in ("/v1/jobs?tenant=t-17", "/v1/jobs?tenant=large"):
        http.get(path)
        yield Row(f"GET {path}, ms", 1000 * median_seconds(9, http.get, path), PAGE_MS)


def _job_id(number: int) -> str:
    return digest(str(number), length=16)


def _record(client: Client, size: int) -> None:
    """Straight into the ledger, since no file is ever read. One tenant has a tenth of the jobs."""
    for start in range(0, size, CHUNK):
        entries = [{"job": _job(number, size), "found": "free"} for number in range(start, start + CHUNK)]
        client.ledger.jobs.submit(client.account(), entries, {"id": f"b{start // CHUNK}", "sealed": True})
    list(client.ledger.jobs.control("cancel", [_job_id(number) for number in range(0, size, 500)]))


def _job(number: int, size: int) -> dict[str, object]:
    name, tenant = f"{number}.pdf", f"t-{(number - number // 10) % (size // 10)}" if number % 10 else "large"
    return {
        **dict.fromkeys(("name", "source", "target", "place", "submission"), name),
        "id": _job_id(number),
        "conversion": digest(name, length=24),
        "sha256": digest(name, length=64),
        "tenant": tenant,
        "tenant_id": tenant_id(tenant),
        "metadata": {"order": str(number), "plan": str(number % 3)},
        "batch": f"b{number // CHUNK}",
        "parameters": {"to": "markdown"},
        "format": "pdf",
        "size": 1,
        "pages": 1,
        "out": "/out",
        "out_id": "out",
        "marker": "",
        "priority": 1,
    }
