"""Step 3: spend the money. The job comes here with a token from the bucket, or with a launch in doubt."""

from docferry.ledger.work import Handover
from docferry.tasks.step import Step


def launch(step: Step) -> Handover:
    job, conversion = step.job, step.conversion
    if not conversion.in_doubt:
        if not step.destination.needs_result():
            return step.lease.already_there(step.destination.location)
    elif conversion.remote_id:
        task = step.provider.read(conversion.remote_id)
        if task.state != "created":
            return step.lease.observed(task)

    # The intent is written first, in one script with the last check of pause, cancel and deadline.
    if denied := step.lease.intend_launch():
        return denied
    seconds_left = (job.deadline - step.lease.claimed_at) / 1000 if job.deadline else None
    return step.lease.observed(step.provider.launch(job, conversion, seconds_left))
