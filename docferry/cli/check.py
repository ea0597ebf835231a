"""`check`."""

import os
from collections import Counter
from contextlib import suppress
from dataclasses import asdict, astuple, fields
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from docferry.cli.common import Json
from docferry.cli.output import note, say, say_csv, say_json, say_table, short
from docferry.errors import InvalidRequest, StorageUnavailable
from docferry.model.account import SANDBOX
from docferry.model.text import counted

if TYPE_CHECKING:
    from docferry import Client

_NAMED = 5


def check(
    out: Annotated[str, Argument(metavar="OUT", help="The output folder.")],
    sources: Annotated[
        list[str] | None, Argument(metavar="[SOURCE]...", help="Files or folders to compare the results with.")
    ] = None,
    as_csv: Annotated[bool, Option("--csv", help="One row for each result, and each source without one.")] = False,
    as_json: Json = False,
) -> None:
    """Find results that are missing, emptied, incomplete, edited or from the sandbox. Needs no Redis and no key."""
    from docferry.files.results.audit import Verdict, audit

    if as_csv and as_json:
        raise InvalidRequest("Pass --csv or --json, not both.")
    verdicts = audit(out, sources or [])
    if as_json:
        say_json(list(map(asdict, verdicts)))
    elif as_csv:
        say_csv([field.name for field in fields(Verdict)], map(astuple, verdicts))
    else:
        noted = [each for each in verdicts if each.state != "ok"]
        if rows := [(each.state, short(each.result or each.source), each.detail) for each in noted]:
            say_table(["STATE", "FILE", "DETAIL"], rows)
        counts = Counter(each.state.replace("_", " ") for each in verdicts)
        say(f"{', '.join(f'{count:,} {state}' for state, count in counts.most_common()) or 'No results'}.")
    raise Exit(1 if any(each.state not in ("ok", "edited") for each in verdicts) else 0)


def note_rehearsals(client: Client, out: str | os.PathLike[str]) -> None:
    """After a real run, names the sandbox's results that it hasn't replaced."""
    from docferry.files.results.audit import rehearsals_in

    with suppress(StorageUnavailable):
        if left := client.account().service != SANDBOX and rehearsals_in(out):
            named = ", ".join(map(short, left[:_NAMED])) + " and more" * (len(left) > _NAMED)
            note(f"Still there from a rehearsal, and not real: {counted(len(left), 'result')} ({named}).")
