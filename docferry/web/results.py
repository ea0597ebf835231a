"""Sends a job's result from the store, a chunk at a time. A user's own output folder is never read."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Annotated, Any, BinaryIO
from urllib.parse import quote

from fastapi import Header, HTTPException
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from docferry.client.client import Client
from docferry.client.job import Job
from docferry.errors import DocferryError
from docferry.files.paid import Order, find_paid
from docferry.files.results import reading
from docferry.files.store import Store
from docferry.web.problems import Responses, problems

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
_ONE_RANGE = re.compile(r"bytes=([0-9]{0,18})-([0-9]{0,18})")


class _Wanted(BaseModel):
    range: str | None = Field(None, description="One range, such as bytes=1000-. Any other gets the whole file.")
    if_range: str | None = Field(None, description="An ETag. If the file has another by now, all of it is sent.")


Wanted = Annotated[_Wanted, Header()]


def _responses(*types: str) -> Responses:
    def file(description: str, *headers: str) -> dict[str, Any]:
        # A generated client decodes the body as the first type that it knows.
        content = {name: {"schema": {"type": "string", "format": "binary"}} for name in (_BYTES, *types)}
        content |= {name: {} for name in types if name.endswith("json")}
        named = ("ETag", "Accept-Ranges", "Content-Disposition", *headers)
        described = {name: {"required": True, "schema": {"type": "string"}} for name in named}
        return {"description": description, "content": content, "headers": described}

    return problems(402, 409, 410, 416) | {200: file("The file."), 206: file("The range.", "Content-Range")}


RESPONSES, PART_RESPONSES = _responses(*_RESULT_TYPES.values()), _responses(*_PART_TYPES.values())


def whole(client: Client, job_id: str, wanted: _Wanted) -> StreamingResponse:
    job = client.get(job_id)
    opened = reading.open_whole(job.record, _in_store(client, job))
    name = PurePosixPath(job.record.target).name + (".zip" if job.record.is_folder else "")
    return _send(job, opened, name, _RESULT_TYPES[job.record.parameters.to], wanted)


def part(client: Client, job_id: str, name: str, wanted: _Wanted) -> StreamingResponse:
    job, path = client.get(job_id), PurePosixPath(name)
    opened = reading.open_part(job.record, _in_store(client, job), name)
    return _send(job, opened, path.name, _PART_TYPES.get(path.suffix.lower(), _BYTES), wanted)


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


def _send(job: Job, opened: reading.Opened, name: str, media_type: str, wanted: _Wanted) -> StreamingResponse:
    # A job gets another result only by ending again.
    etag, size = f'"{job.record.ended}-{opened.size}"', opened.size
    asked = _asked_for(wanted.range, size) if wanted.if_range in (None, etag) else None
    if asked is not None and not asked:
        opened.file.close()
        raise HTTPException(416, f"The file has {size:,} bytes", {"Content-Range": f"bytes */{size}"})
    span = asked or range(size)
    headers = _INERT | {
        "Accept-Ranges": "bytes",
        "ETag": etag,
        "Content-Length": str(len(span)),
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}",
    }
    if asked:
        headers["Content-Range"] = f"bytes {span.start}-{span[-1]}/{size}"
    return StreamingResponse(_chunks(opened.file, span), 206 if asked else 200, headers, media_type)


def _asked_for(header: str | None, size: int) -> range | None:
    """None where the header is to be ignored. Starlette's own ranges need a path, which S3 and a ZIP's entry lack."""
    first, last = found.groups() if (found := _ONE_RANGE.fullmatch(header or "")) else ("", "")
    if not first:
        return range(max(size - int(last), 0), size) if last else None
    return range(int(first), min(int(last or size) + 1, size))


def _chunks(file: BinaryIO, span: range) -> Iterator[bytes]:
    with file:
        file.seek(span.start)
        for start in span[::_CHUNK]:
            yield file.read(min(_CHUNK, span.stop - start))
