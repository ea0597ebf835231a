"""Sends a job's result from the store, a chunk at a time."""

import os
from collections.abc import Iterator
from typing import Any, BinaryIO
from urllib.parse import quote

from fastapi.responses import StreamingResponse

from docferry.client.job import Job
from docferry.errors import DocferryError
from docferry.files import locations

_CHUNK = 2**18
_MEDIA_TYPES = {"markdown": "application/zip", "epub": "application/epub+zip", "pdf": "application/pdf"}

RESPONSES: dict[int | str, dict[str, Any]] = {200: {"content": {name: {} for name in _MEDIA_TYPES.values()}}}


def download(job: Job) -> StreamingResponse:
    location = _location_of(job)
    with locations.reaching(location):
        try:
            file = locations.open_read(location)
        except FileNotFoundError:
            message = "The result is no longer in the store. To fetch it again: $remedy"
            raise DocferryError(message, code="result_gone", facts={"job": job.id}, remedy="retry") from None
    headers = {
        "Content-Length": str(file.seek(0, os.SEEK_END)),
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(location.rpartition('/')[2], safe='')}",
        "X-Content-Type-Options": "nosniff",
    }
    return StreamingResponse(_chunks(file), headers=headers, media_type=_MEDIA_TYPES[job.record.parameters.to])


def _location_of(job: Job) -> str:
    if not job.record.temporary_out:
        raise DocferryError("The job wasn't submitted here. Its result is its submitter's.", code="result_elsewhere")
    if error := job.error:
        raise DocferryError(error.template, code=error.code, facts=error.facts, remedy=error.remedy)
    if job.output is None:
        raise DocferryError(f"The job is still {job.status}.", code="not_finished", retryable=True)
    return str(job.output)


def _chunks(file: BinaryIO) -> Iterator[bytes]:
    with file:
        file.seek(0)
        while chunk := file.read(_CHUNK):
            yield chunk
