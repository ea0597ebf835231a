"""Step 3: spend the money. The job comes here with a token from the bucket, or with a launch in doubt."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from docferry.conversion import RemoteTask, TaskGone, Trouble
from docferry.errors import DocferryError
from docferry.ledger.work import StepResult
from docferry.tasks.step import Step


def launch(step: Step) -> StepResult:
    conversion = step.conversion
    if not conversion.in_doubt:
        if ended := step.look_before_paying():
            return ended
    elif conversion.remote_id and (task := step.read()).state != "created":
        return step.lease.observed(task)
    # The output folder remembers a launch that Redis has lost.
    if not step.may_resend and (conversion.in_doubt or step.is_announced()):
        return step.lease.observed(_given_up(step))
    if not conversion.in_doubt:
        step.announce_launch()

    # The intent is written first, in one script with the last check of pause, cancel and deadline.
    intent = step.lease.intend_launch()
    if isinstance(intent, StepResult):
        # Without a status the lease is lost, and the note may be that of its new holder.
        if intent.status:
            step.withdraw_launch()
        return intent
    try:
        with_source = replace(conversion, source=partial(_source, step))
        return step.lease.observed(step.provider.launch(step.job, with_source, intent.seconds_left))
    except (TaskGone, Trouble) as failure:
        if isinstance(failure, TaskGone) or failure.refused:
            step.withdraw_launch()
        elif step.lease.free and not conversion.remote_id:
            # Whether free work has begun is not worth finding out.
            raise replace(failure, refused=True) from None
        raise


def _source(step: Step) -> Iterator[bytes]:
    try:
        with step.document() as (_, source):
            yield from source()
    except DocferryError as error:
        # No service acts on part of a request. An earlier launch may still be running, though.
        raise replace(Trouble.of(error), refused=not step.conversion.in_doubt) from None


def _given_up(step: Step) -> RemoteTask:
    message = (
        "This was sent to the service, which may have charged for it, but its answer is lost. "
        "The service can't tell a repeat from a new order, so look there first. To pay for it again: $remedy"
    )
    error = DocferryError(message, code="launch_in_doubt", facts={"job": step.job.id}, remedy="retry_paying")
    return RemoteTask(step.conversion.remote_id or "", "failed", error.to_stored())
