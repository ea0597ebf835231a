"""Everything about a submit but its sources, checked once."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, TypedDict, cast

from docferry import notify
from docferry.client.routing import account_for
from docferry.errors import InvalidRequest
from docferry.files import locations
from docferry.files.intake.listing import is_within
from docferry.files.results.folder import OutputFolder, host_marker
from docferry.files.store import FOLDERS, RESULTS, Store
from docferry.ledger import Ledger
from docferry.model.account import Account
from docferry.model.job import ANYONE, PRIORITIES, Priority
from docferry.model.tenants import checked_metadata, tenant_id
from docferry.model.text import digest
from docferry.monitoring import tracing
from docferry.settings import Settings

Path = str | os.PathLike[str]

MAX_KEY_LENGTH = 255
MAX_START_TIMEOUT = 365 * 86400


class Handling(TypedDict, total=False):
    """Options of any job."""

    account: str | None
    overwrite: bool
    # Buy again what was paid for, if no copy of it can be had.
    pay: bool
    priority: Priority | None
    start_timeout: float | None
    webhook: str | None
    on_done: Any
    tenant: str | None
    metadata: Mapping[str, str] | None
    # `out` lies in DOCFERRY_STORE, and is deleted when its last job's record is dropped.
    temporary_out: bool


class Options(Handling, total=False):
    """Options of a document's job."""

    rendering: str | None
    prompt: str | None
    footnotes: bool | None
    email: str | None
    email_language: str | None
    # Only these pages of a PDF, such as "1-20", "700-" or "1-3,9".
    pages: str | int | None
    # Convert a long PDF in parts, side by side.
    split: bool
    zip: bool
    budget: str | None


@dataclass(frozen=True, slots=True)
class Terms:
    """The options that a row of a list may set for its own jobs, other than those of its outputs."""

    tenant: str | None
    tenant_id: str | None
    priority: int
    names_priority: bool
    budget: str | None

    @classmethod
    def of(cls, options: Options) -> Self:
        tenant, priority = options.get("tenant"), options.get("priority")
        if priority and priority not in PRIORITIES:
            raise InvalidRequest(f"priority must be one of: {', '.join(PRIORITIES)}.", field="priority")
        rank, budget = PRIORITIES.index(priority or "normal"), str(options.get("budget") or "") or None
        return cls(tenant, None if tenant is None else tenant_id(tenant), rank, bool(priority), budget)


def scoped_id(account: Account, tenant: str | None, *parts: str, length: int = 32) -> str:
    return digest(account.id, *parts, *([] if tenant is None else [tenant_id(tenant)]), length=length)


def checked_key(key: str | None) -> str | None:
    if key is not None and not (isinstance(key, str) and 0 < len(key) <= MAX_KEY_LENGTH and key.isprintable()):
        message = f"idempotency_key must be 1 to {MAX_KEY_LENGTH} printable characters."
        raise InvalidRequest(message, field="idempotency_key")
    return key


class Submission:
    def __init__(
        self, ledger: Ledger, settings: Settings, out: Path | None, options: Handling, owner: str | None
    ) -> None:
        self.ledger, self.account = ledger, account_for(settings, ledger, options.get("account"))
        if out is not None and (not isinstance(out, str | os.PathLike) or not os.fspath(out) or "\0" in os.fspath(out)):
            raise InvalidRequest("out must name the folder that results go to.", field="out")
        #: Uploads wait in this store. It is None in a dry run.
        self.store: str | None = settings.store_location
        self.kept = Store.at_hand(settings)
        self.most_download_mb = settings.max_upload_mb
        location = locations.join(settings.store_location, RESULTS) if out is None else locations.locate(out)
        #: What the names of results start with. It is None where each job gets a subfolder of its own.
        self.subfolder = None if out is None else ""
        if out is not None and options.get("temporary_out"):
            location, _, subfolder = location.rpartition("/")
            top = locations.join(location, subfolder).removeprefix(f"{settings.store_location}/").partition("/")[0]
            if not is_within(location, settings.store_location) or top in FOLDERS:
                raise InvalidRequest("A temporary output folder must lie in DOCFERRY_STORE.", field="temporary_out")
            self.subfolder = subfolder
        if locations.is_local(location) and os.path.isfile(location):
            raise InvalidRequest(f"{location} is a file. out must name a folder.", field="out")
        # Temporary folders come one for each request, so their parent counts as the destination.
        self.folder = OutputFolder(location, temporary=self.subfolder != "")
        self.overwrite = bool(options.get("overwrite"))
        # Without `out` a result stays one file, so that it can be sent as it is.
        self.options = cast(Options, {**options, "zip": True} if out is None else options)
        self.terms, metadata = Terms.of(self.options), options.get("metadata")
        #: Every job of the call has these fields in its record.
        self.job_fields: dict[str, Any] = {
            "owner": owner,
            "metadata": None if metadata is None else checked_metadata(metadata) or None,
            "out": self.folder.location,
            "out_id": digest(self.folder.real_location, length=8),
            "marker": host_marker(),
            "overwrite": self.overwrite or None,
            "reporter": ANYONE if ledger.reports_charges else None,
            "pay_again": _flag("pay", options.get("pay")),
            "split": _flag("split", self.options.get("split")),
            "start_timeout": _start_timeout(options.get("start_timeout")),
            "trace": tracing.current(),
            **notify.subscriptions(settings, options.get("webhook"), options.get("on_done")),
        }

    @cached_property
    def ledger_id(self) -> str:
        return self.ledger.stores.ledger_id(keep=self.store is not None)

    def start_batch(self, key: str | None) -> str:
        """Later candidates belong to the batch whose id this returns."""
        own = scoped_id(self.account, self.terms.tenant, "batch", key, length=16) if key else os.urandom(5).hex()
        self.job_fields["batch"] = f"b{own}"
        return f"b{own}"


def _flag(name: str, value: object) -> bool | None:
    if not isinstance(value, bool | None):
        raise InvalidRequest(f"{name} must be true or false, not {type(value).__name__}.", field=name)
    return value or None


def _start_timeout(seconds: object) -> int | None:
    if seconds is None:
        return None
    if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not 0 < seconds <= MAX_START_TIMEOUT:
        raise InvalidRequest("start_timeout must be a number of seconds above 0, up to a year.", field="start_timeout")
    return max(int(seconds * 1000), 1)
