"""Step 2: give the service the file. This takes no slot, so it happens while the job waits for one."""

from docferry.ledger.work import StepResult
from docferry.tasks.step import Step


def upload(step: Step) -> StepResult:
    with step.document() as (job, source):
        step.provider.upload(job, step.conversion, source)
    return step.lease.uploaded()
