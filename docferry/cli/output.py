"""Writing to the terminal. File names and the service's messages stay text."""

import csv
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
    print(json.dumps(value, indent=2), flush=True)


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
    print("\n".join("  ".join(map(str.ljust, line, widths, strict=False)).rstrip() for line in lines), flush=True)


def say_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    def cell(value: object) -> str:
        text = printable("" if value is None else value)
        # A spreadsheet would run these as formulas.
        return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text

    # With the mark, Excel reads the file as UTF-8.
    with open(sys.stdout.fileno(), "w", encoding="utf-8-sig", newline="", closefd=False) as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL)
        writer.writerow(header)
        writer.writerows(map(cell, row) for row in rows)
