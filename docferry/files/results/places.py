"""The two kinds of place that results go to. A disk can rename atomically; an object store can't."""

import errno
import os
import posixpath
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Literal, Protocol

from docferry import progress
from docferry.files import locations
from docferry.files.intake.clutter import clutter_kind
from docferry.files.results.receipts import BOOKKEEPING, LABEL, MAX_BYTES
from docferry.files.results.workspaces import Workspaces
from docferry.model.job import MAIN_FILE

# `mend` adds the files that a folder lacks, and touches no other.
Mode = Literal["new", "mend", "replace"]

_RESULT_SUFFIXES = (".epub", ".pdf", ".zip", ".json")


@dataclass(frozen=True, slots=True)
class Parcel:
    """A checked result in its workspace, and where it goes."""

    result: Path
    name: str
    receipt: bytes
    # Where the receipt is written, in order. The last is the receipt for the result's own place.
    receipt_names: Sequence[str]
    # The folder in which whatever the result replaces gets a folder of its own.
    aside: str
    # Called with the new place of whatever the result replaces, just before that is moved.
    setting_aside: Callable[[str], None]


class Place(Protocol):
    """Names are relative to the output folder."""

    workspaces: Workspaces

    def exists(self, name: str) -> bool: ...

    def is_folder(self, name: str) -> bool: ...

    def names_in(self, name: str) -> list[str]: ...

    def files(self, name: str) -> list[str]:
        """The files in a folder, at any depth. A lone file has the name ''."""

    def tree(self) -> Iterator[tuple[str, int | None]]:
        """Every file outside hidden folders and recycle bins. One that can be a result by itself has its size."""

    def output_folders(self) -> Iterator[str]:
        """The folders below this one that have receipts of their own."""

    def empty_files(self, name: str, files: Iterable[str]) -> set[str]:
        """Those of the files under that name that have no bytes."""

    def modified_at(self, name: str) -> float: ...

    def open(self, name: str) -> BinaryIO: ...

    def read(self, name: str) -> bytes | None: ...

    def write(self, name: str, content: bytes) -> None:
        """Whole or not at all."""

    def create(self, name: str, content: bytes) -> bool:
        """Returns False if the name is taken. Of several callers at once, one succeeds."""

    def delete(self, name: str) -> None: ...

    def mark(self, name: str) -> None:
        """Makes the output folder if need be, and leaves an empty file in it."""

    def probe(self, name: str, size: int) -> None:
        """Raises OSError unless `size` bytes could be delivered to `name` now."""

    def publish(self, parcel: Parcel, mode: Mode, confirm_lease: Callable[[], None]) -> None:
        """Wherever this is cut off, the receipt vouches for nothing older, and nothing is destroyed."""


def _is_searched(folder: str) -> bool:
    """A result in a recycle bin or a snapshot is not there."""
    return clutter_kind(folder) is None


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
        with suppress(FileExistsError):
            (root / parent).mkdir()
            locations.sync((root / parent).parent)


