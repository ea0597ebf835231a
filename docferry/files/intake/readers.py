"""The processes that open PDFs, since pdfium inflates without limit and aborts when memory runs out.

They are plain subprocesses. multiprocessing would refuse a daemonic parent, and fork its threads or import its main
module again.
"""

import atexit
import json
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from docferry.errors import DocferryError

# Both at their limit leave room for the submitter in 1 GiB.
MAX_READERS = 2
MEMORY_BYTES = 384 << 20
# Processor time for one document. A large one gets more, since pdfium reads all of one that it must repair.
SECONDS = 5.0
BYTES_PER_EXTRA_SECOND = 10 * 10**6
# pdfium asks for the parts that it needs of any larger document.
SENT_WHOLE_BYTES = 1 << 20

# For a reader that neither works nor ends, such as a stopped one.
_SILENCE_SECONDS = 60
# In a pipeline, a slower document holds up those behind it, so it is left to be examined alone.
_PIPELINE_SECONDS = 0.25
_PROGRAM = Path(__file__).with_name("pdf_reader.py")

# A fork in the middle of a start would keep the new reader's end of the socket open, and so hide its death.
_starting = threading.RLock()
os.register_at_fork(before=_starting.acquire, after_in_parent=_starting.release, after_in_child=_starting.release)

# Takes a position and a length.
Read = Callable[[int, int], bytes]


@dataclass(frozen=True, slots=True)
class Findings:
    pages: int = 0
    lock: Literal["password", "drm"] | None = None
    lack: Literal["unreadable", "empty", "portfolio", "xfa"] | None = None

    @property
    def fault(self) -> str | None:
        return self.lock or ("unreadable" if self.pages < 1 else self.lack)


class ReaderDied(Exception):
    def __init__(self, out_of_time: bool, found: Findings) -> None:
        self.out_of_time, self.found = out_of_time, found


def examine(read: Read, size: int, look_inside: bool) -> Findings:
    """Pages are opened only to `look_inside`. Raises ReaderDied, or whatever `read` raised."""
    return _pool_of(os.getpid()).examine(read, size, look_inside)


class Pipeline:
    """Sends whole documents to one reader without waiting for it. Their answers must be asked for in the same order."""

    def __init__(self) -> None:
        self._pool = _pool_of(os.getpid())
        self._reader: _Reader | None = None

    def send(self, content: bytes) -> Callable[[], Findings | None]:
        """The answer is None if no reader could be spared, or if it died over this document or another."""
        try:
            if reader := self._reader or self._pool.lend():
                self._reader = reader
                reader.ask(content, len(content), _PIPELINE_SECONDS, look_inside=True)
                return partial(self._answer, reader)
        except ReaderDied, DocferryError:
            self.close()
        return lambda: None

    def close(self) -> None:
        reader, self._reader = self._reader, None
        if reader:
            self._pool.take_back(reader)

    def _answer(self, reader: _Reader) -> Findings | None:
        try:
            return reader.answer() if reader is self._reader else None
        except ReaderDied:
            self.close()
            return None


