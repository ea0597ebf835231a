"""Folders that documents arrive in. A scanner writes a valid PDF after each page, so only time tells its end."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import watchfiles

from docferry.errors import InvalidRequest
from docferry.files import locations
from docferry.files.intake.source import Source
from docferry.files.intake.walk import PassedOver, Unusable

_TICK_MILLISECONDS = 250

State = list[tuple[int, int]]


@dataclass(slots=True)
class _Seen:
    source: Source
    state: State | None
    # On this host's clock, since a file server's may be wrong and a copy may keep an old date.
    since: float
    taken: bool = False


class DropFolders:
    def __init__(
        self, folders: Sequence[str], settle: float, walk: Callable[[], Iterator[Source | PassedOver | Unusable]]
    ) -> None:
        self._folders, self._settle, self._walk = [locations.locate(each) for each in folders], settle, walk
        for given, folder in zip(folders, self._folders, strict=True):
            if not (given and locations.is_local(folder) and os.path.isdir(folder)):
                raise InvalidRequest(f"Only a folder on a mounted drive can be watched, and {given!r} is none.")
        self._seen: dict[str, _Seen] = {}

    def ticks(self) -> Iterator[bool]:
        """A few times a second, for ever: whether it is worth calling `look`."""
        # A network drive tells nobody of what other machines write, so the folders are polled.
        changes = watchfiles.watch(
            *self._folders,
            watch_filter=None,
            force_polling=True,
            poll_delay_ms=int(min(max(self._settle / 4, 0.1), 5) * 1000),
            debounce=_TICK_MILLISECONDS,
            rust_timeout=_TICK_MILLISECONDS,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        )
        looked = float("-inf")
        for changed in changes:
            # Polling misses a change that keeps the file's time, and whatever lies behind a new link.
            if due := bool(changed) or time.monotonic() - looked > max(self._settle, 1):
                looked = time.monotonic()
            yield due

    def look(self) -> list[PassedOver | Unusable]:
        """Notes what is new or has changed. Returns what can't be taken."""
        seen: dict[str, _Seen] = {}
        left_out: list[PassedOver | Unusable] = []
        for found in self._walk():
            if isinstance(found, Source) and found.location in self._folders:
                gone = locations.unavailable(found.location, "it is gone. The watch goes on when it is back")
                left_out.append(Unusable(found.location, gone))
            elif isinstance(found, Source):
                earlier, state = self._seen.get(found.location), _state(found.location)
                same = earlier if earlier and earlier.state == state else _Seen(found, state, time.monotonic())
                same.source, seen[found.location] = found, same
            elif isinstance(found, PassedOver) or found.error.code != "nothing_to_convert":
                left_out.append(found)
        self._seen = seen
        return left_out

    def settled(self) -> list[str]:
        """The documents that haven't been taken, and have stayed as they are for long enough."""
        before = time.monotonic() - self._settle
        return [location for location, seen in self._seen.items() if not seen.taken and seen.since <= before]

    def take(self, settled: Sequence[str]) -> Iterator[Source]:
        """Each is checked once more just before it is read."""
        for seen in (self._seen[location] for location in settled):
            state = _state(seen.source.location)
            if state == seen.state:
                seen.taken = True
                yield seen.source
            else:
                seen.state, seen.since = state, time.monotonic()

    def put_back(self, location: str) -> None:
        """For a document that couldn't be submitted just now."""
        if seen := self._seen.get(location):
            seen.taken, seen.since = False, time.monotonic()


def _state(location: str) -> State | None:
    with suppress(OSError):
        files = sorted(Path(location).rglob("*")) if os.path.isdir(location) else [Path(location)]
        return [(stat.st_size, stat.st_mtime_ns) for stat in map(os.stat, files)]
    return None
