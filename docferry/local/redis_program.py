"""Finds a Redis that is new enough. ops/setup runs this as `python -m docferry.local.redis_program`."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import suppress

from docferry.errors import ConfigurationError

_NAMES = ("redis-server", "valkey-server")
_OLDEST = 7


def find() -> str:
    """The first on PATH that will do, even behind one that won't."""
    programs = (shutil.which(name, path=folder) for name in _NAMES for folder in os.get_exec_path())
    passed_over = []
    for program in dict.fromkeys(filter(None, programs)):
        version = _version(program)
        if version and int(version.partition(".")[0]) >= _OLDEST:
            return program
        passed_over.append(f"{program} is version {version}" if version else f"{program} doesn't run")
    raise ConfigurationError(
        f"docferry needs redis-server {_OLDEST} or newer, or valkey-server, and "
        f"{', and '.join(passed_over) or 'neither is on PATH'}. Install one (brew install redis, or apt-get install "
        "redis-server; on Ubuntu 22.04 add the repository packages.redis.io first, as docs/commands.md shows), "
        "or set DOCFERRY_REDIS_URL."
    )


def _version(program: str) -> str | None:
    with suppress(OSError, subprocess.SubprocessError):
        said = subprocess.run([program, "--version"], capture_output=True, timeout=10).stdout
        if version := re.search(rb"v=(\d[\d.]*)", said):
            return version[1].decode()
    return None


if __name__ == "__main__":
    try:
        print(find())
    except ConfigurationError as error:
        sys.exit(error.message)
