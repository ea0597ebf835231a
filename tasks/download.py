"""Step 5: save the result in the store, and deliver a copy. The slot is already working for another job."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from docferry.conversion import KeptResult, TaskGone
from docferry.errors import DocferryError, StorageUnavailable
from docferry.files.paid import find_paid
from docferry.files.results import archive
from docferry.files.results.archive import UnreadableResult, UnsafeResult
from docferry.files.results.originals import Copy
from docferry.files.results.receipts import warnings_of
from docferry.files.store import StoreUnavailable
from docferry.ledger.work import StepResult
from docferry.model.job import ErrorShape
from docferry.tasks import fetch as fetching
from docferry.tasks.step import Step

# Writes the result to a file, and returns all of the service's warnings about it.
Fetch = Callable[[Path], Sequence[ErrorShape]]


def download(step: Step) -> StepResult:
    if step.job.whole:
        return _keep_part(step)
    # The result is saved whatever state the destination is in, unless it is there already.
    with suppress(StorageUnavailable):
        if step.conversion.delivered and (earlier := step.destination.earlier_delivery()):
            return step.lease.delivered(earlier.output, earlier.warnings, already_there=True)
    with suppress(TaskGone):
        return _deliver(step, partial(fetching.fetch, step))
    folder = step.destination.folder
    paid = find_paid(step.order, folder=folder, outputs=step.lease.outputs())
    other, job = paid.finding.copy, step.job
    if step.destination.is_outdated(paid.finding):
        return step.lease.gone(step.store.id)
    # The job's own result may have been moved, or another source with the same content may have one here.
    is_anothers = other and paid.finding.state != "there"
    is_anothers_edit = is_anothers and folder.is_edited(str(other), job.is_folder, step.order.receipt)
    # Either counts as already there, unless the job is to replace what has its own name.
    if paid.copy and (not other or is_anothers_edit or (paid.finding.conflict and job.overwrite)):
        return _deliver(step, partial(_from_copy, step, paid.copy))
    if step.conversion.delivered:
        # The last copy may lie in a folder that is away.
        step.destination.require_marker()
    warnings = warnings_of(paid.finding.receipt, job.id)
    if is_anothers_edit and paid.finding.receipt:
        message = "No clean copy is left. This is $path, the edited result of a source with the same content."
        facts = {"path": paid.finding.receipt.result}
        warnings.append(DocferryError(message, code="result_edited", facts=facts).to_stored())
    output = paid.proof.output if paid.proof else None
    return step.lease.gone(step.store.id, output, other and folder.place_id(other), warnings)


def _keep_part(step: Step) -> StepResult:
    """A part's result goes no further than the store."""
    try:
        _save(step, partial(fetching.fetch, step))
    except TaskGone:
        if not (copy := find_paid(step.order, folder=step.destination.folder, outputs=step.lease.outputs()).copy):
            return step.lease.gone(step.store.id)
        _save(step, partial(_from_copy, step, copy))
    return step.lease.delivered("")


def _deliver(step: Step, fetch: Fetch) -> StepResult:
    try:
        kept, warnings = _save(step, fetch)
    except StoreUnavailable as error:
        return _deliver_without_store(step, fetch, error)
    try:
        delivery = step.destination.earlier_delivery() or step.destination.deliver_copy(
            step.store.location_of(kept), step.confirm_lease
        )
    except UnreadableResult, UnsafeResult:
        step.store.delete(kept, step.lease.ledger_id)
        raise
    return step.lease.delivered(delivery.output, [*warnings, *delivery.warnings], delivery.already_there)


def _save(step: Step, fetch: Fetch) -> tuple[KeptResult, Sequence[ErrorShape]]:
    conversion, warnings = step.conversion, step.conversion.warnings
    trouble = step.job.trouble
    if trouble and trouble.facts.get("hung") and trouble.facts["path"] == step.store.location and step.job.tries % 2:
        # A store that hangs never gets to say that it is unavailable, so every other attempt goes without it.
        raise StoreUnavailable(trouble.template, facts=trouble.facts)
    if not (kept := find_paid(step.order, store=step.store).kept):
        with step.store.receiving(step.job) as path:
            warnings = fetch(path)
            if archive.lasting_fault(path, step.job) and step.job.whole:
                # That keeps it in the output folder as it came, and raises its fault.
                step.destination.deliver_copy(str(path), step.confirm_lease)
            kept = step.store.keep(path, step.job, conversion)
    step.store.claim(kept, step.lease.ledger_id)
    if step.store.id not in conversion.stores:
        step.lease.saved(step.store.id, warnings)
    return kept, warnings


def _deliver_without_store(step: Step, fetch: Fetch, cause: StoreUnavailable) -> StepResult:
    try:
        if earlier := step.destination.earlier_delivery():
            return step.lease.delivered(earlier.output, earlier.warnings, already_there=True)
        with step.destination.receiving() as path:
            warnings = fetch(path)
            delivery = step.destination.deliver(path, step.confirm_lease)
    except StorageUnavailable:
        raise cause from None
    return step.lease.delivered(delivery.output, [*warnings, *delivery.warnings])


def _from_copy(step: Step, copy: Copy, path: Path) -> Sequence[ErrorShape]:
    copy.pack(path)
    return step.conversion.warnings
