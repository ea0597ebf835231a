"""Puts the stand-ins and the control API on one server."""

import asyncio
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import uvicorn
from starlette.routing import Router
from uvicorn.protocols.http.h11_impl import H11Protocol

from docferry.sandbox import pdfcraft, refabric
from docferry.sandbox.options import Options
from docferry.sandbox.server.control import Control
from docferry.sandbox.server.gateway import Gateway
from docferry.sandbox.server.state import State


class DroppableProtocol(H11Protocol):
    """ASGI can't drop a connection, so each request is handed its transport."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.app_state = {"transport": transport}


class AbruptServer(uvicorn.Server):
    """Lets signals end the process at once: a graceful exit would wait for gated requests for ever."""

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield


async def serve(listener: socket.socket, folder: Path, options: Options, ready: Callable[[], None]) -> None:
    state = State(folder, options)
    gateway = Gateway(state)
    control = Control(gateway)
    pdfcraft.mount(gateway, control)
    refabric.mount(gateway, control)
    config = uvicorn.Config(
        Router([*gateway.routes, control.route], redirect_slashes=False),
        interface="asgi3",
        http=DroppableProtocol,
        ws="none",
        lifespan="off",
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        # Longer than clients keep a connection, so that no request is dropped unless that was asked for.
        timeout_keep_alive=600,
    )
    ready()
    await AbruptServer(config).serve([listener])
