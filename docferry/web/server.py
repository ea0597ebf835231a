"""Runs the API on a socket."""

import socket
from typing import cast

import uvicorn
from fastapi import FastAPI

from docferry.client.client import Client
from docferry.monitoring import logs
from docferry.web.app import create_app
from docferry.web.starlette_adapter import spool_uploads_past
from docferry.web.uvicorn_adapter import protocol_with_deadline

_SECONDS_TO_FINISH_REQUESTS = 8


class _Server(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        cast(FastAPI, self.config.app).state.stopping.set()
        await super().shutdown(sockets)


def prepare(client: Client, url_prefix: str) -> uvicorn.Server:
    logs.configure(client.settings, "INFO")
    # By default a megabyte of each file stays in memory, which adds up in a batch.
    spool_uploads_past(64 * 1024)
    config = uvicorn.Config(
        create_app(client, url_prefix),
        http=protocol_with_deadline(client.settings.stall_seconds),
        log_config=None,
        # A provider's events arrive at a path that is a secret.
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=_SECONDS_TO_FINISH_REQUESTS,
    )
    return _Server(config)
