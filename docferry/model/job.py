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

# A PDF with fewer pages is never split.
SHORTEST_BOOK = 45

# The code of the warning on a result that lacks part of its source.
INCOMPLETE = "result_incomplete"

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
class Part:
    """One part of a job that is split."""

    range: str  # Its pages, by their numbers in the source.
    pages: int
    status: Status
    conversion: str
    job: str  # The id of the job that converts it, which no listing shows.
    remote_id: str | None = None
    error: StoredError | None = None
    pays: bool = False  # A launch was billed for it since the job last began.
    reporter: str | None = None  # The command that has reported its charge.


@dataclass(frozen=True, slots=True)
class JobRecord:
    """Times are milliseconds on Redis's clock."""

    # What was asked for.
    id: str
    seq: int  # Its number among all jobs, batches and payments, which rises with time.
    account: str
    status: Status
    created: int
    name: str  # The source's file name, or the name that was given with its bytes.
    source: str  # Where a worker reads the source.
    format: InputFormat | Literal["json"]
    sha256: str  # The hash of the source's content.
    conversion: str  # The id of the conversion that it shares with jobs of the same content and parameters.
    size: int  # The source's size in bytes.
    pages: int
    parameters: Parameters
    out: str  # The output folder.
    target: str  # The result's path inside the output folder.
    marker: str  # The name of the file that the submitter's host has left in the output folder.
    priority: int  # An index into PRIORITIES.
    out_id: str = ""  # A digest of the output folder's real location.
    place: str = ""  # A digest of the result's real location, which the job reserves while it is unfinished.
    device: int | None = None  # The filesystem that the source was on, which tells a deleted file from a lost drive.
    upload: bool = False  # The source came as bytes or from a URL.
    stored: bool = False  # The source is a file in the store, which is deleted when the job no longer needs it.
    task: Mapping[str, str] | None = None  # In place of a document: a task's `path`, and its `input` as JSON text.
    temporary_out: str | None = None  # A folder in the store that holds the result, and goes with its last job.
    temporary_receipt: str | None = None  # The receipt that is deleted with a job whose output folder is temporary.
    zip: bool = False  # A Markdown result stays in its ZIP.
    split: bool = False  # A long PDF is converted in parts.
    whole: str | None = None  # The job that this one converts a part for.
    overwrite: bool = False  # It may move aside what else is at its destination.
    key: str | None = None  # The caller's idempotency key.
    request: str | None = None  # A digest of the request that its idempotency key was first used for.
    submission: str = ""  # A random name for the submit, which tells a script that runs twice from a repeat.
    batch: str | None = None  # The batch that first recorded it.
    tenant: str | None = None
    tenant_id: str | None = None  # A digest of the tenant's name, which is all that keys and other records hold.
    metadata: Mapping[str, str] = field(default_factory=dict)
    later_batches: Sequence[str] = ()  # The last few batches that repeated it.
    parts: Sequence[str] = ()  # The parts of batches that count it as open or missing, or once did.
    erased: bool = False  # It stands in for an erased job, until that one's task has ended.
    owner: str | None = None  # The `convert` command whose worker alone may launch it.
    webhooks: Sequence[str] = ()  # The URLs that hear of its end.
    callbacks: Sequence[str] = ()  # The Celery signatures that are sent at its end, as JSON.
    tasks: Sequence[str] = ()  # The `convert` tasks that await it; see lua/lib/canvas.lua.
    brokers: Sequence[str] = ()  # The brokers whose credentials the ledger keeps for its callbacks.
    trace: Mapping[str, str] | None = None  # The headers of its submitter's trace, if one was active.

    # What it may spend.
    budget: str | None = None
    pay_again: bool = False  # It was told to buy again what can't be had.
    redo: int = 0  # It is to replace its result of this generation with a later one.
    may_pay: bool = False  # It holds its pages in its limits, and has yet to pay.
    price: int | None = None  # The most pages that it may yet be charged, if it is split.
    pays: bool = False  # A launch was billed to it since it last began.
    charged: int = 0  # The pages of all its payments.
    reporter: str | None = None  # The command that has reported its charge, or ANYONE while one is to do so.
    asked: int = 0  # When it was submitted, or last started again.
    start_timeout: int | None = None  # How long it may wait for its launch.
    deadline: int | None = None  # When its start timeout runs out.
    paused: bool | None = None  # True if it was paused by itself, and False if it was resumed in a paused batch.
    cancel: StoredError | None = None  # The error that it ends with, unless it proves to be launched.

    # Its present step.
    joined: bool = False  # It leads or follows its conversion.
    rank: float | None = None  # Its place in the order of launches; see lua/lib/shares.lua.
    lifted: int | None = None  # The best priority among the jobs that follow it.
    step: str | None = None
    fence: int = 0  # A number that only rises. A message or a lease with an older one is void.
    turn: Literal["watched", "in_line", "sent", "leased", "in_parts"] | None = None  # See lua/lib/leases.lua.
    split_parts: Sequence[Part] = ()  # How its parts stand; see lua/lib/splits.lua.
    turn_at: int = 0  # When the step's message was last sent, or its lease was taken.
    queue: str | None = None  # The Celery queue that the step's message went to.
    message_fence: int | None = None  # The fence of the message that took the lease.
    moved: int | None = None  # When the step became due, or last reported progress.
    store: str | None = None  # The only store that still has its result.
    remote_id: str | None = None  # The id of its task at the service.
    trouble: StoredError | None = None  # The error that its step last met. It waits, and tries again.
    tries: int = 0  # How many attempts in a row have met that same kind of error.
    retries: int = 0  # How often its task has failed at no cost, and was launched again.

    # How it ended.
    ended: int | None = None
    output: str | None = None  # Where its result was delivered.
    already_there: bool = False  # An earlier job had delivered the result.
    warnings: Sequence[StoredError] = ()
    error: StoredError | None = None
    failed_earlier: bool = False  # Its error is that of a task that failed before this job began.
    refund: str | None = None  # How far the refund of its failed task has come.
    deliveries: Sequence[str] = ()  # The ids of its webhooks and callbacks in the outbox.
    timeline: Sequence[tuple[int, str]] = ()  # Its latest statuses, troubles and pauses, each with its time.

    @property
    def pages_paid(self) -> int:
        """Since it last began."""
        paid: Sequence[Part | JobRecord] = self.split_parts or [self]
        return sum(each.pages for each in paid if each.pays)

    @property
    def pages_to_pay(self) -> int:
        """At most."""
        return self.pages if self.price is None else self.price

    @property
    def is_folder(self) -> bool:
        """Whether the result is unpacked into a folder."""
        return self.parameters.to == "markdown" and not self.zip
