"""Child processes that a terminal's Ctrl-C doesn't reach, and that never outlive their parent."""

import os
import select
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import Any


def python_module(name: str, *arguments: object, python: str | None = None) -> list[str]:
    # -P keeps the working directory, with an application's own modules, off the import path.
    return [python or sys.executable, "-P", "-m", name, *map(str, arguments)]


class Child(subprocess.Popen[bytes]):
    """A command that calls `follow_parent`. Without `own_session`, it is killed or suspended with our process group."""

    def __init__(self, command: list[str], *, own_session: bool = True, **options: Any) -> None:
        self._own_session = own_session
        # The child inherits the mask.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, () if own_session else {signal.SIGINT})
        try:
            super().__init__(command, stdin=subprocess.PIPE, bufsize=0, start_new_session=own_session, **options)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def ask_to_stop(self) -> None:
        assert self.stdin
        self.stdin.close()

    def end(self, how: signal.Signals = signal.SIGKILL) -> None:
        """Signals the child, and all that it started in its own session. Then closes the pipes and waits for it."""
        with self, suppress(ProcessLookupError, PermissionError):
            if self.poll() is None:
                (os.killpg if self._own_session else os.kill)(self.pid, how)


def follow_parent(grace_seconds: float = 0) -> None:
    """Ends this process when its parent asks, or is gone. Given time, it first gets a SIGTERM."""
    parent = os.getppid()

    def follow() -> None:
        # Only its end makes standard input readable. A fork of the parent can keep it open, hence the other test.
        while os.getppid() == parent and not select.select([0], [], [], 0.5)[0]:
            pass
        if grace_seconds:
            os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(grace_seconds)
        if os.getpgrp() == os.getpid():
            os.killpg(os.getpid(), signal.SIGKILL)
        os._exit(1)

    threading.Thread(target=follow, name="parent", daemon=True).start()
