"""The two kinds of place that results go to. A disk can rename atomically; an object store can't."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Protocol

from docferry import storage
from docferry.job import MAIN_FILE

BOOKKEEPING = ".docferry"


class Place(Protocol):
    """Names are relative to the output folder."""

    def exists(self, name: str) -> bool: ...

    def read(self, name: str) -> bytes | None: ...

    def mark(self, name: str) -> None:
        """Makes the output folder if need be, and leaves an empty file in it."""

    def probe(self, name: str, size: int) -> None:
        """Raises OSError unless `size` bytes could be delivered to `name` now."""

    def workspace(self, job_id: str, fence: int) -> AbstractContextManager[Path]:
        """A local folder for one attempt's work in progress."""

    def publish(self, result: Path, name: str, receipt: bytes, receipt_name: str, replace: bool) -> None:
        """Moves `result` from its workspace to `name`. The receipt never vouches for anything older."""


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class Disk:
    def __init__(self, out: str) -> None:
        self._out = out

    def exists(self, name: str) -> bool:
        try:
            os.lstat(f"{self._out}/{name}")
        except (FileNotFoundError, NotADirectoryError):
            return False
        return True

    def read(self, name: str) -> bytes | None:
        try:
            with open(f"{self._out}/{name}", "rb") as file:
                return file.read()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def mark(self, name: str) -> None:
        path = Path(self._out, name)
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()

    def probe(self, name: str, size: int) -> None:
        folder = next(parent for parent in Path(self._out, name).parents if parent.exists())
        bookkeeping = Path(self._out, BOOKKEEPING)
        if shutil.disk_usage(folder).free < size:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        if folder.stat().st_dev != bookkeeping.stat().st_dev:
            raise OSError(errno.EXDEV, f"{folder} is on another filesystem than the output folder")
        for place in (folder, bookkeeping):
            with tempfile.TemporaryFile(dir=place, prefix=".", buffering=0) as file:
                file.write(b"\0")

    @contextmanager
    def workspace(self, job_id: str, fence: int) -> Iterator[Path]:
        # No parents are made here or below: a drive that has dropped out must not grow back on the local disk.
        attempts = Path(self._out, BOOKKEEPING, f".work-{job_id}")
        attempts.mkdir(exist_ok=True)
        # This fences the filesystem too: a frozen worker that wakes has nothing left to rename.
        for earlier in attempts.iterdir():
            if int(earlier.name) < fence:
                shutil.rmtree(earlier, ignore_errors=True)
        own = attempts / str(fence)
        own.mkdir()
        try:
            yield own
        finally:
            shutil.rmtree(own, ignore_errors=True)
            with suppress(OSError):
                attempts.rmdir()

    def publish(self, result: Path, name: str, receipt: bytes, receipt_name: str, replace: bool) -> None:
        target, draft = Path(self._out, name), result.with_name("receipt")
        draft.write_bytes(receipt)
        for path in (draft, result, *result.rglob("*")):
            _sync(path)
        for parent in reversed(Path(name).parents[:-1]):
            Path(self._out, parent).mkdir(exist_ok=True)
        if self.exists(name):
            if not replace:
                raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST))
            target.rename(result.with_name("replaced"))
        # Receipt first: a crash in between leaves a result that is fetched again, not one that looks like a stranger's.
        draft.rename(Path(self._out, receipt_name))
        _sync(Path(self._out, BOOKKEEPING))
        result.rename(target)
        _sync(target.parent)


class ObjectStore:
    def __init__(self, out: str) -> None:
        self._filesystem, self._root = storage.resolve(out)

    def exists(self, name: str) -> bool:
        self._filesystem.invalidate_cache()
        return bool(self._filesystem.exists(f"{self._root}/{name}"))

    def read(self, name: str) -> bytes | None:
        try:
            return bytes(self._filesystem.cat_file(f"{self._root}/{name}"))
        except FileNotFoundError:
            return None

    def mark(self, name: str) -> None:
        self._filesystem.pipe_file(f"{self._root}/{name}", b"")

    def probe(self, name: str, size: int) -> None:
        self.mark(f"{BOOKKEEPING}/probe")

    @contextmanager
    def workspace(self, job_id: str, fence: int) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix=f".docferry-{job_id}-{fence}-") as folder:
            yield Path(folder)

    def publish(self, result: Path, name: str, receipt: bytes, receipt_name: str, replace: bool) -> None:
        target = f"{self._root}/{name}"
        for old in self._filesystem.find(target) if replace else ():
            self._filesystem.rm_file(old)
        self._filesystem.pipe_file(f"{self._root}/{receipt_name}", receipt)
        if result.is_file():
            self._filesystem.put_file(str(result), target)
            return
        # A folder counts as there once its main file is, so that goes last.
        for path in sorted(filter(Path.is_file, result.rglob("*")), key=lambda path: path == result / MAIN_FILE):
            self._filesystem.put_file(str(path), f"{target}/{path.relative_to(result).as_posix()}")


def place_at(out: str) -> Place:
    return Disk(out) if storage.is_local(out) else ObjectStore(out)
