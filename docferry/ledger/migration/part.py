"""One part of a migration: the records that it has read and changed, and the commands that go with them."""

import json
from collections.abc import Callable, Sequence
from typing import Any

SIZE = 200

# As it is stored, in whichever format.
type Record = dict[str, Any]
# Does a part's worth of work from a cursor, or from the start. Returns the next cursor, or None at the end.
type Pass = Callable[[Part, Any], Any]


class Part:
    def __init__(self, redis: Any, prefix: str, now: int, run_id: str) -> None:
        self.redis, self.prefix, self.now, self.run_id = redis, prefix, now, run_id
        #: All are saved, so a record is changed in place.
        self.records: dict[str, Any] = {}
        #: Each has a key's name without the prefix, and is safe to repeat.
        self.commands: list[list[str]] = []

    def load(self, names: Sequence[str]) -> None:
        unread = [name for name in names if name not in self.records]
        texts = self.redis.mget([self.prefix + name for name in unread]) if unread else []
        self.records |= {name: text and json.loads(text) for name, text in zip(unread, texts, strict=True)}

    def get(self, name: str) -> Any:
        self.load([name])
        return self.records[name]

    def conversion_of(self, job: Record) -> Any:
        return self.get(conversion_name(job))


def conversion_name(job: Record) -> str:
    return f"account:{job['account']}:conversion:{job['conversion']}"


def each_key(pattern: str, visit: Callable[[Part, str], bool | None], are_records: bool = True) -> Pass:
    """A pass that may meet a key twice. `visit` returns True if it has more to do for its key."""

    def scan(part: Part, cursor: Any) -> Any:
        # A cursor means nothing to another run of Redis.
        start = cursor["at"] if cursor and cursor["run_id"] == part.run_id else "0"
        end, keys = part.redis.scan(start, part.prefix + pattern, SIZE)
        names = [key.removeprefix(part.prefix) for key in keys]
        part.load(names if are_records else [])
        if any(visit(part, name) for name in names):
            return {"at": start, "run_id": part.run_id}
        return {"at": str(end), "run_id": part.run_id} if end else None

    return scan
