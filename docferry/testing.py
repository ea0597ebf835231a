"""A whole docferry for an application's own tests: the sandbox, an embedded Redis and a worker.

Put `pytest_plugins = ["docferry.testing"]` into the top conftest.py, and ask for the fixture `docferry_stack`.
"""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pytest

from docferry.client.client import Client
from docferry.errors import DocferryError
from docferry.ledger.address import embedded_socket
from docferry.local import embedded
from docferry.sandbox import Sandbox
from docferry.settings import Settings
from docferry.workers.supervisor import Supervisor


@dataclass(frozen=True, slots=True)
class Rehearsal:
    client: Client
    sandbox: Sandbox
    #: A folder for results.
    out: Path
    #: The worker's log.
    log: Path


@contextmanager
def rehearsal(folder: str | os.PathLike[str], **options: Any) -> Iterator[Rehearsal]:
    """Runs everything under `folder`, with the sandbox's `options`. Meanwhile any new `Client()` joins it."""
    root = Path(folder).absolute()
    with ExitStack() as stack:
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        own = Settings.load()
        defaults: dict[str, Any] = {"slots": own.slots, "any_key": bool(own.accounts)}
        sandbox = stack.enter_context(Sandbox(root / "sandbox", **defaults | options))
        for name, value in _environment(own, sandbox, root / "home").items():
            patch.setenv(name, value)
        settings = Settings.load()
        stack.enter_context(embedded.services(settings.model_copy(update={"redis_url": None})))
        patch.setenv("DOCFERRY_REDIS_URL", f"unix://{quote(embedded_socket(settings.home))}")
        client = stack.enter_context(Client())
        log = root / "worker.log"
        supervisor = stack.enter_context(Supervisor(client.settings, log_file=stack.enter_context(log.open("ab"))))
        yield Rehearsal(client, sandbox, root / "out", log)
        with suppress(DocferryError):
            if not any(account.unfinished for account in client.status()):
                supervisor.kill()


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


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "docferry(**options): the options of the sandbox in docferry_stack")


@pytest.fixture
def docferry_stack(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Rehearsal]:
    """A fresh docferry for one test. `@pytest.mark.docferry(seed=7, lost_answer_rate=0.1)` sets its sandbox up."""
    options: dict[str, Any] = {}
    for marker in reversed(list(request.node.iter_markers("docferry"))):
        options |= marker.kwargs
    with rehearsal(tmp_path_factory.mktemp("docferry"), **options) as running:
        yield running
        # pytest shows this when the test has failed.
        print(running.log.read_text(errors="replace"))
