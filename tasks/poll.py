"""Step 4: learn how the task ended. It runs when the watcher has seen the task leave the running list."""

from docferry.conversion import Trouble
from docferry.errors import DocferryError
from docferry.ledger.work import StepResult
from docferry.tasks.step import Step


def poll(step: Step) -> StepResult:
    task = step.read()
    if task.unknown_status:
        message = f"The service gives the task a status that docferry doesn't know: {task.unknown_status}."
        raise Trouble(DocferryError(message, code="unknown_status", retryable=True), "job")
    if task.state == "created":
        message = "The service shows a task that it has launched as still waiting."
        raise Trouble(DocferryError(message, code="unexpected_answer", retryable=True), "job")
    return step.lease.observed(task)
