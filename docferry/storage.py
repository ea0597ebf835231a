"""Locations: absolute local paths and fsspec URLs. No character in one is ever a pattern."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from socket import gethostname
from typing import TYPE_CHECKING, BinaryIO, cast

from docferry.errors import ConfigurationError, StorageUnavailable

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem


def locate(path: str | os.PathLike[str]) -> str:
    """The same place, spelled so that it means the same in any working directory."""
    text = os.fspath(path).removeprefix("file://")
    if not text.startswith("/") and "://" in text:
        return text.rstrip("/")
    return os.path.abspath(os.path.expanduser(text))


def is_local(location: str) -> bool:
    return location.startswith("/")


def join(location: str, *parts: str) -> str:
    return "/".join((location.rstrip("/"), *parts))


def resolve(location: str) -> tuple["AbstractFileSystem", str]:
    import fsspec

    protocol, _, path = ("file", "", location) if is_local(location) else location.partition("://")
    try:
        return fsspec.filesystem(protocol), path
    except (ImportError, ValueError) as error:
        hint = "install docferry with its s3 extra" if protocol == "s3" else str(error)
        raise ConfigurationError(f"Can't use {protocol}:// locations: {hint}.") from None


def open_read(location: str) -> BinaryIO:
    if is_local(location):
        return open(location, "rb")
    filesystem, path = resolve(location)
    return cast(BinaryIO, filesystem.open(path, "rb"))


@contextmanager
def reaching(location: str) -> Iterator[None]:
    """Report storage trouble with the host that met it, since another host may see other disks."""
    try:
        yield
    except Exception as error:
        # s3fs turns the store's answers into OSError, but lets botocore's network errors through.
        if not isinstance(error, OSError) and not type(error).__module__.startswith(("botocore", "aiohttp")):
            raise
        cause = getattr(error, "strerror", None) or error
        raise StorageUnavailable(f"{gethostname()} can't use {location}: {cause}.") from None
