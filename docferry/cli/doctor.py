"""`docferry doctor`."""

from dataclasses import asdict
from typing import Annotated

from typer import Exit, Option

from docferry.cli.common import Json
from docferry.cli.output import say, say_json


def doctor(
    local: Annotated[
        bool, Option("--local", help="A container's health check: only Redis and this host's worker.")
    ] = False,
    timeout: Annotated[float, Option(metavar="SECONDS", min=0, help="How long workers have to answer.")] = 20,
    as_json: Json = False,
) -> None:
    """Check Redis, the workers, the keys and the store, and say how to mend what is wrong. It costs nothing."""
    from docferry.settings import Settings
    from docferry.workers.doctor import examine, examine_host

    findings = (examine_host if local else examine)(Settings.load(), timeout)
    healthy = all(finding.level != "failed" for finding in findings)
    if as_json:
        say_json({"ok": healthy, "findings": [asdict(finding) for finding in findings]})
    else:
        for finding in findings:
            say(f"{finding.level.upper() if finding.fix else finding.level:<8} {finding.check:<12} {finding.message}")
            if finding.fix:
                say(f"{'':<21} Fix: {finding.fix}")
    raise Exit(0 if healthy else 1)
