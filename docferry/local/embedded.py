"""The servers that commands start or join under DOCFERRY_HOME: Redis, and the sandbox. The last to leave stops them."""

import fcntl
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from docferry.errors import ConfigurationError
from docferry.files import locations
from docferry.ledger import Ledger
from docferry.local import redis_log, redis_program
from docferry.local.processes import Child, python_module
from docferry.settings import Settings

_START_SECONDS, _STOP_SECONDS = 300, 30
_REDIS_OPTIONS = (
    *("--port", "0", "--unixsocket", "socket", "--unixsocketperm", "700", "--dir", ".", "--loglevel", "warning"),
    *("--appendonly", "yes", "--appendfsync", "always", "--save", "", "--maxmemory-policy", "noeviction"),
)


@contextmanager
def services(settings: Settings, *, with_sandbox: bool = False) -> Iterator[Settings]:
    """Whichever of the two the settings call for. Yields the settings that reach them."""
    with ExitStack() as stack:
        if settings.redis_url is None:
            stack.enter_context(_redis(settings))
        if with_sandbox and settings.sandbox:
            settings = settings.model_copy(update={"sandbox_url": stack.enter_context(_sandbox(settings))})
        yield settings


@contextmanager
def _redis(settings: Settings) -> Iterator[None]:
    folder = settings.home / "redis"
    ledger = Ledger(settings)

    def command() -> list[str]:
        with locations.reaching(str(folder)):
            if redis_log.drop_torn_end(folder):
                (folder / "stopped-cleanly").unlink(missing_ok=True)
        return [redis_program.find(), *_REDIS_OPTIONS]

    def on_start() -> None:
        (folder / "run").write_text(ledger.jobs.reopen(_take_clean_run_id(folder)))
        # Redis doesn't sync the name of the folder that it makes for its log.
        locations.sync(folder)

    with _shared(
        folder, command, lambda: _answers(str(ledger.connection.address)) and ledger.connection.is_up(), on_start
    ):
        ledger.connection.close()
        yield


def _take_clean_run_id(folder: Path) -> str | None:
    proof = folder / "stopped-cleanly"
    with suppress(FileNotFoundError, ValueError):
        changed, (run_id, written) = proof.stat().st_ctime, proof.read_text().split()
        proof.unlink()
        # A folder that was restored from a backup has the proof too, but lacks whatever happened since.
        if abs(changed - float(written)) < 0.1:
            return run_id
    return None


@contextmanager
def _sandbox(settings: Settings) -> Iterator[str]:
    folder = settings.home / "sandbox"
    port_file = folder / "port"

    def command() -> list[str]:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port_file.write_text(port := str(probe.getsockname()[1]))
        return python_module("docferry", "sandbox", "--port", port, "--data", "data", "--slots", settings.slots)

    with _shared(folder, command, lambda: _answers(("127.0.0.1", int(port_file.read_text()))), lambda: None):
        yield f"http://127.0.0.1:{port_file.read_text()}/v1/pcc-api"


def _answers(address: str | tuple[str, int]) -> bool:
    with socket.socket(socket.AF_UNIX if isinstance(address, str) else socket.AF_INET) as probe:
        return probe.connect_ex(address) == 0


@contextmanager
def _shared(
    folder: Path, command: Callable[[], list[str]], is_ready: Callable[[], bool], on_start: Callable[[], None]
) -> Iterator[None]:
    with ExitStack() as stack:
        with locations.reaching(str(folder)):
            locations.make_folder(folder.parent, 0o700)
            locations.make_folder(folder, 0o700)
            door, users = (stack.enter_context(open(folder / name, "a")) for name in ("door.lock", "users.lock"))
        # Commands come and go one at a time.
        fcntl.flock(door, fcntl.LOCK_EX)
        stack.callback(_leave, folder, door, users)
        fcntl.flock(users, fcntl.LOCK_SH)
        started = _start_unless_alive(folder, command)
        _wait(lambda: is_ready() or not _is_alive(folder), _START_SECONDS)
        if not is_ready():
            last_words = (folder / "log").read_text(errors="replace").strip()[-600:]
            raise ConfigurationError(f"The embedded {folder.name} in {folder} did not start: {last_words}")
        if started:
            on_start()
        fcntl.flock(door, fcntl.LOCK_UN)
        yield


def _start_unless_alive(folder: Path, command: Callable[[], list[str]]) -> bool:
    with open(folder / "alive.lock", "a") as alive:
        if not _try_lock(alive, fcntl.LOCK_EX):
            return False
        with open(folder / "log", "wb") as log:
            supervisor = python_module("docferry.local.server_supervisor", alive.fileno(), *command())
            # The shell leaves at once. So the supervisor is nobody's child, and can outlive this command.
            in_background = ["/bin/sh", "-c", '"$@" &', "sh", *supervisor]
            with Child(in_background, cwd=folder, stdout=log, stderr=log, pass_fds=[alive.fileno()]):
                return True


def _leave(folder: Path, door: IO[str], users: IO[str]) -> None:
    fcntl.flock(door, fcntl.LOCK_EX)
    fcntl.flock(users, fcntl.LOCK_UN)
    # If even a shared lock is refused, the supervisor has already taken the exclusive one.
    last = _try_lock(users, fcntl.LOCK_EX) or not _try_lock(users, fcntl.LOCK_SH)
    fcntl.flock(users, fcntl.LOCK_UN)
    if last:
        _wait(lambda: not _is_alive(folder), _STOP_SECONDS)


def _is_alive(folder: Path) -> bool:
    with suppress(FileNotFoundError), open(folder / "alive.lock") as alive:
        return not _try_lock(alive, fcntl.LOCK_SH)
    return False


def _try_lock(file: IO[str], mode: int) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _wait(condition: Callable[[], bool], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.005)
