"""How far each of an application's `convert` tasks has come, so that a message that comes twice does nothing twice."""

import os
from typing import Any, Literal

from docferry.ledger.connection import Connection
from docferry.model.text import digest


class Canvas:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def has_begun(self, task_id: str) -> bool:
        return bool(self._run("look", task_id))

    def note_submit(self, task_id: str) -> None:
        self._run("submitted", task_id)

    def claim_end(self, task_id: str) -> Literal["claimed", "taken", "ended"]:
        """A claim that isn't followed by `note_end` expires."""
        return self._run("claim", task_id, claimant=os.urandom(8).hex())  # type: ignore[no-any-return]

    def note_end(self, task_id: str) -> None:
        self._run("ended", task_id)

    def _run(self, action: str, task_id: str, **details: str) -> Any:
        # An application may put anything into a task's id.
        return self._connection.run("client/canvas_task", action=action, id=digest(task_id, length=32), **details)
