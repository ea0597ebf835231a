"""The control commands that concern PDF Craft's tasks. `Remote` describes each."""

import base64
import time
from dataclasses import dataclass, fields
from typing import Any

from docferry.sandbox.pdfcraft.links import Links
from docferry.sandbox.pdfcraft.score import score
from docferry.sandbox.pdfcraft.service import Service
from docferry.sandbox.pdfcraft.task import Task
from docferry.sandbox.reports import TaskReport
from docferry.sandbox.server.control import Control
from docferry.sandbox.server.gateway import Gateway


@dataclass
class Commands:
    gateway: Gateway
    service: Service
    links: Links

    def mount(self, control: Control) -> None:
        control.add(self.stats, self.tasks, self.finish, self.fail, self.cancel, self.expire)
        control.add(self.occupy, self.add_finished, self.set_status, self.set_result, self.links.expire_links)

    def stats(self) -> dict[str, Any]:
        return vars(score(self.service.store.everything(), self.gateway))

    def tasks(self) -> list[dict[str, Any]]:
        names = [field.name for field in fields(TaskReport)]
        return [{name: getattr(task, name) for name in names} for task in self.service.store.everything()]

    async def finish(self, uuid: str | None = None) -> None:
        tasks = self.service.store.running() if uuid is None else [self.service.get(uuid)]
        if any(task.launched_at is None for task in tasks):
            raise ValueError("The task hasn't been launched.")
        await self.service.runner.finish([task.uuid for task in tasks])

    def fail(self, uuid: str, code: str, message: str, refund: str | None = "available") -> None:
        self.service.runner.end(self._unfinished(uuid), "failed", {"code": code, "message": message}, refund)

    def cancel(self, uuid: str) -> None:
        self.service.runner.end(self._unfinished(uuid), "cancelled")

    async def expire(self, uuid: str) -> None:
        await self.service.runner.finish([uuid])
        self.service.store.expire(self.service.get(uuid).uuid)

    def occupy(self, count: int) -> list[str]:
        return [self.service.occupy(self._first_user()).uuid for _ in range(count)]

    def add_finished(self, count: int) -> None:
        owner, now = self._first_user(), time.time()
        self.service.store.save_all(
            Task(owner, "pdf", "old.pdf", status="succeeded", stranger=True, finished_at=now) for _ in range(count)
        )

    def set_status(self, uuid: str, status: str | None) -> None:
        task = self.service.get(uuid)
        task.shown_status = status
        self.service.store.save(task)

    def set_result(self, content: str, match: str | None = None) -> None:
        path = self.service.store.scratch_path()
        path.write_bytes(base64.b64decode(content))
        self.gateway.fault_injector.chosen_results.append((match or "", path))

    def _first_user(self) -> str:
        return next(iter(self.service.state.options.keys.values()), "sandbox")

    def _unfinished(self, uuid: str) -> str:
        task = self.service.get(uuid)
        if task.finished_at:
            raise ValueError(f"The task has already ended as {task.status}. The option hold keeps tasks running.")
        return uuid
