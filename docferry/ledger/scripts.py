"""Puts a script together from lua/: the prelude, the modules that it uses, and the script itself."""

import re
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

from docferry.model import account, job, steps, tenants

# The version of everything that the ledger stores.
FORMAT = 3

LUA = Path(__file__).with_name("lua")
_CONSTANTS = {
    "FORMAT": FORMAT,
    "ANYONE": job.ANYONE,
    "INCOMPLETE": job.INCOMPLETE,
    "SHORTEST_BOOK": job.SHORTEST_BOOK,
    "SANDBOX": account.SANDBOX,
    "STATUSES": tuple(job.Status),
    "FINISHED": dict.fromkeys(job.FINISHED, True),
    "MAX_METADATA_KEYS": tenants.MAX_METADATA_KEYS,
    "QUEUE_OF": steps.QUEUE_OF,
    "POOL_OF": steps.POOL_OF,
    "NEXT_STEP": dict(pairwise(steps.STEPS)),
    "STEP_BUCKETS": steps.STEP_BUCKETS,
    "HISTORY_STEP": steps.HISTORY_STEP,
    "FAILURES_IN_A_ROW": steps.FAILURES_IN_A_ROW,
    "LEASE": steps.LEASE,
    "RESEND_AFTER": steps.RESEND_AFTER,
}


def uses(text: str) -> list[str]:
    """The modules that a file's header names."""
    return re.findall(r"\w+", " ".join(re.findall(r"^-- Uses: (.*)", text, re.MULTILINE)))


@cache
def script_source(name: str) -> str:
    return "".join(_pieces(name).values())


def locate(name: str, line: int) -> str:
    """The file and the line that a line of a whole script came from."""
    for file, text in _pieces(name).items():
        if line <= text.count("\n"):
            return f"{file}:{line}"
        line -= text.count("\n")
    return name


@cache
def _pieces(name: str) -> dict[str, str]:
    """By the name of the file that each came from, or of what it is for."""
    script = (LUA / f"{name}.lua").read_text()
    # A script may declare its flags in its first line, as Redis reads them. Any other works on a full Redis too.
    flags = script.partition("\n")[0] if script.startswith("#!") else "#!lua flags=allow-oom"
    pieces = {
        "flags": f"{flags}\n",
        "prelude.lua": (LUA / "prelude.lua").read_text(),
        "Constants": f"local Constants = {_literal(_CONSTANTS)}\n",
    }

    def include(module: str) -> None:
        file = f"lib/{re.sub(r'(?<=.)(?=[A-Z])', '_', module).lower()}.lua"
        if module != "Constants" and file not in pieces:
            text = (LUA / file).read_text()
            for used in uses(text):
                include(used)
            # In a block of its own, so that no other file sees its locals.
            pieces[file] = f"local {module} = {{}} do {text}end\n"

    for module in ("Records", "WakeUps", *uses(script)):
        include(module)
    # A reader may change its copies of records, as a dry run does.
    save = "" if "no-writes" in flags else "Records.save() "
    pieces[f"{name}.lua"] = f"local reply = (function() {script.removeprefix(flags)}end)()\n"
    pieces["the script's end"] = f"{save}WakeUps.publish() return cjson.encode(reply or false)\n"
    return pieces


def _literal(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{name} = {_literal(item)}" for name, item in value.items()) + "}"
    if isinstance(value, tuple):
        return "{" + ", ".join(map(_literal, value)) + "}"
    return f"'{value}'" if isinstance(value, str) else str(value).lower()
