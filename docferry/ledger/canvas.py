"""How far each of an application's `convert` tasks has come, so that a message that comes twice does nothing twice."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import batched
from typing import Any, Literal

from docferry.ledger.connection import Connection
from docferry.model.job import JobRecord
from docferry.model.text import digest

_PER_SCRIPT = 50


@dataclass(frozen=True, slots=True)
class TaskRecord:
    job: str | None = None
    revoked: bool = False
    ended: int | None = None
    callback: str | None = None  # The signature that ends it, as JSON, for as long as that may be sent.


def task_key(task_id: str) -> str:
    # An application may put anything into a task's id.
    return digest(task_id, length=32)


class Canvas:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def get(self, task_id: str) -> TaskRecord:
        return self._connection.records(TaskRecord, "canvas", [task_key(task_id)])[0] or TaskRecord()

    def callbacks(self, job: JobRecord) -> list[str]:
        tasks = self._connection.records(TaskRecord, "canvas", job.tasks)
        return [task.callback for task in tasks if task and task.callback]

    def claim_end(self, task_id: str, succeeded: bool) -> Literal["claimed", "revoked", "taken", "ended"]:
        """A claim that isn't followed by `note_end` expires. A task that failed may be claimed again for a success."""
        claimant = os.urandom(8).hex()
        return self._run("claim", [task_id], claimant=claimant, succeeded=succeeded)[0]  # type: ignore[no-any-return]

    def note_end(self, task_id: str, job_id: str | None = None, resumes: bool = False) -> None:
        self._run("ended", [task_id], job=job_id, resumes=resumes)

    def revoke(self, task_ids: Iterable[str]) -> None:
        """Cancels each task's job, unless another caller awaits it."""
        for chunk in batched(task_ids, _PER_SCRIPT, strict=False):
            self._run("revoke", chunk)

    def _run(self, action: str, task_ids: Iterable[str], **details: Any) -> Any:
        return self._connection.run("client/canvas_task", action=action, ids=list(map(task_key, task_ids)), **details)
