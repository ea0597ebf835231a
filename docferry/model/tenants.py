"""The labels that an application puts on its jobs: a tenant, with its limits, and metadata."""

import re
from collections.abc import Mapping
from typing import TypedDict

from docferry.errors import InvalidRequest
from docferry.model.text import digest

MAX_TENANT_LENGTH = 128
MAX_METADATA_KEYS, MAX_METADATA_VALUE = 16, 200
_METADATA_KEY = re.compile(r"[\w.-]{1,40}", re.ASCII)
_LIMITS = {"max_running": ("max_running", 1), "monthly_pages": ("pages", 0)}


class TenantLimits(TypedDict, total=False):
    max_running: int | None
    monthly_pages: int | None


def checked_limits(limits: Mapping[str, object]) -> dict[str, int | None]:
    """Under the names that the tenant's record has for them."""
    checked: dict[str, int | None] = {}
    for name, limit in limits.items():
        if name not in _LIMITS:
            raise TypeError(f"unexpected keyword argument {name!r}")
        stored, least = _LIMITS[name]
        if limit is not None and not (type(limit) is int and least <= limit <= 10**12):
            raise InvalidRequest(f"{name} must be a whole number, {least} or more, or none for no limit.", field=name)
        checked[stored] = limit
    return checked


def tenant_id(name: object) -> str:
    """What stands for a tenant wherever its name must not."""
    if not isinstance(name, str) or not 0 < len(name) <= MAX_TENANT_LENGTH or not name.isprintable():
        raise InvalidRequest(f"tenant must be text of 1 to {MAX_TENANT_LENGTH} printable characters.", field="tenant")
    return digest("tenant", name, length=20)


def checked_metadata(metadata: object) -> dict[str, str]:
    if not isinstance(metadata, Mapping) or len(metadata) > MAX_METADATA_KEYS:
        raise InvalidRequest(f"metadata must be a map with at most {MAX_METADATA_KEYS} keys.", field="metadata")
    for name, value in metadata.items():
        if not isinstance(name, str) or not _METADATA_KEY.fullmatch(name):
            raise InvalidRequest("A metadata key has 1 to 40 letters, digits or any of . _ -", field="metadata")
        if not isinstance(value, str) or len(value) > MAX_METADATA_VALUE or not value.isprintable():
            message = f"metadata[{name!r}] must be text of at most {MAX_METADATA_VALUE} printable characters."
            raise InvalidRequest(message, field="metadata")
    return dict(metadata)
