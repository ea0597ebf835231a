"""The rules of a task's life. No method awaits, so each is atomic."""

import time
from pathlib import Path
from typing import Any

from docferry.sandbox.pdfcraft.runner import Runner, duration
from docferry.sandbox.pdfcraft.store import Store
from docferry.sandbox.pdfcraft.task import Task
from docferry.sandbox.server.reply import RequestError
from docferry.sandbox.server.state import State


class Service:
    def __init__(self, state: State) -> None:
        self.state = state
        self.store = Store(state)
        self.runner = Runner(state, self.store)
        state.on_configure.append(self._grant_credit)
        # A restart with the same option must not refill the account.
        if state.options.credit != state.counters["credit_granted"]:
            self._grant_credit({"credit": state.options.credit})

    def get(self, uuid: str, user: str | None = None) -> Task:
        task = self.store.find(uuid)
        if task is None or task.expired or user not in (None, task.user):
            raise RequestError(404, "SANDBOX_NOT_FOUND", "There is no such task.")
        return task

    def create(self, user: str, input_format: str, input_filename: str | None) -> Task:
        task = Task(user, input_format, input_filename, expires_at=time.time() + self.state.options.upload_deadline)
        self.store.save(task)
        return task

    def awaiting_file(self, uuid: str) -> Task:
        task = self.get(uuid)
        if task.uploaded:
            raise RequestError(412, "SANDBOX_ALREADY_UPLOADED", "An uploaded file can't be replaced.")
        if task.finished_at:
            raise RequestError(403, "SANDBOX_TASK_ENDED", "The task has ended.")
        return task

    def attach(self, uuid: str, file: Path, sha256: str, pages: int) -> None:
        task = self.awaiting_file(uuid)
        file.replace(self.store.path(uuid, "source"))
        task.sha256, task.pages = sha256, pages
        self.store.save(task)

    def launch(self, task: Task, parameters: dict[str, str]) -> None:
        options, counters = self.state.options, self.state.counters
        if task.parameters == parameters:
            return
        if task.parameters is not None:
            raise self._conflict("TRANSFORM_ALREADY_LAUNCHED", "The task was launched with other parameters.")
        if task.finished_at:
            raise RequestError(409, "SANDBOX_TASK_ENDED", "The task ended before its launch.")
        if not task.uploaded:
            raise RequestError(400, "SANDBOX_NOT_UPLOADED", "Upload the file before launching.")
        running = self.store.count_running(task.user)
        if running >= options.slots:
            raise self._conflict("TRANSFORM_CONCURRENCY_LIMIT", f"At most {options.slots} tasks can run at once.")
        if options.credit is not None and counters["credit_spent"] >= options.credit:
            raise RequestError(402, "OOMOL_INSUFFICIENT_CREDIT", "The account has no credit left.")
        self._start(task, parameters)
        counters["credit_spent"] += 1
        counters["max_running"] = max(counters["max_running"], running + 1)

    def occupy(self, user: str) -> Task:
        task = Task(user, "pdf", "another-program.pdf", stranger=True, pages=1)
        self._start(task, {"output_format": "markdown", "rendering_mode": "source", "refinement": "disabled"})
        return task

    def refund(self, task: Task) -> None:
        if task.refund_status not in ("available", "submitted"):
            raise RequestError(400, "SANDBOX_NOT_REFUNDABLE", "The task isn't eligible for a refund.")
        task.refund_status = "submitted"
        self.store.save(task)

    def _start(self, task: Task, parameters: dict[str, str]) -> None:
        task.status, task.parameters, task.expires_at = "running", parameters, None
        task.launched_at = time.time()
        task.due_at = task.launched_at + duration(task, self.state.options)
        self.store.save(task)
        self.runner.start(task)

    def _conflict(self, code: str, message: str) -> RequestError:
        self.state.counters["conflicts_409"] += 1
        return RequestError(409, code, message)

    def _grant_credit(self, changes: dict[str, Any]) -> None:
        if "credit" in changes:
            self.state.counters["credit_granted"] = self.state.options.credit or 0
            self.state.counters["credit_spent"] = 0
