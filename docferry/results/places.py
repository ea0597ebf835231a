"""The two kinds of place that results go to. A disk can rename atomically; an object store can't."""

import errno
import os
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

from docferry import storage
from docferry.job import MAIN_FILE
from docferry.results.workspaces import Workspaces

BOOKKEEPING = ".docferry"

# `mend` adds the files that a folder lacks, and touches no other.
Mode = Literal["new", "mend", "replace"]


@dataclass(frozen=True, slots=True)
class Parcel:
    """A checked result in its workspace, and where it goes."""

    result: Path
    name: str
    receipt: bytes
    receipt_name: str


class Place(Protocol):
    """Names are relative to the output folder."""

    workspaces: Workspaces

    def exists(self, name: str) -> bool: ...

    def files(self, name: str) -> list[str]:
        """The files in a folder, at any depth. A lone file has the name ''."""

    def read(self, name: str) -> bytes | None: ...

    def mark(self, name: str) -> None:
        """Makes the output folder if need be, and leaves an empty file in it."""

    def probe(self, name: str, size: int) -> None:
        """Raises OSError unless `size` bytes could be delivered to `name` now."""

    def publish(self, parcel: Parcel, mode: Mode, confirm_lease: Callable[[], None]) -> None:
        """Wherever this is cut off, the receipt vouches for nothing older."""


def files_in(path: Path) -> list[str]:
    """A folder counts as there once its main file is, so that comes last."""
    # A workspace that was taken away must raise, and not pass for an empty result.
    path.lstat()
    if not path.is_dir():
        return [""]
    walk = os.walk(path, onerror=_raise)
    names = (Path(folder, name).relative_to(path).as_posix() for folder, _, names in walk for name in names)
    return sorted(names, key=lambda name: (name == MAIN_FILE, name))


def make_parents(root: Path, name: str) -> None:
    """Never `root` itself, which may be on a drive that has dropped out."""
    for parent in reversed(Path(name).parents[:-1]):
        (root / parent).mkdir(exist_ok=True)


def _raise(error: OSError) -> None:
    raise error


def _probe_folder(folder: Path, size: int) -> None:
    usage = shutil.disk_usage(folder)
    # Some network filesystems report no sizes at all.
    if usage.total and usage.free < size:
        raise OSError(errno.ENOSPC, f"{folder} has only {usage.free:,} bytes free")
    with tempfile.TemporaryFile(dir=folder, prefix=".", buffering=0) as file:
        file.write(b"\0")


class Disk:
    def __init__(self, out: str) -> None:
        self._out = Path(out)
        self.workspaces = Workspaces(self._out / BOOKKEEPING / "work")

    def exists(self, name: str) -> bool:
        try:
            os.lstat(f"{self._out}/{name}")
        except (FileNotFoundError, NotADirectoryError):
            return False
        return True

    def files(self, name: str) -> list[str]:
        return files_in(self._out / name) if self.exists(name) else []

    def read(self, name: str) -> bytes | None:
        try:
            with open(f"{self._out}/{name}", "rb") as file:
                return file.read()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def mark(self, name: str) -> None:
        path = self._out / name
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
            storage.sync(path.parent, self._out)

    def probe(self, name: str, size: int) -> None:
        folder = next(parent for parent in (self._out / name).parents if os.path.lexists(parent))
        bookkeeping = self._out / BOOKKEEPING
        if not folder.is_dir():
            raise OSError(errno.ENOTDIR, f"{folder} is not a folder")
        if folder.stat().st_dev != bookkeeping.stat().st_dev:
            raise OSError(errno.EXDEV, f"{folder} is on another filesystem than the output folder")
        for each in (folder, bookkeeping):
            _probe_folder(each, size)

    def publish(self, parcel: Parcel, mode: Mode, confirm_lease: Callable[[], None]) -> None:
        # Each change below is a rename into or out of the workspace, which a later attempt takes away first.
        result, target = parcel.result, self._out / parcel.name
        draft = result.with_name("receipt")
        draft.write_bytes(parcel.receipt)
        storage.sync(draft, result, *result.rglob("*"))
        confirm_lease()
        make_parents(self._out, parcel.name)
        if mode != "mend" and self.exists(parcel.name):
            if mode == "new":
                raise FileExistsError(errno.EEXIST, f"{target} was taken just now")
            target.rename(result.with_name("replaced"))
        # Receipt first: a crash in between leaves a result that is fetched again, not one that looks like a stranger's.
        draft.rename(self._out / parcel.receipt_name)
        storage.sync(self._out / BOOKKEEPING)
        for part in files_in(result) if mode == "mend" else [""]:
            self._move_in(result / part, Path(parcel.name, part))

    def _move_in(self, path: Path, name: Path) -> None:
        if not self.exists(str(name)):
            make_parents(self._out, str(name))
            path.rename(self._out / name)
            storage.sync(*(self._out / parent for parent in name.parents))


class ObjectStore:
    def __init__(self, out: str) -> None:
        self._out = out
        self._filesystem, self._root = storage.resolve(out)
        self.workspaces = Workspaces(Path(tempfile.gettempdir()), mode=0o700)

    def exists(self, name: str) -> bool:
        return bool(self._filesystem.exists(f"{self._root}/{name}"))

    def files(self, name: str) -> list[str]:
        return list(storage.list_files(storage.join(self._out, name)))

    def read(self, name: str) -> bytes | None:
        try:
            return bytes(self._filesystem.cat_file(f"{self._root}/{name}"))
        except FileNotFoundError:
            return None

    def mark(self, name: str) -> None:
        self._filesystem.pipe_file(f"{self._root}/{name}", b"")

    def probe(self, name: str, size: int) -> None:
        _probe_folder(Path(tempfile.gettempdir()), size)
        self.mark(f"{BOOKKEEPING}/probe")

    def publish(self, parcel: Parcel, mode: Mode, confirm_lease: Callable[[], None]) -> None:
        # A frozen worker that wakes can still send one request. So no request deletes a file that the result has:
        # a replacement writes over the old files, while no receipt vouches for the mixture.
        receipt = f"{self._root}/{parcel.receipt_name}"
        wanted, present = files_in(parcel.result), set(self.files(parcel.name))
        if mode == "new" and present:
            raise FileExistsError(errno.EEXIST, f"{parcel.name} was taken just now")
        confirm_lease()
        if mode == "replace":
            storage.delete_file(storage.join(self._out, parcel.receipt_name))
            for part in present.difference(wanted):
                confirm_lease()
                self._filesystem.rm_file(self._key(parcel.name, part))
        else:
            self._filesystem.pipe_file(receipt, parcel.receipt)
        for part in wanted:
            if mode == "replace" or part not in present:
                confirm_lease()
                key = self._key(parcel.name, part)
                self._filesystem.put_file(str(parcel.result / part), key, chunksize=storage.BLOCK_BYTES)
        if mode == "replace":
            confirm_lease()
            self._filesystem.pipe_file(receipt, parcel.receipt)

    def _key(self, name: str, part: str) -> str:
        return "/".join(filter(None, (self._root, name, part)))


def place_at(out: str) -> Place:
    return Disk(out) if storage.is_local(out) else ObjectStore(out)
