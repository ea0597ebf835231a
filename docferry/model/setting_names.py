"""Finds a variable that was meant as a setting and isn't one. Ignored, it could leave the sandbox off."""

import re
from collections.abc import Collection, Mapping
from difflib import SequenceMatcher, get_close_matches

from docferry.errors import ConfigurationError

_PREFIXES = ("DOCFERRY", "PDFCRAFT")
# What Kubernetes and Docker's links add for a service whose name starts with "docferry", as NAME=VALUE.
_ADDED_FOR_A_SERVICE = re.compile(
    r"\w+_(SERVICE_(HOST|PORT\w*)=|PORT_\d+_(TCP|UDP|SCTP)\w*=|PORT=(tcp|udp|sctp)://|NAME=/|ENV_\w+=)"
)


def refuse_mistyped(variables: Mapping[str, str], known: Collection[str], where: str) -> None:
    for typed, value in variables.items():
        name = typed.upper()
        if not value or name in known or name.startswith("DOCFERRY_ACCOUNTS__"):
            continue
        if _ADDED_FOR_A_SERVICE.match(f"{name}={value}"):
            continue
        if name.startswith("DOCFERRY_"):
            meant = _nearest(name.removeprefix("DOCFERRY_"), known)
        # Another program may need its own spelling beside ours.
        elif (meant := _with_our_prefix(name, known)) is None or variables.get(meant):
            continue
        fix = f"Did you mean {meant}?" if meant else "Remove it, or see the settings in docs/commands.md."
        raise ConfigurationError(f"{typed}, in {where}, is not a setting. {fix}", code="unknown_setting", field=typed)


def _nearest(ending: str, known: Collection[str], cutoff: float = 0.7) -> str | None:
    by_ending = {name.partition("_")[2]: name for name in known} | {name: name for name in known}
    return next((by_ending[each] for each in get_close_matches(ending, by_ending, 1, cutoff)), None)


def _with_our_prefix(name: str, known: Collection[str]) -> str | None:
    """For DOCFERY_SANDBOX, PDF_CRAFT_API_KEY or PDFCRAFT_SANDBOX, but not DOCKER_SANDBOX or OLD_DOCFERRY_HOME."""
    letters = re.sub("[^A-Z]", "", name)
    for length in (8, 7, 9):
        start = letters[:length]
        if any(start[:1] == prefix[0] and SequenceMatcher(None, start, prefix).ratio() > 0.8 for prefix in _PREFIXES):
            return _nearest(letters[length:], known, cutoff=0.8)
    return None
