"""Tasks in SQLite, and their files beside it."""

import base64
import json
import shutil
import time
from collections.abc import Iterable
from pathlib import Path
from uuid import uuid4

from docferry.sandbox.pdfcraft.bodies import invalid
from docferry.sandbox.pdfcraft.task import Task
from docferry.sandbox.server.state import State

_SCHEMA = """
CREATE TABLE IF NOT EXISTS transforms (
    number INTEGER PRIMARY KEY, uuid TEXT UNIQUE, user TEXT, listing TEXT, expires_at REAL, task TEXT
);
CREATE INDEX IF NOT EXISTS transforms_by_listing ON transforms (listing, user, number);
"""
# For each order: what to sort by, and a position before the first task.
_ORDERS: dict[str, tuple[str, int | str]] = {
    "newest": ("-number", -(2**62)),
    "oldest": ("number", 0),
    "shuffled": ("uuid", ""),
}


class Store:
    def __init__(self, state: State) -> None:
        self._database = state.database
        self._database.executescript(_SCHEMA)
        self._files = state.files
        self._scratch = self._files / "scratch"
        shutil.rmtree(self._scratch, ignore_errors=True)
        self._scratch.mkdir(parents=True)
        for task in self._select("expires_at <= ?", time.time()):
            self.path(task.uuid, "source").unlink(missing_ok=True)
            self.path(task.uuid, "result").unlink(missing_ok=True)

    def path(self, uuid: str, name: str) -> Path:
        return self._files / f"{uuid}.{name}"

    def scratch_path(self) -> Path:
        return self._scratch / uuid4().hex

    def save(self, task: Task) -> None:
        self._database.execute(
            "INSERT INTO transforms (uuid, user, listing, expires_at, task) VALUES (?, ?, ?, ?, ?) ON CONFLICT (uuid)"
            " DO UPDATE SET listing = excluded.listing, expires_at = excluded.expires_at, task = excluded.task",
            (task.uuid, task.user, task.listing, task.expires_at, json.dumps(vars(task))),
        )

    def save_all(self, tasks: Iterable[Task]) -> None:
        with self._database:
            self._database.execute("BEGIN")
            for task in tasks:
                self.save(task)

    def expire(self, uuid: str) -> None:
        if (task := self.find(uuid)) and not task.expired:
            task.expires_at = time.time()
            self.save(task)

    def find(self, uuid: str) -> Task | None:
        return next(iter(self._select("uuid = ?", uuid)), None)

    def everything(self) -> list[Task]:
        return self._select("TRUE")

    def running(self) -> list[Task]:
        return self._select("listing = 'running'")

    def finished(self) -> list[Task]:
        """In the order of their ends, including the expired."""
        return sorted(self._select("listing = 'finished'"), key=lambda task: task.finished_at or 0)

    def count_running(self, user: str) -> int:
        query = "SELECT count(*) FROM transforms WHERE listing = 'running' AND user = ?"
        return int(self._database.execute(query, (user,)).fetchone()[0])

    def page(self, user: str, listing: str, order: str, size: int, cursor: str | None) -> tuple[list[Task], str | None]:
        """One page of a list as it is now, and the cursor of the next if there is one."""
        order, position = _read_cursor(cursor, listing) if cursor is not None else (order, _ORDERS[order][1])
        key = _ORDERS[order][0]
        rows = self._database.execute(
            f"SELECT {key}, task FROM transforms WHERE listing = ? AND user = ? AND {key} > ?"
            f" AND (expires_at IS NULL OR expires_at > ?) ORDER BY {key} LIMIT ?",
            (listing, user, position, time.time(), size + 1),
        ).fetchall()
        following = _write_cursor(listing, order, rows[size - 1][0]) if len(rows) > size else None
        return [Task(**json.loads(task)) for _, task in rows[:size]], following

    def _select(self, condition: str, *values: object) -> list[Task]:
        rows = self._database.execute(f"SELECT task FROM transforms WHERE {condition} ORDER BY number", values)
        return [Task(**json.loads(task)) for (task,) in rows]


def _write_cursor(listing: str, order: str, position: int | str) -> str:
    # The plus sign catches a client that puts the cursor in a URL unescaped.
    return "c+" + base64.b64encode(json.dumps([listing, order, position]).encode()).decode()


def _read_cursor(cursor: str, listing: str) -> tuple[str, int | str]:
    try:
        match json.loads(base64.b64decode(cursor.removeprefix("c+"), validate=True)):
            case [name, str(order), int() | str() as position] if name == listing and order in _ORDERS:
                return order, position
    except ValueError:
        pass
    raise invalid("cursor: this list didn't give it out")
