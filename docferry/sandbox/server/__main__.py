"""The child process behind `Sandbox`: one JSON line in, one out, then it serves until its parent is gone.

Every change is on disk before it is answered, so the process can end at any moment and has no shutdown.
"""

import asyncio
import fcntl
import json
import os
import socket
import sys
import time
from pathlib import Path

from docferry.errors import ConfigurationError
from docferry.local.processes import follow_parent
from docferry.sandbox.options import Options
from docferry.sandbox.server.app import serve

LOCK_PATIENCE = 2


def main() -> None:
    setup = json.loads(sys.stdin.readline())
    follow_parent()
    folder = Path(setup["data"])
    try:
        lock(folder)
        listener = listen(setup["host"], setup["port"])
    except ConfigurationError as error:
        tell(error=error.message, code=error.code)
    except OSError as error:
        tell(error=str(error))
    else:
        options = Options(**setup["options"])
        asyncio.run(serve(listener, folder, options, ready=lambda: tell(port=listener.getsockname()[1])))


def tell(**answer: object) -> None:
    print(json.dumps(answer), flush=True)


def lock(folder: Path) -> None:
    """Hold the folder until this process ends. An orphaned server gets a moment to notice and leave."""
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder / "lock", os.O_CREAT | os.O_RDWR, 0o600)
    deadline = time.monotonic() + LOCK_PATIENCE
    while time.monotonic() < deadline:
        try:
            return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(0.05)
    raise ConfigurationError(f"another sandbox is using {folder}", code="sandbox_in_use")


def listen(host: str, port: int) -> socket.socket:
    # Without IPPROTO_TCP asyncio leaves Nagle's algorithm on, which adds 40 ms to every answer.
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, proto=socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
    except OSError as error:
        raise ConfigurationError(f"it can't listen on {host}:{port} ({error.strerror})") from error
    listener.listen(2048)
    return listener


if __name__ == "__main__":
    main()
