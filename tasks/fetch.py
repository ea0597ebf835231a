"""Gets a result as one file: from the service, or by joining the results of its parts."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from docferry.conversion import TaskGone, Trouble
from docferry.files.paid import find_paid
from docferry.files.parts import markdown as markdown_parts
from docferry.files.parts import pdfs
from docferry.files.parts.cuts import Split
from docferry.files.results import archive, markdown
from docferry.files.results.receipts import Receipt
from docferry.model.job import ErrorShape
from docferry.providers.base import DirectProvider
from docferry.tasks.step import Step


def fetch(step: Step, path: Path) -> Sequence[ErrorShape]:
    """Returns all of the service's warnings about it."""
    remote_id = str(step.conversion.remote_id)
    if plan := Split.of(remote_id):
        _join(step, plan, path)
        return ()
    warnings = _from_service(step, remote_id, path)
    return [*warnings, *(each for each in step.conversion.warnings if each not in warnings)]


def _from_service(step: Step, remote_id: str, path: Path) -> Sequence[ErrorShape]:
    try:
        with step.asking_for_task(), path.open("wb") as file:
            warnings = step.provider.download(remote_id, file)
    except Trouble as trouble:
        # The result is paid for, so no refusal ends the job while the service still has it.
        if trouble.scope == "final":
            raise Trouble(trouble.error, "job", refused=trouble.refused, retry_after=trouble.retry_after) from None
        raise
    if step.job.parameters.to == "markdown" and isinstance(step.provider, DirectProvider):
        markdown.pack(path)
    return warnings


def _join(step: Step, plan: Split, path: Path) -> None:
    wanted = plan.parts(step.order.receipt, step.job.pages)
    tasks = step.lease.tasks_of([each.conversion for each in wanted])
    with ExitStack() as files:
        parts = []
        for receipt, remote_id in zip(wanted, tasks, strict=True):
            _fetch_part(step, replace(receipt, remote_id=remote_id or ""), part := path.with_name(receipt.conversion))
            parts.append(files.enter_context(part.open("rb")))
        with path.open("wb") as joined:
            if step.job.parameters.to == "pdf":
                pdfs.join(parts, joined)
            else:
                markdown_parts.join(parts, [0, *plan.cuts], joined)


def _fetch_part(step: Step, wanted: Receipt, path: Path) -> None:
    """It is in this store, unless another host saved it."""
    if kept := find_paid(replace(step.order, receipt=wanted), store=step.store).kept:
        step.store.copy(kept, path)
    elif wanted.remote_id:
        _from_service(step, wanted.remote_id, path)
        archive.check(path, step.job.parameters.to)
    else:
        raise TaskGone
