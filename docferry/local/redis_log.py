"""Mends the embedded Redis's log after a power cut, which can leave zeros where its last write should be."""

import logging
import mmap
import os
import re
import shutil
import time
from pathlib import Path

from docferry.files import locations
from docferry.model.erasure import TORN_LOGS

log = logging.getLogger("docferry")

# Each write is synced, so only the last can be torn. Damage further back is left for Redis to report.
_LAST_WRITE_BYTES = 1 << 20
_HOLE = re.compile(rb"\0{64}|\0\Z")


def drop_torn_end(folder: Path) -> bool:
    """Redis itself copes with a log that ends after any whole line."""
    logs = (folder / "appendonlydir").glob("appendonly.aof.*.incr.aof")
    last = max(logs, key=lambda path: int(path.name.split(".")[2]), default=None)
    if not last or not (size := last.stat().st_size):
        return False
    with last.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        if not (hole := _HOLE.search(content, max(size - _LAST_WRITE_BYTES, 0))):
            return False
        line_end = content.rfind(b"\r\n", 0, hole.start())
    locations.make_folder(copies := folder / TORN_LOGS)
    copy = shutil.copy(last, copies / f"{int(time.time())}-{last.name}")
    locations.sync(copy, copies)
    os.truncate(last, line_end + 2 if line_end >= 0 else 0)
    log.warning("Redis's log had a torn end, as after a power cut, which was dropped. A copy is at %s.", copy)
    return True
