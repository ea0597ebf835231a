"""A list of sources as a spreadsheet saves it, each row with options of its own."""

import csv
import io
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice
from typing import Any, Self

import charset_normalizer

from docferry.errors import InvalidRequest

COLUMNS = (
    *("source", "to", "translate", "name", "priority", "tenant", "budget"),
    *("rendering", "prompt", "footnotes", "pages"),
)
# In the column `translate`: this row is not to be translated, whatever the call says.
NO_TRANSLATION = "none"

MAX_LINES, MAX_BYTES = 250_000, 32 << 20

# A row can't set these. To ignore such a column would do something else than its writer meant.
_OPTIONS_OF_A_CALL = (
    *("out", "zip", "overwrite", "pay", "account", "sandbox", "start_timeout", "email", "email_language"),
    *("webhook", "metadata", "idempotency_key", "exclude", "limit", "dry_run", "split"),
)
_FLAGS = dict.fromkeys(("yes", "y", "true", "1", "x"), True) | dict.fromkeys(("no", "n", "false", "0"), False)

_LONGEST_ROW = 1 << 17
# How .xlsx, .ods and .numbers begin, and .xls.
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]
# A list of one column shows no delimiter. It gets the first, since names hold commas far more often than tabs.
_DELIMITERS = "\t;,|"


@dataclass(frozen=True, slots=True)
class ListRow:
    """A path with what is wanted of it. What is None comes from the call."""

    source: str
    to: str | Sequence[str] | None = None
    translate: str | Sequence[str] | None = None
    name: str | None = None
    priority: str | None = None
    tenant: str | None = None
    budget: str | None = None
    rendering: str | None = None
    prompt: str | None = None
    footnotes: bool | None = None
    pages: str | int | None = None
    #: As a spreadsheet shows it.
    number: int | None = None
    #: Why the row can't be used, if it can't.
    fault: str | None = None

    @classmethod
    def of(cls, cells: Mapping[str, Any], number: int) -> Self:
        if not isinstance(source := cells.get("source"), str | os.PathLike):
            return cls("", number=number, fault="It needs a source, which is a path.")
        if unknown := sorted(map(str, cells.keys() - set(COLUMNS))):
            return cls(os.fspath(source), number=number, fault=f"{unknown[0]!r} is none of: {', '.join(COLUMNS)}.")
        return cls(**{**cells, "source": os.fspath(source), "number": number})

    def __fspath__(self) -> str:
        return self.source


def read_list(path: str | os.PathLike[str]) -> list[ListRow]:
    """The rows of a CSV file, for `submit_many` or `plan`. Relative paths start at the file's folder."""
    try:
        return _rows(_lines(path), os.path.dirname(os.path.abspath(path)))
    except (OSError, ValueError, csv.Error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InvalidRequest(f"The list {os.fspath(path)} can't be read: {cause}.", field="list") from None


def _lines(path: str | os.PathLike[str]) -> list[str]:
    with open(path, "rb") as file:
        content = file.read(MAX_BYTES + 1)
    if content.startswith(_WORKBOOKS):
        raise ValueError("this is a workbook: save it as CSV")
    if len(content) <= MAX_BYTES:
        text = str(charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS).best() or "")
        if len(lines := list(islice(io.StringIO(text, newline=None), MAX_LINES + 1))) <= MAX_LINES:
            return lines
    raise ValueError(f"a list may have {MAX_LINES:,} lines and {MAX_BYTES >> 20} MiB. Split it")


def _records(lines: list[str], delimiter: str) -> Iterator[list[str]]:
    length = 0

    def measured() -> Iterator[str]:
        nonlocal length
        for line in lines:
            # The reader limits a cell, but would take any number of them.
            if (length := length + len(line)) > _LONGEST_ROW:
                raise ValueError(f"a row has over {_LONGEST_ROW:,} characters. A closing quote may be missing")
            yield line

    for cells in csv.reader(measured(), delimiter=delimiter, skipinitialspace=True):
        length = 0
        yield [cell.strip() for cell in cells]


def _rows(lines: list[str], folder: str) -> list[ListRow]:
    """The header is the first row with a cell `source`, and the delimiter is the one that shows that cell."""
    for delimiter in _DELIMITERS:
        records = enumerate(_records(lines, delimiter), 1)
        for _, titles in records:
            if "source" in (header := [title.lower() for title in titles]):
                _check_header(header)
                filled = ((number, cells) for number, cells in records if any(cells) and cells != titles)
                if rows := [_row(number, header, cells, folder) for number, cells in filled]:
                    return rows
                raise ValueError("it has no rows under its header")
    raise ValueError("it has no column named source. Add that header, and save it as CSV in UTF-8")


def _check_header(header: list[str]) -> None:
    """Other columns are the user's own. But to ignore a mistyped one would buy the wrong thing."""
    for title in header:
        if re.sub(r"[\s-]+", "_", title).strip("_") in _OPTIONS_OF_A_CALL:
            raise ValueError(f"its column {title!r} names an option that is for the whole command. Rename or remove it")
    others = [title for title in header if title not in (*COLUMNS, "translator")]
    for column in COLUMNS:
        if header.count(column) > 1:
            raise ValueError(f"it has two columns named {column}")
        if column not in header and (near := get_close_matches(column, others, 1, 0.8)):
            raise ValueError(f"its column {near[0]!r} looks like {column!r}. Name it that, or something else")


def _row(number: int, header: list[str], cells: list[str], folder: str) -> ListRow:
    given = {title: cell for title, cell in zip(header, cells, strict=False) if cell}
    languages, footnotes = re.findall(r"[^\s,;]+", given.get("translate", "").lower()), given.get("footnotes", "")
    fault = None
    if any(cells[len(header) :]):
        fault = "It has more cells than the header. Put quotes around a cell that holds the delimiter."
    elif "source" not in given:
        fault = "It has no source."
    elif "\n" in given["source"]:
        fault = "Its source runs over several lines. Is a closing quote missing?"
    elif "no" in languages:
        fault = f"translate says 'no'. Write {NO_TRANSLATION} for no translation, or Norwegian for that language."
    elif footnotes and footnotes.lower() not in _FLAGS:
        fault = f"footnotes can't be {footnotes[:40]!r}. Write yes or no."
    columns: dict[str, Any] = {
        **{column: given.get(column) for column in COLUMNS},
        "source": _located(given["source"].partition("\n")[0], folder) if "source" in given else "",
        "to": re.findall(r"[^\s,;]+", given.get("to", "")) or None,
        "translate": ["no" if language == "norwegian" else language for language in languages] or None,
        "priority": given.get("priority", "").lower() or None,
        "footnotes": _FLAGS.get(footnotes.lower()),
    }
    return ListRow(**columns, number=number, fault=fault)


def _located(source: str, folder: str) -> str:
    if "://" in source:
        return source
    path = os.path.join(folder, os.path.expanduser(source))
    # A list that was made on Windows has backslashes between its folders.
    return path if os.path.lexists(path) else os.path.join(folder, os.path.expanduser(source.replace("\\", "/")))
