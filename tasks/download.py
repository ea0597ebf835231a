"""Step 5: save the result in the store, and deliver a copy. The slot is already working for another job."""

from collections.abc import Sequence
from pathlib import Path

from docferry.conversion import TaskGone, Trouble
from docferry.errors import StorageUnavailable
from docferry.files.results import archive
from docferry.files.results.archive import UnreadableResult, UnsafeResult
from docferry.files.store import KeptResult, StoreUnavailable
from docferry.ledger.work import StepResult
from docferry.model.job import ErrorShape
from docferry.tasks.step import Step


def download(step: Step) -> StepResult:
    # A result that nobody has yet is saved first, whatever state the destination is in.
    if step.conversion.delivered and (earlier := step.destination.earlier_delivery()):
        return step.lease.delivered(earlier.output, earlier.warnings, already_there=True)
    try:
        try:
            kept, warnings = _save(step)
        except StoreUnavailable as error:
            return _deliver_without_store(step, error)
    except TaskGone:
        return step.lease.gone(step.store.id, *step.destination.last_place())
    try:
        delivery = step.destination.earlier_delivery() or step.destination.deliver_copy(
            step.store.location_of(kept), step.confirm_lease
        )
    except UnreadableResult, UnsafeResult:
        step.store.delete(kept)
        raise
    step.store.mark_delivered(kept)
    return step.lease.delivered(delivery.output, [*warnings, *delivery.warnings], delivery.already_there)


def _save(step: Step) -> tuple[KeptResult, Sequence[ErrorShape]]:
    conversion, warnings = step.conversion, step.conversion.warnings
    trouble = step.job.trouble
    if step.job.stalls and step.job.troubles % 2 and trouble and trouble.facts.get("path") == step.store.location:
        # A store that hangs never gets to say that it is unavailable, so every other attempt goes without it.
        raise StoreUnavailable(trouble.template, facts=trouble.facts)
    kept = next((each for each in step.store.find(step.job) if each.proof.remote_id == conversion.remote_id), None)
    if kept is None:
        with step.store.receiving(step.job) as path:
            warnings = _fetch(step, path)
            archive.lasting_fault(path, step.job)
            kept = step.store.keep(path, step.job, conversion)
    if step.store.id not in conversion.stores:
        step.lease.saved(step.store.id, warnings)
    return kept, warnings


def _deliver_without_store(step: Step, cause: StoreUnavailable) -> StepResult:
    try:
        if earlier := step.destination.earlier_delivery():
            return step.lease.delivered(earlier.output, earlier.warnings, already_there=True)
        with step.destination.receiving() as path:
            warnings = _fetch(step, path)
            delivery = step.destination.deliver(path, step.confirm_lease)
    except StorageUnavailable:
        raise cause from None
    return step.lease.delivered(delivery.output, [*warnings, *delivery.warnings])


def _fetch(step: Step, path: Path) -> Sequence[ErrorShape]:
    """Returns all of the service's warnings about the result."""
    earlier = step.conversion.warnings
    try:
        with path.open("wb") as file:
            warnings = step.provider.download(str(step.conversion.remote_id), file)
    except Trouble as trouble:
        # The result is paid for, so no refusal ends the job while the service still has it.
        if trouble.scope == "final":
            raise Trouble(trouble.error, "job", refused=trouble.refused, retry_after=trouble.retry_after) from None
        raise
    return [*warnings, *(each for each in earlier if each not in warnings)]
