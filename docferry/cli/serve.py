"""`docferry serve`: the HTTP job API."""

from contextlib import suppress
from typing import Annotated

from typer import Option

from docferry.cli.common import Sandbox, connected
from docferry.cli.output import note
from docferry.local.listening import LOOPBACK, listen, url_of


def serve(
    host: Annotated[str, Option(help="Address to listen on. Beyond loopback, set DOCFERRY_API_TOKEN.")] = LOOPBACK,
    port: Annotated[int, Option(min=0, max=65535, help="Port to listen on; 0 takes a free one.")] = 8000,
    sandbox: Sandbox = False,
) -> None:
    """Serve the HTTP job API, for applications in any language. Workers do the converting."""
    from docferry.web import server

    with (
        suppress(KeyboardInterrupt),
        connected(sandbox=sandbox, with_sandbox=True) as client,
        listen(host, port, guard="DOCFERRY_API_TOKEN", guarded=bool(client.settings.api_token)) as listener,
    ):
        api = server.prepare(client)
        note(f"The job API is at {url_of(listener)} (see /openapi.json). Ctrl-C stops it.")
        api.run([listener])
