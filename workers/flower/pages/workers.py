"""The pages that show Celery's side: workers, their queues, and a step."""

import asyncio
from contextlib import suppress
from typing import Any

from docferry.client.client import Client
from docferry.client.job import Job
from docferry.errors import DocferryError
from docferry.workers.flower import fleet, steps
from docferry.workers.flower.adapter import StepHandler
from docferry.workers.flower.pages.base import Page


class Workers(Page):
    def get(self) -> None:
        self.render("fleet.html", workers=fleet.workers(self.application.pools()))


class Queues(Page):
    async def get(self) -> None:
        queues = await asyncio.to_thread(fleet.queues_in_use, self.capp, list(self.application.pools()))
        self.render("queues.html", queues=queues)


class StepPage(Page, StepHandler):
    """Flower's own, with links to the step's job and batch for as long as the ledger has them."""

    _job: Job | None = None

    async def prepare(self) -> None:
        task = self.application.events.state.tasks.get(self.path_args[0])
        with suppress(DocferryError):
            self._job = task and await self.ask(Client.get, steps.job_of(task.args))

    def get_template_namespace(self) -> dict[str, Any]:
        return super().get_template_namespace() | {"job": self._job}
