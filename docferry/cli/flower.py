"""`docferry flower`: the dashboard and the metrics."""

from contextlib import suppress
from typing import Annotated

from typer import Option

from docferry.cli.output import note
from docferry.errors import DocferryError
from docferry.local.listening import FLOWER_PORT, LOOPBACK, url_of


def flower(
    port: Annotated[int, Option(min=0, max=65535, help="Port to listen on; 0 takes a free one.")] = FLOWER_PORT,
    host: Annotated[
        str, Option(help="Address to listen on. Beyond loopback, set DOCFERRY_FLOWER_PASSWORD.")
    ] = LOOPBACK,
) -> None:
    """Serve Flower, with the Conversions page and Prometheus metrics. It needs no API key."""
    from docferry.ledger.address import RedisAddress
    from docferry.local import embedded
    from docferry.settings import Settings
    from docferry.workers.flower import listen, serving

    settings = Settings.load()
    # A bad URL is reported here, not as the child's traceback.
    RedisAddress.of(settings)
    with suppress(KeyboardInterrupt), listen(host, port, settings) as listener, embedded.services(settings):
        address = url_of(listener)
        with serving(settings, listener) as child:
            note(f"Flower is at {address} (see /conversions and /metrics). Ctrl-C stops it.")
            raise DocferryError(f"Flower stopped by itself, with status {child.wait()}.", code="flower_stopped")
