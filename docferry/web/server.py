"""Runs the API on a socket."""

import socket
from typing import cast

import uvicorn
from fastapi import FastAPI
from starlette.formparsers import MultiPartParser

from docferry.client import Client
from docferry.errors import ConfigurationError
from docferry.settings import Settings
from docferry.web.access import is_loopback
from docferry.web.app import create_app
from docferry.workers import logs

_SECONDS_TO_FINISH_REQUESTS = 8


def listen(host: str, port: int, settings: Settings) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if not settings.api_token and not is_loopback(str(address[0])):
            raise ConfigurationError(
                f"Whoever reaches {host} could spend your credit. Set DOCFERRY_API_TOKEN to a long random text.",
                field="DOCFERRY_API_TOKEN",
            )
        return socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        raise ConfigurationError(f"Can't listen on {host}:{port}: {error}. Choose another --host or --port.") from None


def url_of(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class _Server(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        cast(FastAPI, self.config.app).state.stopping.set()
        await super().shutdown(sockets)


def prepare(client: Client) -> uvicorn.Server:
    logs.configure(client.settings, "INFO")
    # By default a megabyte of each file stays in memory, which adds up in a batch.
    MultiPartParser.spool_max_size = 64 * 1024
    config = uvicorn.Config(
        create_app(client),
        log_config=None,
        # A provider's events arrive at a path that is a secret.
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=_SECONDS_TO_FINISH_REQUESTS,
    )
    return _Server(config)
