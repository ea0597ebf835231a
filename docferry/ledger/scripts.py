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
    modules = {"Constants": f"local Constants = {_literal(_CONSTANTS)}\n"}

    def include(module: str) -> None:
        if module not in modules:
            text = (LUA / "lib" / f"{re.sub(r'(?<=.)(?=[A-Z])', '_', module).lower()}.lua").read_text()
            for used in uses(text):
                include(used)
            # In a block of its own, so that no other file sees its locals.
            modules[module] = f"local {module} = {{}}\ndo\n{text}end\n"

    script = (LUA / f"{name}.lua").read_text()
    for module in ("Records", "WakeUps", *uses(script)):
        include(module)
    flags = _flags(name, script)
    # A reader may change its copies of records, as a dry run does.
    save = "" if flags == "no-writes" else "Records.save()\n"
    return (
        f"#!lua flags={flags}\n"
        f"{(LUA / 'prelude.lua').read_text()}{''.join(modules.values())}local reply = (function()\n{script}end)()\n"
        f"{save}WakeUps.publish()\nreturn cjson.encode(reply or false)"
    )


def _flags(name: str, script: str) -> str:
    # A reader runs even while Redis takes no writes, for want of replicas or of room for its log.
    if "Changes nothing." in script:
        return "no-writes"
    # When Redis is full it refuses new jobs, and nothing else: all other scripts lead to the end of jobs that it has.
    return "" if name == "client/submit" else "allow-oom"


def _literal(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{name} = {_literal(item)}" for name, item in value.items()) + "}"
    if isinstance(value, tuple):
        return "{" + ", ".join(map(_literal, value)) + "}"
    return f"'{value}'" if isinstance(value, str) else str(value).lower()