class _Reader:
    def __init__(self) -> None:
        self.unanswered = 0
        self._heard, self._found = b"", Findings()
        # Without `site` it starts sooner, and runs none of the application's start-up hooks.
        command = [sys.executable, "-P", "-S", str(_PROGRAM), str(MEMORY_BYTES)]
        try:
            with _starting:
                self._socket, theirs = socket.socketpair()
                # Room for a pipeline's documents, or the reader would run dry.
                self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SENT_WHOLE_BYTES)
                with theirs:
                    self._process = subprocess.Popen(
                        command,
                        stdin=theirs.fileno(),
                        stdout=theirs.fileno(),
                        stderr=theirs.fileno(),
                        env=os.environ | {"PYTHONPATH": _import_path()},
                        cwd="/",
                        # Ctrl-C is for the application to handle.
                        start_new_session=True,
                    )
        except OSError as error:
            raise _cannot_start(str(error.strerror)) from error
        self._socket.settimeout(_SILENCE_SECONDS)
        try:
            self._wait_until_ready()
        except BaseException:
            self.stop()
            raise

    def ask(self, start: bytes, size: int, seconds: float, look_inside: bool) -> None:
        self.unanswered += 1
        request = {"size": size, "sent": len(start), "seconds": seconds, "look_inside": look_inside}
        self._send(json.dumps(request).encode() + b"\n" + start)

    def answer(self, read: Read | None = None) -> Findings:
        """Of the oldest document that has none yet. `read` serves one that wasn't sent whole."""
        while True:
            message = json.loads(self._receive().decode())
            if read and "read" in message:
                self._send(read(*message["read"]))
            elif "done" in message:
                self.unanswered, self._found = self.unanswered - 1, Findings()
                return Findings(**message["found"])
            else:
                self._found = Findings(**message["found"])

    def stop(self) -> None:
        self._socket.close()
        self._process.kill()
        self._process.wait()

    def _wait_until_ready(self) -> None:
        last_words = b"it ended without a word"
        try:
            while (line := self._receive()) != b'{"ready": true}':
                last_words = line
        except ReaderDied:
            raise _cannot_start(last_words.decode(errors="replace")) from None

    def _send(self, content: bytes) -> None:
        try:
            self._socket.sendall(content)
        except ConnectionError, TimeoutError:
            raise self._death() from None

    def _receive(self) -> bytes:
        while b"\n" not in self._heard:
            more = b""
            with suppress(ConnectionError, TimeoutError):
                more = self._socket.recv(4096)
            if not more:
                raise self._death()
            self._heard += more
        line, _, self._heard = self._heard.partition(b"\n")
        return line

    def _death(self) -> ReaderDied:
        self.stop()
        return ReaderDied(out_of_time=self._process.returncode == -signal.SIGPROF, found=self._found)


class _Pool:
    def __init__(self) -> None:
        self._places = threading.Semaphore(MAX_READERS)
        # Only one reader is lent at a time, so the other is always there for single documents.
        self._lent = threading.Lock()
        self._idle: list[_Reader] = []

    def examine(self, read: Read, size: int, look_inside: bool) -> Findings:
        with self._places:
            if reader := self._take_idle():
                try:
                    return self._use(reader, read, size, look_inside)
                except ReaderDied as death:
                    # It may have ended while it was idle, or been worn by earlier documents. A new one decides.
                    if death.out_of_time:
                        raise
            return self._use(_Reader(), read, size, look_inside)

    def lend(self) -> _Reader | None:
        """Never waits for one."""
        with ExitStack() as unless_lent:
            for lock in (self._lent, self._places):
                if not lock.acquire(blocking=False):
                    return None
                unless_lent.callback(lock.release)
            reader = self._take_idle() or _Reader()
            unless_lent.pop_all()
            return reader

    def take_back(self, reader: _Reader) -> None:
        self._put_away(reader)
        self._places.release()
        self._lent.release()

    def stop_idle(self) -> None:
        while reader := self._take_idle():
            reader.stop()

    def _take_idle(self) -> _Reader | None:
        with suppress(IndexError):
            return self._idle.pop()
        return None

    def _use(self, reader: _Reader, read: Read, size: int, look_inside: bool) -> Findings:
        try:
            start = read(0, size) if size <= SENT_WHOLE_BYTES else b""
            reader.ask(start, size, SECONDS + size / BYTES_PER_EXTRA_SECOND, look_inside)
            return reader.answer(read)
        finally:
            self._put_away(reader)

    def _put_away(self, reader: _Reader) -> None:
        if reader.unanswered:
            reader.stop()
        else:
            self._idle.append(reader)


_pools: dict[int, _Pool] = {}


def _pool_of(process_id: int) -> _Pool:
    """A forked child starts readers of its own, and never touches its parent's."""
    return _pools.get(process_id) or _pools.setdefault(process_id, _Pool())


@atexit.register
def stop_idle() -> None:
    _pool_of(os.getpid()).stop_idle()


@cache
def _import_path() -> str:
    """The standard library, then wherever pdfium's bindings are. Importing them would load pdfium here too."""
    spec = find_spec("pypdfium2_raw")
    bindings = [Path(spec.origin).parents[1]] if spec and spec.origin else []
    return os.pathsep.join(map(str, [Path(os.__file__).parent, *bindings]))


def _cannot_start(cause: str) -> DocferryError:
    message = f"The process that checks PDFs can't start: {cause[:200].rstrip('.')}."
    return DocferryError(message, code="check_unavailable", retryable=True)
