"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import atexit
import gc
import io
import os
import signal
import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from docferry.cli import check, control, convert, deliveries, reports, retry, run, sandbox, task, tenants
from docferry.cli.doctor import doctor
from docferry.cli.output import complain
from docferry.errors import ConfigurationError, DocferryError, InvalidRequest


class _Commands(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _show_flags_bare(self, ctx)
        return super().parse_args(ctx, args)


def _show_flags_bare(command: Any, ctx: Any) -> None:
    """Typer puts `<bool>` beside a flag, as if it took a value."""
    for parameter in command.get_params(ctx):
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    for each in getattr(command, "commands", {}).values():
        _show_flags_bare(each, ctx)


app = typer.Typer(
    cls=_Commands,
    help="Carry PDFs and EPUBs through PDF Craft: never pay twice, never lose a result, never leave a slot idle.",
    no_args_is_help=True,
    add_completion=False,
    # A traceback with local variables could show the API key.
    pretty_exceptions_enable=False,
)


def _say_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("docferry"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_say_version, help="Print the version.")] = False,
) -> None:
    pass


def _add(panel: str, *commands: Callable[..., None]) -> None:
    for command in commands:
        app.command(rich_help_panel=panel)(command)


_add("Convert", convert.convert, convert.submit, task.task, convert.demo)
_add("Look", reports.status, reports.jobs, reports.batches, reports.show, convert.wait, deliveries.deliveries, doctor)
_add("Look", check.check, tenants.usage)
_add("Control", control.cancel, retry.retry, control.pause, control.resume, deliveries.redeliver, tenants.forget)
_add("Run", run.worker, run.up, run.flower, run.serve, sandbox.sandbox)
app.add_typer(control.budget, name="budget", rich_help_panel="Control")
app.add_typer(tenants.tenant, name="tenant", rich_help_panel="Control")


def main() -> None:
    if sys.getfilesystemencoding() == "ascii":
        # Python can't open a file with an accented name then, and UTF-8 mode can only be chosen at its start.
        command = [sys.executable, "-X", "utf8", *sys.orig_argv[1:]]
        os.execve(sys.executable, command, os.environ | {"PYTHONUTF8": "1"})
    # Collecting garbage while modules load, and at the exit, would take a third of a short command's time.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name that the locale can't show is spelled out, as on standard error.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="docferry")
    except DocferryError as error:
        complain(error, as_json="--json" in sys.argv)
        sys.exit(2 if isinstance(error, InvalidRequest | ConfigurationError) else 1)
