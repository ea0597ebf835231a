"""A job's source between submit and upload: bytes wait in the store, and files stay where they are."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from socket import gethostname
from typing import BinaryIO

from docferry.errors import DocferryError, InvalidDocument, StorageUnavailable
from docferry.files import locations
from docferry.files.intake import folder_books
from docferry.files.results.folder import host_marker
from docferry.model.job import JobRecord

# Small enough that even a slow upload reports progress every few seconds.
_CHUNK = 2**18


def put_in_store(store: str, ledger_id: str, file: BinaryIO) -> str:
    location = locations.join(store, "sources", f"{ledger_id}-{os.urandom(8).hex()}")
    file.seek(0)
    with locations.reaching(store):
        filesystem, path = locations.resolve(location)
        if locations.is_local(location):
            locations.make_folder(os.path.dirname(path))
        try:
            with filesystem.open(path, "wb") as stored:
                shutil.copyfileobj(file, stored, _CHUNK)
            if locations.is_local(location):
                # The caller is about to be told that its bytes are safe.
                locations.sync(path, os.path.dirname(path))
        except BaseException:
            with suppress(StorageUnavailable):
                locations.delete_file(location)
            raise
    return location


def delete(location: str) -> None:
    """Raises on a host that doesn't see the store, so that one that does gets its turn."""
    with locations.reaching(location):
        if locations.is_local(location):
            os.stat(os.path.dirname(location))
        locations.delete_file(location)


def read_verified(job: JobRecord) -> Iterator[bytes]:
    """Holds back the last chunk unless the bytes are the submitted ones, so that no other file is uploaded whole."""
    with locations.reaching(job.source):
        file = _open(job)
    with file:
        digest, size, held = hashlib.sha256(), 0, b""
        while size <= job.size and (chunk := _read(file, job.source)):
            digest.update(chunk)
            size += len(chunk)
            if held and size <= job.size:
                yield held
            held = chunk
    if digest.hexdigest() != job.sha256:
        raise _refusal(job, "source_changed", "has changed since it was submitted")
    yield held


@contextmanager
def opened(job: JobRecord) -> Iterator[BinaryIO]:
    with locations.reaching(job.source), _open(job) as file:
        yield file


def is_unchanged(job: JobRecord) -> bool:
    """False too if it can't be read."""
    with suppress(DocferryError):
        return sum(map(len, read_verified(job))) == job.size
    return False


def _read(file: BinaryIO, location: str) -> bytes:
    """Only the read itself counts as waiting for the source, so that a slow upload isn't taken for a dead mount."""
    with locations.reaching(location):
        return file.read(_CHUNK)


def _open(job: JobRecord) -> BinaryIO:
    if folder_books.is_book(job.source):
        return folder_books.pack(job.source)
    # Opening a pipe would wait for its writer for ever.
    if locations.is_local(job.source) and os.path.exists(job.source) and not os.path.isfile(job.source):
        raise _refusal(job, "source_changed", "is no longer a file")
    try:
        return locations.open_read(job.source)
    except FileNotFoundError, NotADirectoryError:
        if not _certainly_deleted(job):
            raise
    raise _refusal(job, "source_missing", "was removed before it could be uploaded")


def _refusal(job: JobRecord, code: str, cause: str) -> InvalidDocument:
    # Another host may have a file of its own at the same path.
    message = f"$source_path {cause}, as {gethostname()} sees it. Nothing was paid. Submit it again."
    return InvalidDocument(message, code=code, field="source", facts={"source_path": job.source})


def _certainly_deleted(job: JobRecord) -> bool:
    """On another host, at another endpoint, or on a drive that has dropped out, a missing file may yet turn up."""
    if not locations.is_local(job.source):
        filesystem, path = locations.resolve(job.source)
        return bool(filesystem.exists(path.partition("/")[0]))
    if job.marker != host_marker():
        return False
    if job.device is None:
        return os.path.isdir(os.path.dirname(job.source))
    nearest = next(folder for folder in Path(os.path.realpath(job.source)).parents if folder.exists())
    return nearest.stat().st_dev == job.device
