"""Step 5: fetch the result, check it, and put it in place. The slot is already working for another job."""

from collections.abc import Sequence
from typing import BinaryIO

from docferry.conversion import TaskGone, Trouble
from docferry.job import ErrorShape
from docferry.ledger.work import Handover
from docferry.results.copies import copy_earlier
from docferry.tasks.step import Step


def download(step: Step) -> Handover:
    if step.destination.has_result():
        return step.lease.already_there(step.destination.location)
    with step.destination.receiving() as path:
        with path.open("wb") as file:
            warnings = _fetch(step, file)
        delivery = step.destination.deliver(path, step.confirm_lease)
    return step.lease.delivered(delivery.output, delivery.stamp, [*warnings, *delivery.warnings])


def _fetch(step: Step, file: BinaryIO) -> Sequence[ErrorShape]:
    try:
        return step.provider.download(str(step.conversion.remote_id), file)
    except TaskGone:
        if copy_earlier(step.conversion.copy, file):
            return ()
        raise
    except Trouble as trouble:
        # The result is paid for, so no refusal ends the job while the service still has it.
        if trouble.scope == "final":
            trouble.scope = "job"
        raise
