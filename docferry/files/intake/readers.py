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
import threading
from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, BinaryIO, Literal

from docferry import progress
from docferry.errors import DocferryError
from docferry.files.intake.refusals import CHANGED, incomplete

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


@dataclass(frozen=True, slots=True)
class Pdf:
    file: BinaryIO
    name: str
    # Positions and the size count from the header, since pdfium itself looks no further than 1 KB for it.
    header: int
    size: int

    def read(self, position: int, length: int) -> bytes:
        progress.report()
        self.file.seek(self.header + position)
        if len(content := self.file.read(length)) != length:
            raise incomplete(self.name, CHANGED)
        return content


@dataclass(frozen=True, slots=True)
class Findings:
    pages: int = 0
    fault: Literal["password", "drm", "unreadable", "empty", "portfolio", "xfa"] | None = None
    # The text layers of the pages that were asked for.
    texts: Sequence[str] = ()
    # For each of the outline's upper levels, the pages that its entries start on.
    outline: Sequence[Sequence[int]] = ()


@dataclass(frozen=True)
class Wanted:
    """What is to be learned beside the count of pages. Pages count from 0, and only the first two open any."""

    look_inside: bool = False
    texts: Sequence[int] = ()
    outline: bool = False


class ReaderDied(Exception):
    def __init__(self, out_of_time: bool, found: Findings) -> None:
        self.out_of_time, self.found = out_of_time, found


def examine(pdf: Pdf, wanted: Wanted) -> Findings:
    """Raises ReaderDied, or what reading the file raised."""
    pool = _pool_of(os.getpid())
    with pool.places:
        if reader := pool.take_idle():
            try:
                return pool.use(reader, pdf, wanted)
            except ReaderDied as death:
                # It may have ended while it was idle, or been worn by earlier documents. A new one decides.
                if death.out_of_time:
                    raise
        return pool.use(_Reader(), pdf, wanted)


class Pipeline:
    """Sends whole documents to one reader without waiting for it. Their answers come in the same order."""

    def __init__(self) -> None:
        self._pool, self._borrowed = _pool_of(os.getpid()), ExitStack()
        self._reader: _Reader | None = None
        self._sent_to: deque[_Reader | None] = deque()

    def send(self, content: bytes) -> None:
        try:
            if reader := self._reader or self._borrow():
                reader.ask(content, len(content), _PIPELINE_SECONDS, Wanted(look_inside=True))
        except ReaderDied, DocferryError:
            self.close()
        self._sent_to.append(self._reader)

    def next_answer(self) -> Findings | None:
        """None if no reader could be spared, or if it died over this document or another."""
        reader = self._sent_to.popleft()
        try:
            return reader.answer() if reader and reader is self._reader else None
        except ReaderDied:
            self.close()
            return None

    def close(self) -> None:
        self._reader = None
        self._borrowed.close()

    def _borrow(self) -> _Reader | None:
        """Never waits for one."""
        for lock in (self._pool.lent, self._pool.places):
            if not lock.acquire(blocking=False):
                self.close()
                return None
            self._borrowed.callback(lock.release)
        self._reader = self._pool.take_idle() or _Reader()
        self._borrowed.callback(self._pool.put_away, self._reader)
        return self._reader


class _Reader:
    def __init__(self) -> None:
        self.unanswered = 0
        self._heard, self._found = b"", Findings()
        try:
            with _starting:
                self._socket, theirs = socket.socketpair()
                # Room for a pipeline's documents, or the reader would run dry.
                self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SENT_WHOLE_BYTES)
                with theirs:
                    end = theirs.fileno()
                    self._process = start_program(_PROGRAM, "pypdfium2_raw", stdin=end, stdout=end, stderr=end)
        except OSError as error:
            raise _cannot_start(str(error.strerror)) from error
        self._socket.settimeout(_SILENCE_SECONDS)
        try:
            self._wait_until_ready()
        except BaseException:
            self.stop()
            raise

    def ask(self, start: bytes, size: int, seconds: float, wanted: Wanted) -> None:
        self.unanswered += 1
        request = {"size": size, "sent": len(start), "seconds": seconds, "wanted": vars(wanted)}
        self._send(json.dumps(request).encode() + b"\n" + start)

    def answer(self, pdf: Pdf | None = None) -> Findings:
        """Of the oldest document that has none yet. `pdf` is needed if it wasn't sent whole."""
        while True:
            message = json.loads(self._receive().decode())
            if pdf and "read" in message:
                self._send(pdf.read(*message["read"]))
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
                more = self._socket.recv(1 << 16)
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
        self.places = threading.Semaphore(MAX_READERS)
        # Only one reader is lent at a time, so the other is always there for single documents.
        self.lent = threading.Lock()
        self._idle: list[_Reader] = []

    def take_idle(self) -> _Reader | None:
        with suppress(IndexError):
            return self._idle.pop()
        return None

    def use(self, reader: _Reader, pdf: Pdf, wanted: Wanted) -> Findings:
        try:
            start = pdf.read(0, pdf.size) if pdf.size <= SENT_WHOLE_BYTES else b""
            reader.ask(start, pdf.size, SECONDS + pdf.size / BYTES_PER_EXTRA_SECOND, wanted)
            return reader.answer(pdf)
        finally:
            self.put_away(reader)

    def put_away(self, reader: _Reader) -> None:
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
    while reader := _pool_of(os.getpid()).take_idle():
        reader.stop()


def start_program(program: Path, library: str, **files: Any) -> subprocess.Popen[bytes]:
    """Runs a program that imports only that library, and takes its limit on memory as its argument."""
    standard = Path(os.__file__).parent
    # `sys.executable` may be a server that embeds Python, such as uWSGI.
    python = standard.parents[1] / "bin" / standard.name
    # Without `site` it starts sooner, and runs none of the application's start-up hooks.
    command = [str(python), "-P", "-S", str(program), str(MEMORY_BYTES)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(standard), *_folder_of(library)])}
    # In a session of its own, since Ctrl-C is for the application to handle.
    return subprocess.Popen(command, env=environment, cwd="/", start_new_session=True, **files)


@cache
def _folder_of(library: str) -> list[str]:
    """Importing it would load it here too."""
    spec = find_spec(library)
    return [str(Path(spec.origin).parents[1])] if spec and spec.origin else []


def _cannot_start(cause: str) -> DocferryError:
    message = f"The process that checks PDFs can't start: {cause[:200].rstrip('.')}."
    return DocferryError(message, code="check_unavailable", retryable=True)
