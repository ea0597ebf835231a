"""A job as the ledger holds it: what a caller asked for, and how far it has come."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal

from docferry.model.parameters import InputFormat, Parameters
from docferry.model.problems import StoredError

Priority = Literal["high", "normal", "low"]
PRIORITIES: tuple[Priority, ...] = ("high", "normal", "low")
# The owner of a job that any worker may launch, and the reporter of a charge that any command may report.
ANYONE = "*"
# What a Markdown result is read from. Its assets lie beside it.
MAIN_FILE = "document.md"

# What `DocferryError.to_stored` and `to_dict` return.
ErrorShape = Mapping[str, Any]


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


@dataclass(frozen=True, slots=True)
class JobRecord:
    """Times are milliseconds on Redis's clock."""

    # What was asked for.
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
    out: str
    target: str  # The result goes to out/target.
    marker: str  # Stands for the submitter's host, which leaves a file of this name in the output folder.
    priority: int
    out_id: str = ""  # A digest of the output folder's real location, and
    place: str = ""  # one of the destination's, which the job reserves.
    device: int | None = None  # The source's filesystem.
    upload: bool = False  # The source came as bytes, and
    stored: bool = False  # is still in the store.
    task: Mapping[str, str] | None = None  # In place of a document: a task's `path`, and its `input` as JSON text.
    temporary_out: str | None = None  # The folder that goes when the records of its jobs do, and
    temporary_receipt: str | None = None  # this job's receipt beside it.
    zip: bool = False
    overwrite: bool = False
    key: str | None = None  # The idempotency key, and
    request: str | None = None  # a digest of what it was first used for.
    submission: str = ""  # Tells a script that runs twice from a caller who submits twice.
    batch: str | None = None
    tenant: str | None = None
    tenant_id: str | None = None  # Keys and other records hold only this digest of the name.
    metadata: Mapping[str, str] = field(default_factory=dict)
    later_batches: Sequence[str] = ()  # The last few that repeated it.
    parts: Sequence[str] = ()  # The parts of batches that count it as open or missing, or did.
    erased: bool = False  # It stands in for an erased job, until that one's task has ended.
    owner: str | None = None  # The `convert` command whose worker alone may launch it.
    webhooks: Sequence[str] = ()
    callbacks: Sequence[str] = ()
    brokers: Sequence[str] = ()  # Those of its callbacks, whose credentials it keeps in the ledger.
    trace: Mapping[str, str] | None = None  # The headers of its submitter's trace, if one was active.

    # What it may spend.
    budget: str | None = None
    pay_again: bool = False  # It was told to buy again what can't be had.
    may_pay: bool = False  # It holds its pages in its limits, and has yet to pay.
    pays: bool = False  # A launch was billed to it since it last began.
    charged: int = 0  # The pages of all its payments.
    reporter: str | None = None  # The command that has reported its charge, or ANYONE while one is to do so.
    asked: int = 0  # When it last began.
    start_timeout: int | None = None
    deadline: int | None = None
    paused: bool = False
    cancel: StoredError | None = None  # What it ends with, unless it proves to be launched.

    # Its present step.
    joined: bool = False  # It leads or follows its conversion.
    rank: float | None = None  # Its place in the order of launches; see lua/lib/shares.lua.
    share: str | None = None  # The share that lists it as staged.
    lifted: int | None = None  # The best priority among its followers.
    step: str | None = None
    fence: int = 0
    turn: Literal["sent", "leased"] | None = None  # How far the step's message has come.
    queue: str | None = None
    sent: int | None = None
    moved: int | None = None  # When the step became due, or last got further.
    claimed: int | None = None
    claimed_with: int | None = None  # The fence of the message that took the lease, and
    crashed_with: int | None = None  # of the last one whose crash was counted.
    watched: bool = False  # The watcher may bring its poll forward.
    store: str | None = None  # The only store that still has its result.
    remote_id: str | None = None

    # Why it waits, and how often in a row each thing has gone wrong.
    trouble: StoredError | None = None
    troubles: int = 0
    troubles_alike: int = 0
    crashes: int = 0
    stalls: int = 0  # Its step was given up for want of progress.
    lapses: int = 0  # Its lease expired.
    expiries: int = 0  # Its task expired before the launch.
    early_polls: int = 0
    retries: int = 0  # Its task failed at no cost.

    # How it ended.
    ended: int | None = None
    output: str | None = None
    already_there: bool = False
    warnings: Sequence[StoredError] = ()
    error: StoredError | None = None
    failed_earlier: bool = False  # The error is that of a task from before this job.
    refund: str | None = None
    deliveries: Sequence[str] = ()
    timeline: Sequence[tuple[int, str]] = ()

    @property
    def is_folder(self) -> bool:
        """Whether the result is unpacked into a folder."""
        return self.parameters.to == "markdown" and not self.zip
