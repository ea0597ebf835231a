"""Secrets that come from files, as Docker, Kubernetes and systemd hand them over: `NAME_FILE=PATH` stands for NAME."""

import re
from collections.abc import Mapping
from pathlib import Path

from docferry.errors import ConfigurationError

SECRET_FILE = re.compile(
    r"(PDFCRAFT_API_KEY|DOCFERRY_(ACCOUNTS__.+__API_KEY|REDIS_URL|(OLD_)?(API_TOKEN|WEBHOOK_SECRET)"
    r"|INBOUND_SECRET|FLOWER_PASSWORD))_FILE",
    re.IGNORECASE,
)


def read_secret_files(variables: Mapping[str, str | None]) -> dict[str, str | None]:
    """Replaces each NAME_FILE by NAME. A NAME that is set wins, which is how a rehearsal keeps real secrets out."""
    resolved = dict(variables)
    for name, path in variables.items():
        if match := SECRET_FILE.fullmatch(name):
            del resolved[name]
            if path and not variables.get(match[1]):
                resolved[match[1]] = _read(name.upper(), path)
    return resolved


def _read(name: str, path: str) -> str:
    """No error quotes the path: it may be the secret itself, under the wrong name."""
    try:
        secret = Path(path).read_text("utf-8-sig").strip()
    except OSError as error:
        raise ConfigurationError(f"{name} names a file that can't be read: {error.strerror}.", field=name) from None
    except UnicodeError:
        raise ConfigurationError(f"{name} names a file that isn't UTF-8 text.", field=name) from None
    if not secret:
        # To count it as not set would take a server's guard away.
        raise ConfigurationError(f"{name} names an empty file.", field=name)
    return secret
