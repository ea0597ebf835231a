"""The steps as Celery tasks, and the chain that joins them.

A message carries a job's id and fence, which with the task's name are its idempotency key. Each step returns the next
one's message. A step that must wait ends the chain; the dispatcher sends a new one when the job is due again.
"""

from typing import Any

from celery import Celery, Task, chain

from docferry.ledger.work import StepMessage
from docferry.model.account import Account
from docferry.model.steps import QUEUE_OF, STEPS
from docferry.model.text import printable
from docferry.tasks.create import create
from docferry.tasks.download import download
from docferry.tasks.launch import launch
from docferry.tasks.poll import poll
from docferry.tasks.runner import Runner, StepFunction
from docferry.tasks.upload import upload

STEP_FUNCTIONS: tuple[StepFunction, ...] = (create, upload, launch, poll, download)

Message = dict[str, Any]


def queue_name(account: Account, kind: str) -> str:
    """A worker hears only of the accounts and keys that it has."""
    return f"{account.id}.{account.key_fingerprint}.{kind}"


def register(app: Celery, runner: Runner) -> None:
    for function in STEP_FUNCTIONS:
        _register(app, runner, function)


def _register(app: Celery, runner: Runner, function: StepFunction) -> None:
    @app.task(name=f"docferry.{function.__name__}", bind=True, shared=False)
    def task(self: Task, message: Message) -> Message | str:  # type: ignore[type-arg]
        result = runner.run(function, message["account"], message["job"], message["fence"])
        if result.fence is not None:
            return message | {"fence": result.fence}
        # A normal return, since Ignore would leave the task STARTED in Flower for ever.
        self.request.chain = None
        if result.status is None:
            return "stale message"
        return f"{result.status}: {result.trouble}" if result.trouble else result.status


def send(app: Celery, account: Account, message: StepMessage) -> None:
    label = f"{message.job} {printable(message.name)}"
    links = [
        app.signature(f"docferry.{step}", queue=f"{message.route}.{QUEUE_OF[step]}", argsrepr=label)
        for step in STEPS[STEPS.index(message.step) :]
    ]
    chain(*links, app=app).apply_async(({"account": account.id, "job": message.job, "fence": message.fence},))
