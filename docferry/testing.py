"""A whole docferry for an application's own tests: the sandbox, an embedded Redis and a worker.

Put `pytest_plugins = ["docferry.testing"]` into the top conftest.py, and ask for the fixture `docferry_stack`.
"""

import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pytest

from docferry.client.client import Client
from docferry.ledger.address import RedisAddress, embedded_socket
from docferry.ledger.connection import Connection
from docferry.local import embedded
from docferry.model.steps import POOLS
from docferry.sandbox import Sandbox
from docferry.settings import Settings
from docferry.workers.celery_app import App
from docferry.workers.supervisor import Supervisor

# A worker that is still busy after this many seconds is replaced.
_PATIENCE = 1
_READ_BY_LIBRARIES = re.compile(r"AWS_|FSSPEC_|OTEL_|SSL_|PYTHONPATH$|\w+_PROXY$", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Rehearsal:
    client: Client
    sandbox: Sandbox
    #: A folder for results.
    out: Path
    #: The worker's log.
    log: Path


class _Stack:
    """The sandbox, Redis and a worker, lent to one user after another."""

    def __init__(self, root: Path, python: str | None = None) -> None:
        self._python = python
        self._home, self._log = root / "home", root / "worker.log"
        self._sandbox = Sandbox(root / "sandbox")
        self._servers = ExitStack()
        self._servers.callback(self._sandbox.stop)
        self._has_redis = False
        self._worker: _Worker | None = None

    def close(self) -> None:
        with self._servers:
            if self._worker:
                self._worker.end()

    @contextmanager
    def lend(self, out: Path, options: dict[str, Any]) -> Iterator[Rehearsal]:
        own = Settings.load()
        self._sandbox.reset(**{"slots": own.slots, "any_key": bool(own.accounts)} | options)
        with pytest.MonkeyPatch.context() as patch:
            for name, value in _environment(own, self._sandbox, self._home).items():
                patch.setenv(name, value)
            if not self._has_redis:
                self._servers.enter_context(embedded.services(Settings.load().model_copy(update={"redis_url": None})))
                self._has_redis = True
            patch.setenv("DOCFERRY_REDIS_URL", f"unix://{quote(embedded_socket(self._home))}")
            with Client() as client:
                if not (self._worker and self._worker.fits(client.settings)):
                    self._drop_worker()
                    self._worker = _Worker(client.settings, self._log, self._python)
                yield Rehearsal(client, self._sandbox, out, self._log)

    def reset(self) -> None:
        """Ends the work that the last user left, and then deletes all trace of it."""
        if not self._worker:
            return
        self._worker.halt()
        # This frees the steps that wait for it. Whatever they do to it meanwhile goes with its next reset.
        self._sandbox.reset()
        if self._worker.comes_to_rest():
            self._worker.wipe_ledger()
        else:
            self._drop_worker()
        with suppress(FileNotFoundError):
            shutil.rmtree(self._home / "store")
        self._log.write_bytes(b"")

    def _drop_worker(self) -> None:
        worker, self._worker = self._worker, None
        if worker:
            worker.kill()
            worker.wipe_ledger()
            worker.end()


class _Worker:
    def __init__(self, settings: Settings, log: Path, python: str | None) -> None:
        self._settings, self._variables = settings, _library_variables()
        with ExitStack() as stack:
            self._ledger = stack.enter_context(closing(Connection(RedisAddress.of(settings), settings.prefix)))
            supervisor = Supervisor(settings, log_file=stack.enter_context(log.open("ab")), python=python)
            stack.enter_context(supervisor)
            stack.callback(supervisor.kill)
            self.kill = supervisor.kill
            self._app = stack.enter_context(App(settings))
            while len(self._active_steps()) < len(POOLS):
                supervisor.restart_dead()
            self.end = stack.pop_all().close

    def fits(self, settings: Settings) -> bool:
        return (settings, _library_variables()) == (self._settings, self._variables)

    def halt(self) -> bool:
        """Lets no more work begin. Returns whether the ledger knows of none that is under way."""
        return bool(self._ledger.run("testing/halt"))

    def wipe_ledger(self) -> None:
        self._ledger.run("testing/wipe")

    def comes_to_rest(self) -> bool:
        deadline = time.monotonic() + _PATIENCE
        while time.monotonic() < deadline:
            # A cancelled job's step has no lease any more, so only Celery knows that it still runs.
            if self.halt() and self._active_steps() == [[]] * len(POOLS):
                return True
            time.sleep(0.005)
        return False

    def _active_steps(self) -> list[Any]:
        """A list for each pool that answers."""
        return list((self._app.control.inspect(timeout=0.2, limit=len(POOLS)).active() or {}).values())


@contextmanager
def rehearsal(folder: str | os.PathLike[str], **options: Any) -> Iterator[Rehearsal]:
    """Runs everything under `folder`, with the sandbox's `options`. Meanwhile any new `Client()` joins it."""
    root = Path(folder).absolute()
    with closing(_Stack(root)) as stack, stack.lend(root / "out", options) as running:
        yield running


def _library_variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if _READ_BY_LIBRARIES.match(name)}


def _environment(own: Settings, sandbox: Sandbox, home: Path) -> dict[str, str]:
    """Overrides each setting that could reach something real. Removing one would let the .env file's value through."""
    environment = sandbox.env | {
        "DOCFERRY_HOME": str(home),
        "DOCFERRY_STORE": str(home / "store"),
        "DOCFERRY_SANDBOX": "false",
    }
    for name, account in own.accounts.items():
        prefix = f"DOCFERRY_ACCOUNTS__{name.upper()}__"
        environment[f"{prefix}BASE_URL"] = sandbox.base_url
        if account.provider == "refabric":
            environment |= sandbox.refabric_env(name)
        environment[f"{prefix}API_KEY"] = f"sandbox-{name}"
    return environment


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--docferry-python", metavar="PATH", help="the Python that runs the worker of docferry_stack")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "docferry(**options): the options of the sandbox in docferry_stack")


@pytest.fixture(scope="session")
def _docferry_servers(pytestconfig: pytest.Config, tmp_path_factory: pytest.TempPathFactory) -> Iterator[_Stack]:
    with closing(_Stack(tmp_path_factory.mktemp("docferry"), pytestconfig.getoption("docferry_python"))) as stack:
        yield stack


@pytest.fixture
def docferry_stack(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Rehearsal]:
    """An empty docferry for one test. `@pytest.mark.docferry(seed=7, lost_answer_rate=0.1)` sets its sandbox up."""
    options: dict[str, Any] = {}
    for marker in reversed(list(request.node.iter_markers("docferry"))):
        options |= marker.kwargs
    stack: _Stack = request.getfixturevalue("_docferry_servers")
    with stack.lend(tmp_path_factory.mktemp("docferry") / "out", options) as running:
        yield running
        # pytest shows this when the test has failed.
        print(running.log.read_text(errors="replace"))
    stack.reset()
