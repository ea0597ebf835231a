"""How a path or an fsspec URL is spelled in settings and records."""

import os


def locate(path: str | os.PathLike[str]) -> str:
    """The same place, spelled so that it means the same in any working directory."""
    text = os.fspath(path).removeprefix("file://")
    if not text.startswith("/") and "://" in text:
        return text.rstrip("/")
    return os.path.abspath(os.path.expanduser(text))
