"""Puts the control API and the stand-ins on one server. Each has a `mount`, which adds operations and commands."""

import asyncio
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import uvicorn
from starlette.routing import Router
from starlette.types import Receive, Scope, Send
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


class Site:
    """The stand-ins. A reset builds them anew, so that none has to know how to forget."""

    def __init__(self, folder: Path, options: Options) -> None:
        self._server = asyncio.current_task()
        self._build(folder, options)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await self._router(scope, receive, send)
        except asyncio.CancelledError:
            scope["state"]["transport"].abort()
            # Were the handler to return before uvicorn has seen the loss, it would log an error.
            while (await receive())["type"] != "http.disconnect":
                pass

    def reset(self, options: dict[str, Any]) -> None:
        wanted = Options(**options)
        # Requests that are under way, and running tasks.
        for work in asyncio.all_tasks() - {self._server, asyncio.current_task()}:
            work.cancel()
        self._state.erase()
        self._build(self._state.folder, wanted)

    def _build(self, folder: Path, options: Options) -> None:
        self._state = State(folder, options)
        gateway = Gateway(self._state)
        control = Control(gateway)
        control.add(self.reset)
        pdfcraft.mount(gateway, control)
        refabric.mount(gateway, control)
        self._router = Router([*gateway.routes, control.route], redirect_slashes=False)


async def serve(listener: socket.socket, folder: Path, options: Options) -> None:
    config = uvicorn.Config(
        Site(folder, options),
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
    await AbruptServer(config).serve([listener])
