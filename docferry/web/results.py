"""Sends a job's result from the store, a chunk at a time. A user's own output folder is never read."""

from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any, BinaryIO
from urllib.parse import quote

from fastapi.responses import StreamingResponse

from docferry.client.client import Client
from docferry.client.job import Job
from docferry.errors import DocferryError
from docferry.files.paid import Order, find_paid
from docferry.files.results import reading
from docferry.files.store import Store

_CHUNK = 2**18
_RESULT_TYPES = {
    "markdown": "application/zip",
    "epub": "application/epub+zip",
    "pdf": "application/pdf",
    "json": "application/json",
}
# Only types that hold no script. An SVG or a page is sent as plain bytes.
_PART_TYPES = {
    ".md": "text/markdown",
    ".png": "image/png",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".gif": "image/gif",
    ".webp": "image/webp",
}
_BYTES = "application/octet-stream"
# A result is made from a stranger's document. A browser that shows it anyway gives it no origin and runs nothing.
_INERT = {"X-Content-Type-Options": "nosniff", "Content-Security-Policy": "sandbox; default-src 'none'"}

_Responses = dict[int | str, dict[str, Any]]
RESPONSES: _Responses = {200: {"content": {name: {} for name in _RESULT_TYPES.values()}}}
PART_RESPONSES: _Responses = {200: {"content": {name: {} for name in (*_PART_TYPES.values(), _BYTES)}}}


def whole(client: Client, job_id: str) -> StreamingResponse:
    job = client.get(job_id)
    opened = reading.open_whole(job.record, _in_store(client, job))
    name = PurePosixPath(job.record.target).name + (".zip" if job.record.is_folder else "")
    return _send(opened, name, _RESULT_TYPES[job.record.parameters.to])


def part(client: Client, job_id: str, name: str) -> StreamingResponse:
    job, path = client.get(job_id), PurePosixPath(name)
    opened = reading.open_part(job.record, _in_store(client, job), name)
    return _send(opened, path.name, _PART_TYPES.get(path.suffix.lower(), _BYTES))


def _in_store(client: Client, job: Job) -> str:
    """The result as one file."""
    location = reading.delivered(job)
    if job.record.temporary_out and not job.record.is_folder:
        return location
    store = Store(client.settings)
    # The store knows a result by its account, whatever the service.
    if kept := find_paid(Order.of(job.record, service=""), store=store).kept:
        return store.location_of(kept)
    raise DocferryError("The store has no copy. The result is in its submitter's folder.", code="result_elsewhere")


def _send(opened: reading.Opened, name: str, media_type: str) -> StreamingResponse:
    headers = _INERT | {
        "Content-Length": str(opened.size),
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}",
    }
    return StreamingResponse(_chunks(opened.file), headers=headers, media_type=media_type)


def _chunks(file: BinaryIO) -> Iterator[bytes]:
    with file:
        while chunk := file.read(_CHUNK):
            yield chunk
