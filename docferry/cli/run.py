"""The commands that keep docferry running: `worker`, `up`, `flower` and `serve`."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from docferry.cli.common import Sandbox, connected
from docferry.cli.output import note
from docferry.errors import ConfigurationError, DocferryError
from docferry.local.listening import FLOWER_PORT, LOOPBACK, clean_url_prefix, listen, url_of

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


Port = Annotated[int, Option(min=0, max=65535, help="Port to listen on; 0 takes a free one.")]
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
    from docferry.workers import flower as dashboard

    with (
        _working(sandbox, log_level=log_level.upper()) as (client, supervisor),
        dashboard.running(client.settings, flower_port) as address,
    ):
        # An application that names no service finds it through the workers, so they must have checked in.
        while not any(status.serves_anyone() for status in client.status()):
            supervisor.restart_dead()
            time.sleep(0.05)
        services = ", ".join(account.service for account in client.settings.accounts_with_keys())
        note(f"docferry is up, converting with: {services}. Ctrl-C stops it.")
        note(f"Flower: {address}/conversions")
        _supervise(supervisor)


def flower(
    port: Port = FLOWER_PORT,
    host: Annotated[
        str, Option(help="Address to listen on. Beyond loopback, set DOCFERRY_FLOWER_PASSWORD.")
    ] = LOOPBACK,
    url_prefix: Annotated[str, Option(metavar="PATH", help="Serve under this path, behind a reverse proxy.")] = "",
) -> None:
    """Serve Flower, with the Conversions page and Prometheus metrics. It needs no API key."""
    from docferry.ledger.address import RedisAddress
    from docferry.local import embedded
    from docferry.settings import Settings
    from docferry.workers import flower as dashboard

    settings, prefix = Settings.load(), clean_url_prefix(url_prefix)
    # A bad URL is reported here, not as the child's traceback.
    RedisAddress.of(settings)
    with suppress(KeyboardInterrupt), dashboard.listen(host, port, settings) as listener, embedded.services(settings):
        address = url_of(listener) + prefix
        with dashboard.serving(settings, listener, prefix) as child:
            note(f"Flower is at {address} (see /conversions and /metrics). Ctrl-C stops it.")
            raise DocferryError(f"Flower stopped by itself, with status {child.wait()}.", code="flower_stopped")


def serve(
    host: Annotated[str, Option(help="Address to listen on. Beyond loopback, set DOCFERRY_API_TOKEN.")] = LOOPBACK,
    port: Port = 8000,
    url_prefix: Annotated[str, Option(help="The path under which a reverse proxy offers it, such as /docferry.")] = "",
    sandbox: Sandbox = False,
) -> None:
    """Serve the HTTP job API, for applications in any language. Workers do the converting."""
    from docferry.web import server

    url_prefix = clean_url_prefix(url_prefix)
    with (
        suppress(KeyboardInterrupt),
        connected(sandbox=sandbox, with_sandbox=True) as client,
        listen(host, port, guard="DOCFERRY_API_TOKEN", guarded=bool(client.settings.api_token)) as listener,
    ):
        if url_prefix and not client.settings.api_token:
            message = "Whoever reaches the proxy could read your jobs and spend your credit. Set DOCFERRY_API_TOKEN."
            raise ConfigurationError(message, field="DOCFERRY_API_TOKEN")
        api = server.prepare(client, url_prefix)
        note(f"The job API is at {url_of(listener)}{url_prefix} (see /openapi.json). Ctrl-C stops it.")
        api.run([listener])


@contextmanager
def _working(sandbox: bool, **options: Any) -> Iterator[tuple[Client, Supervisor]]:
    from docferry.workers.supervisor import Supervisor

    with (
        suppress(KeyboardInterrupt),
        connected(sandbox=sandbox, with_sandbox=True) as client,
        Supervisor(client.settings, fork=True, **options) as supervisor,
    ):
        yield client, supervisor


def _supervise(supervisor: Supervisor) -> None:
    while True:
        time.sleep(0.5)
        supervisor.restart_dead()
