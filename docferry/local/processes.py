"""Child processes that a terminal's Ctrl-C doesn't reach, and that never outlive their parent."""

import multiprocessing
import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any


def python_module(name: str, *arguments: object, python: str | None = None) -> list[str]:
    # -P keeps the working directory, with an application's own modules, off the import path.
    return [python or sys.executable, "-P", "-m", name, *map(str, arguments)]


class Child(subprocess.Popen[bytes]):
    """A command that calls `follow_parent`. Without `own_session`, it is killed or suspended with our process group."""

    def __init__(self, command: list[str], *, own_session: bool = True, **options: Any) -> None:
        self._own_session = own_session
        with _blocked(() if own_session else {signal.SIGINT}):
            super().__init__(command, stdin=subprocess.PIPE, bufsize=0, start_new_session=own_session, **options)

    def ask_to_stop(self) -> None:
        assert self.stdin
        _say_stop(self.stdin)

    def end(self, how: signal.Signals = signal.SIGKILL) -> None:
        """Signals the child, and all that it started in its own session. Then closes the pipes and waits for it."""
        with self, suppress(ProcessLookupError, PermissionError):
            if self.poll() is None:
                (os.killpg if self._own_session else os.kill)(self.pid, how)


class Fork:
    """As a `Child` in our process group, but it runs a function in a copy of this process. Have no other thread."""

    def __init__(self, function: Callable[[], None]) -> None:
        theirs, ours = os.pipe()
        self._stdin = open(ours, "wb", buffering=0)  # noqa: SIM115

        def run() -> None:
            self._stdin.close()
            os.dup2(theirs, 0)
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTERM})
            function()

        self._process = multiprocessing.get_context("fork").Process(target=run)
        with _blocked({signal.SIGINT, signal.SIGTERM}):
            self._process.start()
        os.close(theirs)

    def poll(self) -> int | None:
        return self._process.exitcode

    def wait(self, timeout: float) -> None:
        self._process.join(timeout)

    def ask_to_stop(self) -> None:
        _say_stop(self._stdin)

    def end(self) -> None:
        self._stdin.close()
        self._process.kill()
        self._process.join()


@contextmanager
def _blocked(signals: Iterable[int]) -> Iterator[None]:
    """A child that is started meanwhile inherits the mask."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signals)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _say_stop(stdin: IO[bytes]) -> None:
    # Closing the pipe alone would go unheard while a fork has it too. It may be closed, or its reader gone.
    with suppress(BrokenPipeError, ValueError), stdin:
        stdin.write(b"\n")


def follow_parent(grace_seconds: float = 0) -> None:
    """Ends this process when its parent asks, or is gone. Given time, it first gets a SIGTERM."""
    parent = os.getppid()

    def follow() -> None:
        # Standard input becomes readable when the parent asks or ends, unless a fork keeps it open.
        while os.getppid() == parent and not select.select([0], [], [], 0.5)[0]:
            pass
        if grace_seconds:
            os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(grace_seconds)
        if os.getpgrp() == os.getpid():
            os.killpg(os.getpid(), signal.SIGKILL)
        os._exit(1)

    threading.Thread(target=follow, name="parent", daemon=True).start()
