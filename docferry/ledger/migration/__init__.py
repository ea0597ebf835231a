"""Brings a ledger of an older format up to date, in parts of a bounded size.

Each part is worked out here and saved by scheduler/migrate.lua, together with the position to go on from. So any
number of callers may take part, or stop half-way. Mending follows, and builds the indexes.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from docferry.ledger.migration import format_1, format_2
from docferry.ledger.migration.part import Part, Pass

# What takes each format to the next.
_PASSES: dict[int, tuple[Pass, ...]] = {1: format_1.PASSES, 2: format_2.PASSES}


def migrate(redis: Callable[[], AbstractContextManager[Any]], prefix: str, save: Callable[[Any], Any]) -> None:
    """`save` runs the script."""
    state = save({})
    while state:
        part: dict[str, Any] = {"commands": [], "records": {}}
        if state["format"] in _PASSES:
            with redis() as client:
                part = _next_part(Part(client, prefix, state["now"], state["run_id"]), state)
        state = save(part | {"read": state})


def _next_part(part: Part, state: dict[str, Any]) -> dict[str, Any]:
    passes, position = _PASSES[state["format"]], state.get("position", {"pass": 0})
    following = {"format": state["format"], "part": state["part"] + 1}
    if (cursor := passes[position["pass"]](part, position.get("cursor"))) is not None:
        following["position"] = position | {"cursor": cursor}
    elif position["pass"] + 1 < len(passes):
        following["position"] = {"pass": position["pass"] + 1}
    else:
        following["format"] += 1
    return {"commands": part.commands, "records": part.records, "following": following}
