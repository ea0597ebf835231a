"""Step 3: spend the money. The job comes here with a token from the bucket, or with a launch in doubt."""

from docferry.conversion import TaskGone, Trouble
from docferry.ledger.work import StepResult
from docferry.tasks.step import Step


def launch(step: Step) -> StepResult:
    job, conversion = step.job, step.conversion
    if not conversion.in_doubt:
        if ended := step.look_before_paying():
            return ended
        step.announce_launch()
    elif conversion.remote_id:
        task = step.provider.read(conversion.remote_id)
        if task.state != "created":
            return step.lease.observed(task)

    # The intent is written first, in one script with the last check of pause, cancel and deadline.
    intent = step.lease.intend_launch()
    if isinstance(intent, StepResult):
        # Without a status the lease is lost, and the note may be that of its new holder.
        if intent.status:
            step.withdraw_launch()
        return intent
    try:
        return step.lease.observed(step.provider.launch(job, conversion, intent.seconds_left))
    except (TaskGone, Trouble) as failure:
        if isinstance(failure, TaskGone) or failure.refused:
            step.withdraw_launch()
        raise
