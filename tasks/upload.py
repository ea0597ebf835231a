"""Step 2: give the service the file. This takes no slot, so it happens while the job waits for one."""

from docferry.ledger.work import StepResult
from docferry.tasks.step import Step


def upload(step: Step) -> StepResult:
    step.provider.upload(step.job, step.conversion, step.source)
    return step.lease.uploaded()
