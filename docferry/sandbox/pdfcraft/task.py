"""A task, and the record that the API shows of it."""

import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any
from uuid import uuid4


@dataclass
class Task:
    user: str
    input_format: str
    input_filename: str | None = None
    uuid: str = field(default_factory=lambda: str(uuid4()))
    status: str = "waiting_for_upload"
    shown_status: str | None = None
    parameters: dict[str, str] | None = None
    notification: dict[str, str | None] = field(default_factory=dict)
    error: dict[str, str] | None = None
    refund_status: str | None = None
    sha256: str | None = None
    pages: int = 0
    stranger: bool = False
    created_at: float = field(default_factory=time.time)
    launched_at: float | None = None
    due_at: float = 0
    finished_at: float | None = None
    expires_at: float | None = None

    @property
    def uploaded(self) -> bool:
        return self.sha256 is not None

    @property
    def expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= time.time()

    @property
    def listing(self) -> str:
        """The list that shows this task."""
        return {"waiting_for_upload": "waiting", "running": "running"}.get(self.status, "finished")

    def record(self) -> dict[str, Any]:
        fields = {
            "uuid": self.uuid,
            "status": self.shown_status or self.status,
            "input_format": self.input_format,
            "input_filename": self.input_filename,
            "parameters": self.parameters,
            "expires_at": None if self.expires_at is None else _rfc3339(self.expires_at),
            "error": self.error,
            "refund_status": self.refund_status,
        }
        return {name: value for name, value in fields.items() if value is not None}


def _rfc3339(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
