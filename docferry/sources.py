"""A job's source between submit and upload: bytes wait in the store, and files stay where they are."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

from docferry import storage
from docferry.errors import InvalidDocument
from docferry.job import JobRecord
from docferry.results.folder import host_marker

_CHUNK = 2**20


def put_in_store(store: str, file: BinaryIO) -> str:
    location = storage.join(store, "sources", os.urandom(16).hex())
    file.seek(0)
    with storage.reaching(store):
        filesystem, path = storage.resolve(location)
        if storage.is_local(location):
            os.makedirs(os.path.dirname(path), exist_ok=True)
        try:
            with filesystem.open(path, "wb") as stored:
                shutil.copyfileobj(file, stored, _CHUNK)
        except BaseException:
            delete(location)
            raise
    return location


def delete(location: str) -> None:
    with storage.reaching(location), suppress(FileNotFoundError):
        filesystem, path = storage.resolve(location)
        filesystem.rm_file(path)


def read_verified(job: JobRecord) -> Iterator[bytes]:
    """Holds back the last chunk unless the bytes are the submitted ones, so that no other file is uploaded whole."""
    with storage.reaching(job.source), _open(job) as file:
        digest, size, held = hashlib.sha256(), 0, b""
        while size <= job.size and (chunk := file.read(_CHUNK)):
            digest.update(chunk)
            size += len(chunk)
            if held and size <= job.size:
                yield held
            held = chunk
    if digest.hexdigest() != job.sha256:
        message = f"{job.source} has changed since it was submitted. Nothing was paid. Submit it again."
        raise InvalidDocument(message, code="source_changed", field="source")
    yield held


def _open(job: JobRecord) -> BinaryIO:
    try:
        return storage.open_read(job.source)
    except FileNotFoundError:
        if not _certainly_deleted(job):
            raise
    message = f"{job.source} was removed before it could be uploaded. Nothing was paid. Submit it again."
    raise InvalidDocument(message, code="source_missing", field="source")


def _certainly_deleted(job: JobRecord) -> bool:
    """On another host, or on a drive that has dropped out, a missing file may yet turn up."""
    if not storage.is_local(job.source):
        return True
    folder = os.path.dirname(job.source)
    return job.marker == host_marker() and os.path.isdir(folder) and job.device in (None, os.stat(folder).st_dev)
