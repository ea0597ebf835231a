"""`docferry sandbox`: the local stand-in for PDF Craft, in the foreground."""

import shlex
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Option

from docferry.errors import ConfigurationError

_FAULTS = "Faults"
_TIMING = "Timing"


def sandbox(
    host: Annotated[
        str, Option(help="Address to listen on. Whoever can reach it can control the sandbox.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="Port to listen on; 0 takes a free one.")] = 8765,
    data: Annotated[Path | None, Option(help="Folder that keeps tasks between runs.", show_default="temporary")] = None,
    key: Annotated[str, Option(help="The API key to accept.")] = "sandbox",
    any_key: Annotated[bool, Option("--any-key", help="Accept other keys too, each as a user of its own.")] = False,
    slots: Annotated[int, Option(min=0, help="Tasks that a user can run at once.")] = 3,
    credit: Annotated[int | None, Option(min=0, help="Launches until the credit runs out.")] = None,
    refabric: Annotated[
        str | None, Option(metavar="ACCOUNT", help="Print the settings of an account on the Refabric stand-in too.")
    ] = None,
    echo: Annotated[bool, Option("--echo", help="Convert nothing: results hold the source's SHA-256.")] = False,
    fake_translation: Annotated[bool, Option("--fake-translation", help="Pretend to translate, visibly.")] = False,
    latency: Annotated[float, Option(min=0, help="Seconds added to API requests.", rich_help_panel=_TIMING)] = 0,
    base_seconds: Annotated[float, Option(min=0, help="Seconds that any task takes.", rich_help_panel=_TIMING)] = 0.2,
    seconds_per_page: Annotated[float, Option(min=0, help="Seconds more for a page.", rich_help_panel=_TIMING)] = 0,
    jitter: Annotated[float, Option(min=0, max=1, help="Share by which times vary.", rich_help_panel=_TIMING)] = 0,
    spoil: Annotated[
        Literal["empty", "stops_early", "hole", "placeholder", "missing_image", "untranslated"] | None,
        Option(help="Make every result incomplete in this way.", rich_help_panel=_FAULTS),
    ] = None,
    seed: Annotated[int, Option(help="Seed of the faults and the jitter.", rich_help_panel=_FAULTS)] = 0,
    lost_answer_rate: Annotated[
        float, Option(min=0, max=1, help="Share of requests acted on but not answered.", rich_help_panel=_FAULTS)
    ] = 0,
    gateway_error_rate: Annotated[
        float, Option(min=0, max=1, help="Share of requests that get a proxy's error page.", rich_help_panel=_FAULTS)
    ] = 0,
    cut_transfer_rate: Annotated[
        float, Option(min=0, max=1, help="Share of transfers cut half-way.", rich_help_panel=_FAULTS)
    ] = 0,
) -> None:
    """Run a free, local stand-in for PDF Craft, and print the settings that point docferry at it."""
    from docferry.sandbox import Sandbox

    with suppress(KeyboardInterrupt), ExitStack() as stack:
        server = Sandbox(
            data or stack.enter_context(tempfile.TemporaryDirectory(prefix="docferry-sandbox-")),
            port,
            host=host,
            keys={key: "sandbox"},
            any_key=any_key,
            slots=slots,
            credit=credit,
            convert=not echo,
            fake_translation=fake_translation,
            latency=latency,
            base_seconds=base_seconds,
            seconds_per_page=seconds_per_page,
            jitter=jitter,
            spoil=spoil,
            seed=seed,
            lost_answer_rate=lost_answer_rate,
            gateway_error_rate=gateway_error_rate,
            cut_transfer_rate=cut_transfer_rate,
        )
        try:
            stack.enter_context(server)
        except ConfigurationError as error:
            typer.echo(error.message, err=True)
            raise typer.Exit(1) from error
        for name, value in (server.env | (server.refabric_env(refabric) if refabric else {})).items():
            typer.echo(f"export {name}={shlex.quote(value)}")
        typer.echo("The sandbox is running. Ctrl-C stops it.", err=True)
        server.wait()
        typer.echo("The sandbox's server ended unexpectedly.", err=True)
        raise typer.Exit(1)
