"""Locations: absolute local paths and fsspec URLs. No character in one is ever a pattern."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from socket import gethostname
from typing import TYPE_CHECKING, Any, BinaryIO, cast

from docferry import progress
from docferry.errors import ConfigurationError, StorageUnavailable
from docferry.model.paths import locate as locate

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

# What is read from or sent to an object store at a time. By default s3fs holds ten blocks of 50 MiB.
BLOCK_BYTES = 8 * 2**20

#: The locations that this process is reaching, the innermost last. It tells what a step that hangs is waiting for.
in_use: list[str] = []
os.register_at_fork(after_in_child=in_use.clear)

_OPTIONS = {"s3": {"default_block_size": BLOCK_BYTES, "max_concurrency": 4}}
_NETWORK_LIBRARIES = ("botocore", "aiobotocore", "aiohttp")


def is_local(location: str) -> bool:
    return location.startswith("/")


def join(location: str, *parts: str) -> str:
    return "/".join((location.rstrip("/"), *parts))


def resolve(location: str) -> tuple[AbstractFileSystem, str]:
    """fsspec keeps a filesystem for each process. It doesn't survive a fork, so hold it no longer than a step."""
    import fsspec

    protocol, _, path = ("file", "", location) if is_local(location) else location.partition("://")
    if protocol in ("http", "https"):
        raise ConfigurationError(f"Can't use {protocol}:// for a folder. Use a local path, or s3://.")
    try:
        # Other hosts write here too, so a remembered listing would be wrong.
        return fsspec.filesystem(protocol, use_listings_cache=False, **_OPTIONS.get(protocol, {})), path
    except (ImportError, ValueError) as error:
        hint = "install docferry with its s3 extra" if protocol == "s3" else str(error)
        raise ConfigurationError(f"Can't use {protocol}:// locations: {hint}.") from None


def open_read(location: str, block_bytes: int = BLOCK_BYTES) -> BinaryIO:
    if is_local(location):
        return open(location, "rb")
    filesystem, path = resolve(location)
    return cast(BinaryIO, filesystem.open(path, "rb", block_size=block_bytes))


def put_file(path: os.PathLike[str], location: str) -> None:
    """Uploads a local file to an object store."""
    from fsspec import Callback

    filesystem, key = resolve(location)
    callback = Callback(hooks={"progress": progress.report})
    filesystem.put_file(os.fspath(path), key, chunksize=BLOCK_BYTES, callback=callback)


def list_files(location: str) -> dict[str, dict[str, Any]]:
    """fsspec's details of each file under `location`, by relative name. A lone file has the name ''."""
    filesystem, root = resolve(location)
    found = filesystem.find(root, detail=True)
    # Consoles make an empty object that ends in a slash to show a folder.
    return {name.removeprefix(root).lstrip("/"): found[name] for name in found if not name.endswith("/")}


def modified_at(details: dict[str, Any]) -> float:
    """The Unix time in a file's details."""
    return float(details["mtime"] if "mtime" in details else details["LastModified"].timestamp())


def delete_file(location: str) -> None:
    """A missing file is fine."""
    filesystem, path = resolve(location)
    with reaching(location), suppress(FileNotFoundError):
        filesystem.rm_file(path)


def delete_tree(location: str) -> None:
    """Deletes a folder with all that is in it, or a file. A missing one is fine, and no link is followed."""
    with reaching(location), suppress(FileNotFoundError, NotADirectoryError):
        if not is_local(location):
            # fsspec's own `rm` would expand `*` and `[`.
            filesystem, root = resolve(location)
            for path in filesystem.find(root):
                filesystem.rm_file(path)
        elif os.path.isdir(location) and not os.path.islink(location):
            shutil.rmtree(location)
        else:
            os.unlink(location)


def sync(*paths: str | os.PathLike[str]) -> None:
    """Makes local files, or the names in local folders, outlast a power cut."""
    for number, path in enumerate(paths, 1):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
            # macOS leaves it in the drive's cache. One flush takes all that is there, and network mounts have none.
            if number == len(paths) and hasattr(fcntl, "F_FULLFSYNC"):
                with suppress(OSError):
                    fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
        finally:
            os.close(descriptor)
        progress.report()


def make_folder(path: str | os.PathLike[str], mode: int = 0o777) -> None:
    """With any parents that it lacks. A new folder is lost in a power cut unless its name is synced in its parent."""
    folder = Path(path)
    new = [each for each in (folder, *folder.parents) if not each.exists()]
    folder.mkdir(mode, parents=True, exist_ok=True)
    # The oldest parent may allow writing but not reading.
    with suppress(PermissionError):
        sync(*(each.parent for each in new))


@contextmanager
def reaching(location: str, kind: type[StorageUnavailable] = StorageUnavailable) -> Iterator[None]:
    """Report storage trouble with the host that met it, since another host may see other disks."""
    in_use.append(location)
    progress.report()
    try:
        yield
    except Exception as error:
        # s3fs turns the store's answers into OSError, but lets botocore's network errors through.
        if not isinstance(error, OSError) and not type(error).__module__.startswith(_NETWORK_LIBRARIES):
            raise
        cause = getattr(error, "strerror", None) or error
        raise unavailable(location, str(cause), kind) from None
    finally:
        in_use.remove(location)
        progress.report()


def hanging(location: str) -> StorageUnavailable:
    return unavailable(location, "it doesn't answer", hung=True)


def unavailable(
    location: str, cause: str, kind: type[StorageUnavailable] = StorageUnavailable, **more: Any
) -> StorageUnavailable:
    facts = {"host": gethostname(), "path": location, "cause": cause.rstrip("."), **more}
    return kind("Host $host can't use $path: $cause.", facts=facts)
