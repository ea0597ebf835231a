"""A job as the ledger holds it: what a caller asked for, and how far it has come."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, Literal, Self

from docferry.model.parameters import InputFormat, Parameters
from docferry.model.text import counted

Priority = Literal["high", "normal", "low"]
PRIORITIES: tuple[Priority, ...] = ("high", "normal", "low")
STEPS = ("create", "upload", "launch", "poll", "download")
# What a Markdown result is read from. Its assets lie beside it.
MAIN_FILE = "document.md"

ErrorShape = Mapping[str, Any]


def known_fields(kind: Any, stored: Mapping[str, Any]) -> dict[str, Any]:
    """The part of a stored record that a dataclass has fields for. The rest is the scripts' own business."""
    return {name: value for name, value in stored.items() if name in kind.__dataclass_fields__}


class Status(StrEnum):
    QUEUED = "queued"
    STAGING = "staging"
    READY = "ready"
    RUNNING = "running"
    DOWNLOADING = "downloading"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def finished(self) -> bool:
        return self in FINISHED


FINISHED = (Status.SUCCEEDED, Status.FAILED, Status.CANCELLED)
UNFINISHED = tuple(status for status in Status if status not in FINISHED)


def _expired(job: Mapping[str, Any], paid_at: int = 0, output: str | None = None) -> ErrorShape:
    when = f" on {datetime.fromtimestamp(paid_at / 1000, UTC):%Y-%m-%d at %H:%M} UTC" if paid_at else ""
    where = f" It last lay at {output}." if output else ""
    message = (
        f"This was paid for{when}, but neither the service nor the store has the result any more.{where} "
        f"To pay for {counted(job['pages'], 'page')} again: docferry retry {job['id']} --pay"
    )
    return {"code": "result_expired", "message": message, "retryable": False}


@dataclass(frozen=True, slots=True)
class JobRecord:
    """Times are milliseconds on Redis's clock."""

    id: str
    seq: int
    account: str
    status: Status
    created: int
    name: str
    source: str
    format: InputFormat | Literal["json"]
    sha256: str
    conversion: str
    size: int
    pages: int
    parameters: Parameters
    # The result goes to out/target.
    out: str
    target: str
    # Stands for the submitter's host, which leaves a file of this name in the output folder.
    marker: str
    priority: int
    # The source's filesystem. Absent when the submitter put the source in the store.
    device: int | None = None
    # In place of a document: the `path` of a task on a job API, and its `input` as JSON text.
    task: Mapping[str, str] | None = None
    # The folder that goes when the records of its jobs do.
    temporary_out: str | None = None
    zip: bool = False
    overwrite: bool = False
    key: str | None = None
    batch: str | None = None
    budget: str | None = None
    owner: str | None = None
    # When it last began.
    asked: int = 0
    deadline: int | None = None
    paused: bool = False
    cancel: ErrorShape | None = None
    step: str | None = None
    fence: int = 0
    remote_id: str | None = None
    trouble: ErrorShape | None = None
    troubles_alike: int = 0
    ended: int | None = None
    output: str | None = None
    already_there: bool = False
    warnings: Sequence[ErrorShape] = ()
    error: ErrorShape | None = None
    refund: str | None = None
    deliveries: Sequence[str] = ()
    timeline: Sequence[tuple[int, str]] = ()

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        typed: dict[str, Any] = {
            "status": Status(stored["status"]),
            "parameters": Parameters.from_dict(stored["parameters"]),
        }
        if "facts" in stored.get("error", ()):
            typed["error"] = _expired(stored, **stored["error"]["facts"])
        return cls(**known_fields(cls, stored) | typed)

    @property
    def is_folder(self) -> bool:
        """Whether the result is unpacked into a folder."""
        return self.parameters.to == "markdown" and not self.zip
