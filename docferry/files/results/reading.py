"""Opens a result, or one file of a Markdown result, whether that is a folder or a ZIP."""

import io
import os
import zipfile
from contextlib import ExitStack
from pathlib import PurePosixPath
from typing import Any, BinaryIO, NamedTuple

from docferry.errors import DocferryError, NotFound
from docferry.files import locations
from docferry.model.job import MAIN_FILE, JobRecord
from docferry.model.job_view import JobView

_ABSENT = (FileNotFoundError, NotADirectoryError, IsADirectoryError)


class Opened(NamedTuple):
    file: BinaryIO
    size: int


class _Entry(io.BufferedReader):
    """Closes its archive with it."""

    def __init__(self, entry: Any, archive: ExitStack) -> None:
        super().__init__(entry)
        self._archive = archive

    def close(self) -> None:
        with self._archive:
            super().close()


def delivered(job: JobView) -> str:
    """Where the result was put. Raises why there is none."""
    if error := job.error:
        raise DocferryError(error.template, code=error.code, facts=error.facts, remedy=error.remedy)
    if job.record.output is None:
        raise DocferryError(f"The job is still {job.status}.", code="not_finished", retryable=True)
    return job.record.output


def open_whole(job: JobRecord, location: str) -> Opened:
    return _open(location, _gone(job))


def open_part(job: JobRecord, location: str, name: str | None, *, packed: bool = True) -> Opened:
    """Without a name, the document itself. Only Markdown has named parts."""
    is_markdown = job.parameters.to == "markdown"
    if name is None and not is_markdown:
        return open_whole(job, location)
    path = PurePosixPath(MAIN_FILE if name is None else name)
    unknown = NotFound(f"The result has no file {str(path)[:100]!r}.")
    if not is_markdown or path.is_absolute() or ".." in path.parts or "\0" in str(path):
        raise unknown
    if not packed:
        return _open(locations.join(location, str(path)), _gone(job) if str(path) == MAIN_FILE else unknown)
    with locations.reaching(location), ExitStack() as stack:
        try:
            archive = zipfile.ZipFile(stack.enter_context(open_whole(job, location).file))
            # As in unpacking, `./a` is `a`, and the last of two namesakes counts.
            entries = {PurePosixPath(each.filename): each for each in archive.infolist() if not each.is_dir()}
            if path not in entries:
                raise unknown
            return Opened(_Entry(archive.open(entries[path]), stack.pop_all()), entries[path].file_size)
        except zipfile.BadZipFile:
            raise _gone(job) from None


def _open(location: str, if_absent: DocferryError) -> Opened:
    with locations.reaching(location):
        try:
            file = locations.open_read(location)
        except _ABSENT:
            raise if_absent from None
        size = file.seek(0, os.SEEK_END)
        file.seek(0)
        return Opened(file, size)


def _gone(job: JobRecord) -> DocferryError:
    message = "The result is no longer where it was delivered. To fetch it again: $remedy"
    return DocferryError(message, code="result_gone", facts={"job": job.id}, remedy="retry")
