"""`worker` and `up`."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from docferry.cli.common import Sandbox, connected
from docferry.cli.output import note
from docferry.local.listening import FLOWER_PORT

if TYPE_CHECKING:
    from docferry import Client
    from docferry.workers.supervisor import Supervisor


class Pool(StrEnum):
    CONTROL = "control"
    TRANSFERS = "transfers"


class Level(StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"


LogLevel = Annotated[Level, Option(case_sensitive=False, help="How much to log.")]


def worker(
    sandbox: Sandbox = False,
    only: Annotated[Pool | None, Option(help="Serve one kind of step. Some worker must serve the other.")] = None,
    concurrency: Annotated[int | None, Option(min=1, max=256, help="Processes for each kind of step.")] = None,
    log_level: LogLevel = Level.INFO,
) -> None:
    """Run a worker. Add more, here or on other machines, to scale."""
    pools = [only] if only else list(Pool)
    with _working(sandbox, pools=pools, concurrency=concurrency, log_level=log_level.upper()) as (_, supervisor):
        _supervise(supervisor)


def up(
    sandbox: Sandbox = False,
    flower_port: Annotated[int, Option(min=0, max=65535, help="Flower's port; 0 takes a free one.")] = FLOWER_PORT,
    log_level: LogLevel = Level.INFO,
) -> None:
    """Keep Redis, a worker and Flower running, for an application under development."""
    from docferry.workers import flower

    with (
        _working(sandbox, log_level=log_level.upper()) as (client, supervisor),
        flower.running(client.settings, flower_port) as address,
    ):
        # An application that names no service finds it through the workers, so they must have checked in.
        while not any(status.serves_anyone() for status in client.status()):
            supervisor.restart_dead()
            time.sleep(0.05)
        services = ", ".join(account.service for account in client.settings.accounts_with_keys())
        note(f"docferry is up, converting with: {services}. Ctrl-C stops it.")
        note(f"Flower: {address}/conversions")
        _supervise(supervisor)


@contextmanager
def _working(sandbox: bool, **options: Any) -> Iterator[tuple["Client", "Supervisor"]]:
    from docferry.workers.supervisor import Supervisor

    with (
        suppress(KeyboardInterrupt),
        connected(sandbox=sandbox, with_sandbox=True) as client,
        Supervisor(client.settings, **options) as supervisor,
    ):
        yield client, supervisor


def _supervise(supervisor: "Supervisor") -> None:
    while True:
        time.sleep(0.5)
        supervisor.restart_dead()
