"""Everything about a submit but its sources, checked once."""

import copy
import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import product
from typing import Any, Self, TypedDict

from docferry import notify
from docferry.errors import InvalidRequest
from docferry.files import locations
from docferry.files.intake.listing import is_within
from docferry.files.paid import Order, Paid, find_paid
from docferry.files.results.folder import OutputFolder, host_marker
from docferry.files.results.receipts import Receipt, receipt_name
from docferry.files.store import FOLDERS, RESULTS, Store
from docferry.ledger import Ledger
from docferry.model.account import Account
from docferry.model.job import ANYONE, PRIORITIES, Priority
from docferry.model.parameters import Parameters
from docferry.model.tenants import checked_metadata, tenant_id
from docferry.model.text import digest
from docferry.monitoring import tracing
from docferry.settings import Settings

Path = str | os.PathLike[str]
# What the ledger is offered for one source and output: a job with what is at its destination, or an error.
Candidate = dict[str, Any]

_LEDGERS_OWN = re.compile(r"\A[0-9a-f]{8}-(?=[0-9a-f]{32}/)")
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
    zip: bool
    budget: str | None


@dataclass(frozen=True, slots=True)
class Output:
    """One output that is wanted of each source."""

    parameters: Parameters
    zip: bool
    identity: dict[str, Any]
    identity_text: str

    @classmethod
    def of(cls, parameters: Parameters, keep_zip: bool = False) -> Self:
        identity = parameters.identity()
        return cls(parameters, keep_zip and parameters.to == "markdown", identity, json.dumps(identity, sort_keys=True))


def outputs(to: str | Sequence[str], translate: str | Sequence[str] | None, options: Options) -> list[Output]:
    def several(value: Any) -> list[Any]:
        return list(value) or [None] if isinstance(value, list | tuple) else [value]

    launch = {name: value for name, value in options.items() if name in Parameters.__dataclass_fields__}
    wanted = dict.fromkeys(Parameters.parse(*pair, **launch) for pair in product(several(to), several(translate)))
    return [Output.of(parameters, bool(options.get("zip"))) for parameters in wanted]


def refuse_unknown(options: Handling, known: type) -> None:
    """A misspelled `budget` must not pass for no budget."""
    if unknown := options.keys() - known.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")


def request_folder(account: Account, tenant: str | None, contents: Sequence[str], wanted: Sequence[Output]) -> str:
    """Names a folder in the store after each source's name and hash. The ledger's id goes before this."""
    return _scoped(account, tenant, "request", json.dumps([contents, sorted({each.identity_text for each in wanted})]))


def _scoped(account: Account, tenant: str | None, *parts: str, length: int = 32) -> str:
    return digest(account.id, *parts, *([] if tenant is None else [tenant_id(tenant)]), length=length)


