"""Step 1: get an unlaunched task from the service. This is free."""

from docferry.conversion import RemoteTask
from docferry.files.parts.cuts import Split
from docferry.ledger.work import StepResult
from docferry.model.job import SHORTEST_BOOK
from docferry.model.page_ranges import numbers_in
from docferry.tasks.step import Step


def create(step: Step) -> StepResult:
    if ended := step.look_before_paying(in_store=True) or _split(step):
        return ended
    # Create has no idempotency key, so after a lost answer the task is looked for by its tag.
    earlier = step.provider.find(step.conversion) if step.conversion.creating else None
    task = earlier or step.provider.create(step.job, step.conversion)
    if isinstance(task, RemoteTask):
        return step.lease.created(task.remote_id, task.expires)
    return step.lease.created(task)


def _split(step: Step) -> StepResult | None:
    """Every long PDF is looked at, since Redis may have lost the split that its paid parts came from."""
    job = step.job
    if job.whole or job.format != "pdf" or job.pages < SHORTEST_BOOK:
        return None
    plan = Split.plan(step.conversion.generation, numbers_in(job.parameters.pages, job.pages), step.outline())
    if job.split:
        step.announce(plan.remote_id)
    return step.split(plan, asked=job.split)