def _is_empty(path: str | Path) -> bool:
    with suppress(FileNotFoundError, NotADirectoryError):
        return os.stat(path).st_size == 0 and os.path.isfile(path)
    return False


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
        except FileNotFoundError, NotADirectoryError:
            return False
        return True

    def is_folder(self, name: str) -> bool:
        return os.path.isdir(f"{self._out}/{name}")

    def names_in(self, name: str) -> list[str]:
        try:
            return os.listdir(f"{self._out}/{name}")
        except FileNotFoundError, NotADirectoryError, PermissionError:
            return []

    def files(self, name: str) -> list[str]:
        return files_in(self._out / name) if self.exists(name) else []

    def tree(self) -> Iterator[tuple[str, int | None]]:
        for folder, subfolders, names in os.walk(self._out):
            subfolders[:] = filter(_is_searched, subfolders)
            progress.report()
            relative = folder.removeprefix(str(self._out)).lstrip("/")
            for name in names:
                with suppress(OSError):
                    size = os.stat(f"{folder}/{name}").st_size if name.lower().endswith(_RESULT_SUFFIXES) else None
                    yield posixpath.join(relative, name), size

    def output_folders(self) -> Iterator[str]:
        for folder, subfolders, _ in os.walk(self._out):
            progress.report()
            if BOOKKEEPING in subfolders and folder != str(self._out):
                yield os.path.relpath(folder, self._out)
            subfolders[:] = filter(_is_searched, subfolders)

    def empty_files(self, name: str, files: Iterable[str]) -> set[str]:
        return {file for file in files if _is_empty(f"{self._out}/{name}/{file}".rstrip("/"))}

    def modified_at(self, name: str) -> float:
        return os.lstat(f"{self._out}/{name}").st_mtime

    def open(self, name: str) -> BinaryIO:
        path = f"{self._out}/{name}"
        # Opening a pipe would wait for its writer for ever.
        if not os.path.isfile(path):
            raise FileNotFoundError(errno.ENOENT, f"{path} is no file")
        return open(path, "rb")

    def read(self, name: str) -> bytes | None:
        try:
            with open(f"{self._out}/{name}", "rb") as file:
                return file.read(MAX_BYTES)
        except FileNotFoundError, NotADirectoryError:
            return None

    def write(self, name: str, content: bytes) -> None:
        make_parents(self._out, name)
        draft = self._out / f"{name}.{os.urandom(4).hex()}"
        draft.write_bytes(content)
        locations.sync(draft)
        locations.sync(draft.replace(self._out / name).parent)

    def create(self, name: str, content: bytes) -> bool:
        make_parents(self._out, name)
        try:
            with open(f"{self._out}/{name}", "xb") as file:
                file.write(content)
        except FileExistsError:
            return False
        return True

    def delete(self, name: str) -> None:
        (self._out / name).unlink(missing_ok=True)

    def mark(self, name: str) -> None:
        path = self._out / name
        if not path.exists():
            locations.make_folder(path.parent)
            path.touch()
            locations.sync(path.parent, self._out)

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
        # Each change below is a rename, into or out of a folder that a later attempt takes away first.
        result, target = parcel.result, self._out / parcel.name
        drafts = [result.with_name(f"receipt-{number}") for number, _ in enumerate(parcel.receipt_names)]
        for draft in drafts:
            draft.write_bytes(parcel.receipt)
        locations.sync(*drafts, result, *result.rglob("*"))
        aside = (
            self._new_folder_in(parcel.aside) / target.name if mode == "replace" and self.exists(parcel.name) else None
        )
        confirm_lease()
        if aside:
            parcel.setting_aside(aside.relative_to(self._out).as_posix())
            target.rename(aside)
            locations.sync(*aside.parents[:4])
        elif mode != "mend" and self.exists(parcel.name):
            raise FileExistsError(errno.EEXIST, f"{target} was taken just now")
        make_parents(self._out, parcel.name)
        # Receipt first: a crash in between leaves a result that is fetched again, not one that looks like a stranger's.
        for draft, name in zip(drafts, parcel.receipt_names, strict=True):
            make_parents(self._out, name)
            locations.sync(draft.rename(self._out / name).parent)
        for part in files_in(result) if mode == "mend" else [""]:
            self._move_in(result / part, Path(parcel.name, part))

    def _new_folder_in(self, name: str) -> Path:
        for earlier in self.names_in(name):
            with suppress(OSError):
                (self._out / name / earlier).rmdir()
        folder = f"{name}/{os.urandom(2).hex()}"
        make_parents(self._out, folder)
        (self._out / folder).mkdir()
        return self._out / folder

    def _move_in(self, path: Path, name: Path) -> None:
        if not self.exists(str(name)) or _is_empty(self._out / name):
            make_parents(self._out, str(name))
            path.rename(self._out / name)
            locations.sync(*(self._out / parent for parent in name.parents))


