"""The state that stand-ins share: the options, the database and its counters, and a folder for files."""

import shutil
import sqlite3
from collections.abc import Callable
from pathlib import Path
from typing import Any

from docferry.sandbox.options import Options


class State:
    def __init__(self, folder: Path, options: Options) -> None:
        self.folder = folder
        self.files = folder / "transforms"
        self.options = options
        self.on_configure: list[Callable[[dict[str, Any]], None]] = []
        self.database = sqlite3.connect(folder / "sandbox.sqlite", isolation_level=None)
        # A commit survives the death of the process without an fsync. Surviving the machine's isn't promised.
        self.database.executescript(
            """
            PRAGMA synchronous = OFF;
            PRAGMA journal_mode = WAL;
            CREATE TABLE IF NOT EXISTS counters (name TEXT PRIMARY KEY, value INTEGER);
            """
        )
        self.counters = Counters(self.database)

    def configure(self, changes: dict[str, Any]) -> None:
        self.options = self.options.changed(changes)
        for listener in self.on_configure:
            listener(changes)

    def erase(self) -> None:
        """Deletes what the sandbox wrote, and nothing else that its folder holds."""
        self.database.close()
        for path in self.folder.glob("sandbox.sqlite*"):
            path.unlink()
        shutil.rmtree(self.files, ignore_errors=True)


class Counters:
    """Named numbers that outlive the process. An unknown one is 0."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._values: dict[str, int] = dict(database.execute("SELECT name, value FROM counters"))

    def __getitem__(self, name: str) -> int:
        return self._values.get(name, 0)

    def __setitem__(self, name: str, value: int) -> None:
        self._values[name] = value
        self._database.execute("REPLACE INTO counters VALUES (?, ?)", (name, value))
