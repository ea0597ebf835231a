"""What the sandbox tells about itself. Times are Unix times."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Stats:
    """The score since the data folder was made."""

    charges: int  # The tasks that were started.
    pages_charged: int  # An EPUB's chapters count as pages.
    charges_by_sha256: dict[str, int]
    charged_twice: int  # Those that repeat another task's user, bytes and parameters, ignoring notifications.
    refunds: int
    max_running: int  # The most tasks that a user had running just after starting one, another program's included.
    conflicts_409: int  # Starts that were refused for full slots or changed parameters, but not injected faults.
    idle_slot_seconds: float  # Unused slot time between each user's first and last start.
    requests: dict[str, int]  # By operation.
    api_requests: int
    key_leaks: int  # Requests to the storage that carried an Authorization header.


@dataclass
class LoggedRequest:
    """`status` and `answered_at` are None while there is no answer, and for ever if none was sent."""

    operation: str
    received_at: float
    uuid: str | None = None
    input_filename: str | None = None
    fault: str | None = None
    status: int | None = None
    answered_at: float | None = None
    task_status: str | None = None
    listed: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class TaskReport:
    """A task's record, with what the API doesn't show."""

    uuid: str
    user: str
    status: str
    input_format: str
    input_filename: str | None
    parameters: dict[str, Any] | None
    error: dict[str, str] | None
    refund_status: str | None
    uploaded: bool
    sha256: str | None
    pages: int
    stranger: bool
    expired: bool
    created_at: float
    launched_at: float | None
    finished_at: float | None
    expires_at: float | None


@dataclass(frozen=True)
class RefabricJob:
    """A job of the Refabric stand-in. It holds its estimate until it ends, and is charged for what it delivered."""

    job_id: str
    user: str
    path: str
    input: Any
    idempotency_key: str | None
    start_timeout: float | None
    submitted_at: float
    lifecycle: str = "queued"
    error: dict[str, Any] | None = None
    held: int = 0
    charged: int = 0
