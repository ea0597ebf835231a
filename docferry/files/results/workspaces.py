"""Folders for one attempt's work in progress, and the removal of those that a killed worker left."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

DOWNLOAD = "download"
ABANDONED_AFTER = 86400

_PREFIX = ".docferry-work-"


class Workspaces:
    def __init__(self, parent: Path, mode: int = 0o777) -> None:
        self._parent, self._mode = parent, mode

    @contextmanager
    def open(self, job_id: str, fence: int) -> Iterator[Path]:
        # No parents are made here or below: a drive that has dropped out must not grow back on the local disk.
        self._parent.mkdir(exist_ok=True)
        self.tidy(job_id)
        # Fences start over when Redis is wiped, so they alone don't make a name unique.
        own = self._parent / f"{_PREFIX}{job_id}-{fence}-{os.urandom(4).hex()}"
        own.mkdir(self._mode)
        try:
            yield own
        finally:
            shutil.rmtree(own, ignore_errors=True)

    def tidy(self, job_id: str | None = None) -> None:
        """Removes that job's workspaces, and any other that nobody has written to for a day."""
        for folder in list(self._parent.glob(f"{_PREFIX}*")):
            with suppress(OSError):
                if folder.name.startswith(f"{_PREFIX}{job_id}-") or _is_abandoned(folder):
                    # Renamed first, so that a frozen worker that wakes finds nothing, and never half a result.
                    doomed = folder.rename(self._parent / f"{_PREFIX}{job_id}-removed-{os.urandom(4).hex()}")
                    shutil.rmtree(doomed)


def _is_abandoned(folder: Path) -> bool:
    written = max(path.lstat().st_mtime for path in (folder, *folder.glob(DOWNLOAD)))
    return time.time() - written > ABANDONED_AFTER
