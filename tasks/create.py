"""Step 1: get an unlaunched task from the service. This is free."""

from docferry.conversion import RemoteTask
from docferry.ledger.work import StepResult
from docferry.tasks.step import Step


def create(step: Step) -> StepResult:
    if ended := step.look_before_paying(in_store=True):
        return ended
    # Create has no idempotency key, so after a lost answer the task is looked for by its tag.
    earlier = step.provider.find(step.conversion) if step.conversion.creating else None
    task = earlier or step.provider.create(step.job, step.conversion)
    if isinstance(task, RemoteTask):
        return step.lease.created(task.remote_id, task.expires)
    return step.lease.created(task)
