"""`tenant`, `usage` and `forget`."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, cast

from typer import Argument, Option, Typer

from docferry.cli.common import Json, Rehearsed, Since, TenantName, Until, connected
from docferry.cli.output import note, say, say_csv, say_json, say_table, short
from docferry.errors import InvalidRequest
from docferry.model.text import counted

tenant = Typer(help="Limit what one of an application's customers may use.", no_args_is_help=True)


@tenant.command("set")
def set_tenant(
    name: str,
    max_running: Annotated[str | None, Option(metavar="N|none", help="The most slots that it may hold.")] = None,
    monthly_pages: Annotated[str | None, Option(metavar="N|none", help="Its pages each month, in UTC.")] = None,
    as_json: Json = False,
) -> None:
    """Set a tenant's limits. One that is left out stays, and `none` lifts it."""
    given = {"max_running": max_running, "monthly_pages": monthly_pages}
    limits = {field: _limit(text) for field, text in given.items() if text is not None}
    if not limits:
        raise InvalidRequest("Pass --max-running or --monthly-pages.")
    with connected() as client:
        _say_tenant(client.set_tenant(name, **limits), as_json)


@tenant.command("show")
def show_tenant(name: str, sandbox: Rehearsed = False, as_json: Json = False) -> None:
    """Show a tenant's limits, and the pages that it has held and spent this month."""
    with connected(sandbox=sandbox) as client:
        _say_tenant(client.tenant(name), as_json)


def _limit(text: str) -> Any:
    """What is no number stays text, for the client to refuse."""
    return None if text.lower() == "none" else int(text) if text.isdecimal() else text


def _say_tenant(report: dict[str, Any], as_json: bool) -> None:
    if as_json:
        say_json(report)
    else:
        say_table([name.upper() for name in report], [["none" if cell is None else cell for cell in report.values()]])


def usage(
    by: Annotated[str, Option(metavar="month|day|tenant|budget", help="What to total by.")] = "month",
    tenant: TenantName = None,
    since: Since = None,
    until: Until = None,
    payments: Annotated[bool, Option("--payments", help="List each payment, and no totals.")] = False,
    as_csv: Annotated[bool, Option("--csv", help="Print the report as CSV.")] = False,
    as_json: Json = False,
) -> None:
    """Total the pages that were paid for."""
    from docferry.model.reports import PaymentReport, UsageReport
    from docferry.model.spending import NOT_THE_INVOICE, Grouping

    if as_csv and as_json:
        raise InvalidRequest("Pass --csv or --json, not both.")
    lines: Sequence[Mapping[str, object]]
    with connected() as client:
        if payments:
            lines = client.payments(tenant=tenant, since=since, until=until)
        else:
            lines = client.usage(by=cast(Grouping, by), tenant=tenant, since=since, until=until)
    header = [by if name == "group" else name for name in (PaymentReport if payments else UsageReport).model_fields]
    rows = [list(line.values()) for line in lines]
    if as_json:
        say_json(lines)
    elif as_csv:
        say_csv(header, rows)
    else:
        say_table([name.upper() for name in header], rows)
    note(NOT_THE_INVOICE)


def forget(
    ids: Annotated[list[str] | None, Argument(metavar="[JOB]...", help="Jobs to erase.")] = None,
    tenant: Annotated[str | None, Option(metavar="NAME", help="Erase this tenant, with all its jobs.")] = None,
    as_json: Json = False,
) -> None:
    """Erase jobs or a tenant for good: their records, and their files in the store. Safe to repeat."""
    with connected() as client:
        erasure = client.forget(*ids or (), tenant=tenant)
    if as_json:
        say_json(erasure)
        return
    say(f"Erased {counted(erasure['jobs'], 'job')}.")
    if erasure["running"]:
        say(f"The service may still be converting {erasure['running']:,}. No result will be fetched.")
    if erasure["pending"]:
        say(f"This host can't reach the files of {counted(erasure['pending'], 'record')}. A worker will delete them.")
    say(erasure["notice"])
    for folder in erasure["folders"]:
        say(f"  {short(folder)}")
