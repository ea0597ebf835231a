"""The one answer to "was this paid for, and where is a whole copy?". Submits, dry runs, retries and steps all ask here.

What the ledger knows comes in with the order. What is found goes back to the ledger as a proof, and is weighed in the
script that acts on it, so that no payment can slip in between.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

from docferry.conversion import Conversion, KeptResult, Proof, RemoteTask, TaskGone
from docferry.errors import ConfigurationError, StorageUnavailable
from docferry.files import locations
from docferry.files.parts.cuts import Split
from docferry.files.results.folder import Finding, OutputFolder
from docferry.files.results.launches import Launch
from docferry.files.results.originals import Copy
from docferry.files.results.receipts import Receipt
from docferry.files.store import Store
from docferry.model.job import JobRecord


@dataclass(frozen=True, slots=True)
class Order:
    """A result that is wanted under a name. `receipt` has the task that the ledger knows of, if there is one."""

    account: str
    receipt: Receipt
    name: str
    is_folder: bool

    @classmethod
    def of(cls, job: JobRecord, service: str, known: Conversion | None = None) -> Self:
        receipt = Receipt.wanted(service, job.sha256, job.parameters.identity(), job.tenant_id)
        receipt = replace(receipt, conversion=job.conversion, remote_id=job.remote_id or "")
        if known:
            task = known.remote_id or ""
            receipt = replace(receipt, remote_id=task, generation=known.generation, paid_at=known.paid_at or None)
        return cls(job.account, receipt, job.target, job.is_folder)


@dataclass(frozen=True, slots=True)
class Service:
    """For the caller who is about to pay: how to read a task, and the name of the caller's ledger."""

    read: Callable[[str], RemoteTask]
    ledger: str


@dataclass(frozen=True, slots=True)
class Paid:
    # The last payment that any place knows of.
    proof: Proof | None
    # The store's copy of the task that the ledger knows.
    kept: KeptResult | None
    # What is at the destination, and where else in its folder the result lies.
    finding: Finding
    # An unedited copy in this output folder or another, if the store has none.
    copy: Copy | None = None
    # A task that is about to be launched, if it isn't the caller's own.
    waiting: Launch | None = None


def find_paid(
    order: Order,
    *,
    store: Store | None = None,
    folder: OutputFolder | None = None,
    outputs: Iterable[str] | None = None,
    service: Service | None = None,
) -> Paid:
    """Looks in the places that it is given. `outputs` are where the ledger says that other jobs have put the result."""
    wanted = order.receipt
    stored = store.results(order.account, wanted.conversion) if store else []
    kept = next((each for each in stored if each.proof.remote_id == wanted.remote_id), None)
    finding = folder.search(order.name, order.is_folder, wanted) if folder else Finding("free")
    proofs = filter(None, [folder.proof(finding) if folder else None, *(each.proof for each in stored)])
    proof = max(proofs, key=lambda each: each.generation, default=None)
    paid = Paid(proof, kept, finding)
    if outputs is not None and not kept:
        places = dict.fromkeys(filter(None, [proof.output if proof else None, *outputs]))
        paid = replace(paid, copy=next(filter(None, (_unedited_copy(place, wanted) for place in places)), None))
    if folder and service and (not proof or proof.generation < wanted.generation):
        with locations.reaching(folder.location):
            launch = folder.launches(order.name, wanted).read()
        if launch and (launch.ledger, launch.remote_id) != (service.ledger, wanted.remote_id):
            return _with_launch(paid, launch, wanted.generation, service)
    return paid


def _unedited_copy(location: str, wanted: Receipt) -> Copy | None:
    # That folder is another job's, and may be out of this host's reach.
    with suppress(ConfigurationError, StorageUnavailable), locations.reaching(location):
        if around := OutputFolder.around(location):
            folder, name = around
            for is_folder in (False, True):
                place = folder.search(name, is_folder, wanted).copy
                receipt = place and folder.look(place, is_folder, wanted).receipt
                if place and receipt and (copy := Copy(folder.place, place, receipt)).is_unedited():
                    return copy
    return None


def _with_launch(paid: Paid, launch: Launch, generation: int, service: Service) -> Paid:
    if Split.of(launch.remote_id):
        # Its parts have notes of their own. This ledger knows whether it has gone on with them.
        return paid if launch.ledger == service.ledger else replace(paid, waiting=launch)
    try:
        if not launch.remote_id or service.read(launch.remote_id).state == "created":
            return replace(paid, waiting=launch)
    except TaskGone:
        # A ledger knows which of its own tasks it has launched. Another's may have been paid for.
        if launch.ledger == service.ledger:
            return paid
    return replace(paid, proof=Proof(generation, launch.remote_id, launch.at, state="running"))