class ObjectStore:
    def __init__(self, out: str) -> None:
        self._out = out
        self._filesystem, self._root = locations.resolve(out)
        self.workspaces = Workspaces(Path(tempfile.gettempdir()), mode=0o700)

    def exists(self, name: str) -> bool:
        return bool(self._filesystem.exists(f"{self._root}/{name}"))

    def is_folder(self, name: str) -> bool:
        return bool(self._filesystem.isdir(f"{self._root}/{name}"))

    def names_in(self, name: str) -> list[str]:
        try:
            return [posixpath.basename(path) for path in self._filesystem.ls(f"{self._root}/{name}", detail=False)]
        except FileNotFoundError:
            return []

    def files(self, name: str) -> list[str]:
        return list(locations.list_files(locations.join(self._out, name)))

    def tree(self) -> Iterator[tuple[str, int | None]]:
        for name, details in locations.list_files(self._out).items():
            if all(map(_is_searched, name.split("/")[:-1])):
                yield name, details["size"] if name.lower().endswith(_RESULT_SUFFIXES) else None

    def output_folders(self) -> Iterator[str]:
        names = (name.partition(f"/{BOOKKEEPING}/") for name in locations.list_files(self._out))
        folders = {folder for folder, found, _ in names if found}
        return (folder for folder in sorted(folders) if all(map(_is_searched, folder.split("/"))))

    def empty_files(self, name: str, files: Iterable[str]) -> set[str]:
        listed = locations.list_files(locations.join(self._out, name))
        return {file for file in files if file in listed and not listed[file]["size"]}

    def modified_at(self, name: str) -> float:
        return locations.modified_at(self._filesystem.info(f"{self._root}/{name}"))

    def open(self, name: str) -> BinaryIO:
        return locations.open_read(locations.join(self._out, name), block_bytes=1 << 16)

    def read(self, name: str) -> bytes | None:
        try:
            with self.open(name) as file:
                return file.read(MAX_BYTES)
        except FileNotFoundError:
            return None

    def write(self, name: str, content: bytes) -> None:
        self._filesystem.pipe_file(f"{self._root}/{name}", content)

    def create(self, name: str, content: bytes) -> bool:
        try:
            self._filesystem.pipe_file(f"{self._root}/{name}", content, mode="create")
        except OSError as error:
            # Each kind of store words this refusal differently, and some have no conditional writes at all.
            if self.exists(name):
                return False
            if error.errno != errno.ENOSYS:
                raise
            self.write(name, content)
        return True

    def delete(self, name: str) -> None:
        locations.delete_file(locations.join(self._out, name))

    def mark(self, name: str) -> None:
        self.write(name, b"")

    def probe(self, name: str, size: int) -> None:
        _probe_folder(Path(tempfile.gettempdir()), size)
        self.mark(f"{BOOKKEEPING}/probe")

    def publish(self, parcel: Parcel, mode: Mode, confirm_lease: Callable[[], None]) -> None:
        # A frozen worker that wakes can still send one request. So no request deletes a file that the result has:
        # a replacement writes over the old files, while no receipt or label vouches for the mixture.
        wanted, present = files_in(parcel.result), set(self.files(parcel.name))
        if mode == "new" and present:
            raise FileExistsError(errno.EEXIST, f"{parcel.name} was taken just now")
        if mode == "mend":
            present -= self.empty_files(parcel.name, present)
        confirm_lease()
        if mode == "replace":
            self._set_aside(parcel, present, confirm_lease)
            self.delete(parcel.receipt_names[-1])
            for part in sorted(present.difference(wanted), key=lambda part: not part.startswith(LABEL)):
                confirm_lease()
                self._filesystem.rm_file(self._key(parcel.name, part))
        else:
            self._write_receipts(parcel)
        labels = [part for part in wanted if mode == "replace" and part.startswith(LABEL)]
        for part in wanted:
            if part not in labels and (mode == "replace" or part not in present):
                confirm_lease()
                self._put(parcel, part)
        if mode == "replace":
            confirm_lease()
            self._write_receipts(parcel)
            for label in labels:
                self._put(parcel, label)

    def _put(self, parcel: Parcel, part: str) -> None:
        locations.put_file(parcel.result / part, locations.join(self._out, *filter(None, (parcel.name, part))))

    def _set_aside(self, parcel: Parcel, parts: set[str], confirm_lease: Callable[[], None]) -> None:
        """What an earlier attempt copied is the original, so it is never copied over."""
        aside = f"{parcel.aside}/copy/{posixpath.basename(parcel.name)}"
        for part in parts.difference(self.files(aside)):
            confirm_lease()
            self._filesystem.cp_file(self._key(parcel.name, part), self._key(aside, part))
        parcel.setting_aside(aside)

    def _write_receipts(self, parcel: Parcel) -> None:
        for name in parcel.receipt_names:
            self.write(name, parcel.receipt)

    def _key(self, name: str, part: str) -> str:
        return "/".join(filter(None, (self._root, name, part)))


def place_at(out: str) -> Place:
    return Disk(out) if locations.is_local(out) else ObjectStore(out)