class Submission:
    def __init__(
        self, ledger: Ledger, settings: Settings, account: Account, out: Path | None, options: Handling, **shared: Any
    ) -> None:
        if out is not None and (not isinstance(out, str | os.PathLike) or not os.fspath(out) or "\0" in os.fspath(out)):
            raise InvalidRequest("out must name the folder that results go to.", field="out")
        self.ledger, self.account = ledger, account
        #: Where uploads wait. None in a dry run.
        self.store: str | None = settings.store_location
        self._kept = Store.at_hand(settings)
        self.most_download_mb = settings.max_upload_mb
        location = locations.join(settings.store_location, RESULTS) if out is None else locations.locate(out)
        # None where each job gets its own.
        self._subfolder = None if out is None else ""
        if out is not None and options.get("temporary_out"):
            location, _, subfolder = location.rpartition("/")
            top = locations.join(location, subfolder).removeprefix(f"{settings.store_location}/").partition("/")[0]
            if not is_within(location, settings.store_location) or top in FOLDERS:
                raise InvalidRequest("A temporary output folder must lie in DOCFERRY_STORE.", field="temporary_out")
            self._subfolder = subfolder
        if locations.is_local(location) and os.path.isfile(location):
            raise InvalidRequest(f"{location} is a file. out must name a folder.", field="out")
        # Temporary folders come one for each request, so their parent counts as the destination.
        self.folder = OutputFolder(location, temporary=self._subfolder != "")
        self.overwrite = bool(options.get("overwrite"))
        self._names_priority = bool(options.get("priority"))
        if not isinstance(pay := options.get("pay"), bool | None):
            raise InvalidRequest(f"pay must be true or false, not {type(pay).__name__}.", field="pay")
        tenant, metadata = options.get("tenant"), options.get("metadata")
        self._tenant, self.tenant_id = tenant, None if tenant is None else tenant_id(tenant)
        self._shared = {
            "tenant": tenant,
            "tenant_id": self.tenant_id,
            "metadata": None if metadata is None else checked_metadata(metadata) or None,
            "out": self.folder.location,
            "out_id": digest(self.folder.real_location, length=8),
            "marker": host_marker(),
            "overwrite": self.overwrite or None,
            "reporter": ANYONE if ledger.reports_charges else None,
            "pay_again": pay or None,
            "priority": _priority(options.get("priority") or "normal"),
            "start_timeout": _start_timeout(options.get("start_timeout")),
            "trace": tracing.current(),
            **notify.subscriptions(settings, options.get("webhook"), options.get("on_done")),
            **shared,
        }

    def shaping(self, options: Options) -> Options:
        """The options that shape each result. Without `out` it stays one file, so that it can be sent as it is."""
        return options | {"zip": True} if self._subfolder is None else options

    def with_own(self, priority: str | None, tenant: str | None, budget: str | None) -> Self:
        """For a row of a list, which may have any of its own."""
        own = copy.copy(self)
        if budget:
            own._shared = own._shared | {"budget": str(budget)}
        if priority:
            own._names_priority, own._shared = True, own._shared | {"priority": _priority(priority)}
        if tenant:
            own._tenant, own.tenant_id = tenant, tenant_id(tenant)
            own._shared = own._shared | {"tenant": tenant, "tenant_id": own.tenant_id}
        return own

    @cached_property
    def ledger_id(self) -> str:
        return self.ledger.stores.ledger_id(keep=self.store is not None)

    def wanted(self, sha256: str, output: Output) -> Receipt:
        return Receipt.wanted(self.account.service, sha256, output.identity, self.tenant_id)

    def find_paid(self, wanted: Receipt, name: str, is_folder: bool) -> Paid:
        return find_paid(Order(self.account.id, wanted, name, is_folder), store=self._kept, folder=self.folder)

    def job_id(self, sha256: str, output: Output, target: str, key: str | None) -> str:
        """It follows from the key, so the same submit is the same job even after Redis has lost everything."""
        parts = ("key", _key(key)) if key is not None else (self._request(sha256, output, target),)
        return _scoped(self.account, self._tenant, *parts, length=16)

    def start_batch(self, key: str | None) -> str:
        """Later candidates belong to the batch whose id this returns."""
        own = os.urandom(5).hex() if key is None else _scoped(self.account, self._tenant, "batch", _key(key), length=16)
        self._shared["batch"] = f"b{own}"
        return f"b{own}"

    def subfolder(self, name: str, sha256: str, output: Output, key: str | None) -> str:
        """What a result's name starts with. Only a folder in the store has subfolders."""
        if self._subfolder is not None:
            return self._subfolder
        if key is None:
            return f"{self.ledger_id}-{request_folder(self.account, self._tenant, [name, sha256], [output])}"
        return f"{self.ledger_id}-{_scoped(self.account, self._tenant, 'key', _key(key))}"

    def candidate(
        self, wanted: Receipt, output: Output, target: str, paid: Paid, key: str | None, **job: Any
    ) -> Candidate:
        job |= {
            "id": self.job_id(wanted.sha256, output, target, key),
            "key": key,
            "request": self._request(wanted.sha256, output, target) if key else None,
            # Tells a script that runs twice from a caller who submits twice.
            "submission": os.urandom(4).hex(),
            "conversion": wanted.conversion,
            "sha256": wanted.sha256,
            "parameters": output.parameters.to_dict(),
            "zip": output.zip or None,
            "target": target,
            "place": self.folder.place_id(target),
            **self._shared,
        }
        if self.folder.temporary:
            job["temporary_out"] = locations.join(self.folder.location, target.partition("/")[0])
            job["temporary_receipt"] = locations.join(self.folder.location, receipt_name(target))
        finding, proof = paid.finding, paid.proof
        return {
            "job": job,
            "found": finding.state,
            "output": finding.copy and locations.join(self.folder.location, finding.copy),
            "output_place": finding.copy and self.folder.place_id(finding.copy),
            "proof": proof and asdict(proof),
            "conflict": finding.conflict and finding.conflict.to_stored(),
            "lowers_priority": self._names_priority or None,
        }

    def _request(self, sha256: str, output: Output, target: str) -> str:
        # Ledgers that share a store each have their own folder for a request, which is no part of the request.
        target = _LEDGERS_OWN.sub("", target) if self.folder.temporary else target
        return digest(sha256, output.identity_text, locations.join(self.folder.real_location, target), length=16)


def _priority(priority: object) -> int:
    if priority not in PRIORITIES:
        raise InvalidRequest(f"priority must be one of: {', '.join(PRIORITIES)}.", field="priority")
    return PRIORITIES.index(priority)


def _start_timeout(seconds: object) -> int | None:
    if seconds is None:
        return None
    if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not 0 < seconds <= MAX_START_TIMEOUT:
        raise InvalidRequest("start_timeout must be a number of seconds above 0, up to a year.", field="start_timeout")
    return max(int(seconds * 1000), 1)


def _key(key: object) -> str:
    if not isinstance(key, str) or not 0 < len(key) <= MAX_KEY_LENGTH or not key.isprintable():
        raise InvalidRequest(
            f"idempotency_key must be 1 to {MAX_KEY_LENGTH} printable characters.", field="idempotency_key"
        )
    return key
