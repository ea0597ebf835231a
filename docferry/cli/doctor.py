"""`docferry doctor`."""

from dataclasses import asdict
from typing import Annotated

from typer import Exit, Option

from docferry.cli.common import Json
from docferry.cli.output import note, say, say_json
from docferry.errors import InvalidRequest
from docferry.model.check import Check

_WORKER_SECONDS, _PAGE_SECONDS = 20, 300
_TIMEOUT = f"How long workers have to answer ({_WORKER_SECONDS}), or the paid page may take ({_PAGE_SECONDS})."


def doctor(
    local: Annotated[
        bool, Option("--local", help="A container's health check: only Redis and this host's worker.")
    ] = False,
    live: Annotated[
        bool, Option("--live", help="Check what docferry assumes of PDF Craft instead, with free requests.")
    ] = False,
    pay: Annotated[bool, Option("--pay", help="With --live: also convert one page, and pay for it.")] = False,
    timeout: Annotated[float | None, Option(metavar="SECONDS", min=0, help=_TIMEOUT)] = None,
    as_json: Json = False,
) -> None:
    """Check Redis, the workers, the keys and the store, and say how to mend what is wrong. Only --pay costs."""
    from docferry.settings import Settings

    if pay and not live:
        raise InvalidRequest("--pay goes with --live.")
    if live and local:
        raise InvalidRequest("Give --live or --local, not both.")
    if timeout is None:
        timeout = _PAGE_SECONDS if live else _WORKER_SECONDS
    if live:
        from docferry.local.first_contact import make_contact

        contact = make_contact(Settings.load(), pay, timeout, note)
        findings, report = contact.findings, asdict(contact)
    else:
        from docferry.workers.doctor import examine, examine_host

        findings = (examine_host if local else examine)(Settings.load(), timeout)
        report = {"findings": [asdict(finding) for finding in findings]}
    healthy = all(finding.level != "failed" for finding in findings)
    if as_json:
        say_json({"ok": healthy} | report)
    elif live:
        say(contact.title)
        _say_findings(findings)
        _say_unknowns(contact.unknowns)
    else:
        _say_findings(findings)
    raise Exit(0 if healthy else 1)


def _say_findings(findings: list[Check]) -> None:
    for finding in findings:
        say(f"{finding.level.upper() if finding.fix else finding.level:<8} {finding.check:<12} {finding.message}")
        if finding.fix:
            say(f"{'':<21} Fix: {finding.fix}")


def _say_unknowns(unknowns: dict[str, str]) -> None:
    """As a Markdown table, for a bug report."""
    say()
    for unknown, seen in [("What is not known", "What was seen"), ("---", "---"), *unknowns.items()]:
        say(f"| {unknown} | {seen} |")
