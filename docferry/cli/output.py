"""Writing to the terminal. File names and the service's messages stay text."""

import json
import os
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from docferry.errors import DocferryError
from docferry.model.text import printable


def say(text: object = "") -> None:
    print(printable(text), flush=True)


def note(text: object) -> None:
    """For what isn't the report itself, so that `--json` and `--csv` stay clean."""
    print(printable(text), file=sys.stderr, flush=True)


def say_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def complain(error: DocferryError, as_json: bool) -> None:
    if as_json:
        say_json({"error": error.to_dict()})
    note(f"docferry: {error.message} [{error.code}]")


def short(location: object) -> str:
    """A path under the working directory, without it."""
    return str(location).removeprefix(f"{os.getcwd()}/")


def say_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [header, *([printable("" if cell is None else cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    print("\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines))
