"""The ledger's records beside the job's. Times are milliseconds on Redis's clock."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import BeforeValidator

from docferry.model.blockers import Blocker
from docferry.model.job import JobRecord
from docferry.model.problems import StoredError
from docferry.model.store import StoreReport

# A list that may be empty. Lua writes that as `{}`.
type Many[Item] = Annotated[list[Item], BeforeValidator(list)]


@dataclass(frozen=True, slots=True)
class BatchRecord:
    """With the counts that are read beside it."""

    id: str
    seq: int
    account: str
    created: int
    total: int  # How many entries it has: one for each source and output.
    open: int  # How many of its jobs are unfinished.
    missing: int  # How many of its entries were refused, failed or were cancelled.
    refused: int  # How many of its entries were refused, and have no job.
    last_seq: int = 0  # The sequence number of the last job that it recorded.
    tenant_id: str | None = None
    sealed: bool = False  # Its submitter has recorded all of it.
    cancelled: bool = False  # It was cancelled before it was sealed, so each further job is cancelled as it comes.
    paused: bool = False  # It has a blocker that a person has set.
    has_new_jobs: bool = False  # It did more than repeat earlier jobs, so it is kept for the whole retention time.
    request: str | None = None  # A digest of the request that its idempotency key was first used for.
    passed_over: Mapping[str, int] = field(default_factory=dict)  # How many files of each kind it left out.
    ended: int | None = None
    webhook: str | None = None
    trace: Mapping[str, str] | None = None  # The headers of its submitter's trace, if one was active.
    deliveries: Sequence[str] = ()  # The ids of its webhooks in the outbox.
    timeline: Sequence[tuple[int, str]] = ()  # When it was paused and resumed.
    parts: str = ""  # The ids of the parts that hold its entries, joined. A report leaves this out.
    tail: Sequence[str] = ()  # Its last entries, which make no part yet. A report leaves them out.


@dataclass(frozen=True, slots=True)
class RefusedSource:
    source: str
    error: StoredError
    parameters: Mapping[str, Any] = field(default_factory=dict)
    pages: int | None = None


@dataclass(frozen=True, slots=True)
class Worker:
    id: str
    host: str
    pid: int
    owner: str  # The `convert` command whose jobs alone it launches, or ANYONE.
    key: str  # The fingerprint of its API key.
    slots: int
    ends: int  # When it counts as gone, unless it checks in again.
    since: int = 0  # When it first checked in.


@dataclass(frozen=True, slots=True)
class Survey:
    """How far reconciling has read the service's lists."""

    epoch: str
    key: str  # The fingerprint of the API key that reads the lists.
    since: int
    pages: int  # How many pages have been read.
    listed: int  # How many tasks have been read.
    furthest: int  # The most pages that any try has read.
    cursor: str | None = None  # None before the first page and after the last.


@dataclass(frozen=True, slots=True)
class AccountRecord:
    id: str
    name: str
    service: str
    slots: int
    workers: Mapping[str, Worker]
    foreign: Mapping[str, Mapping[str, Any]]  # Other programs' running tasks, each with its `name` and `since` when.
    pace: Mapping[str, float] | None = None  # The `gap` between requests after a rate limit, and the next one's `turn`.
    quiet_since: int | None = None  # Since when something should have moved, and nothing has.
    clocks: Sequence[float] = ()  # The pages that a fair share has had, for each priority; see lua/lib/shares.lua.
    upload_life: int | None = None  # How long the service last said that it keeps an unlaunched task.
    trusted: str | None = None  # The epoch in which it was last reconciled.
    survey: Survey | None = None
    duty: Mapping[str, Any] | None = None  # The watcher's lease: its `worker`, its start `at`, and when it `ends`.
    last_duty: str | None = None  # The kind of the last watch, so that watches and reconciling take turns.
    watched_at: int = 0  # When the running list was last read.
    watch_at: int | None = None  # When the running list is next to be read.
    awaited: bool = False  # A job was waiting for a slot when the next watch was planned.
    replan: bool = False  # A task has begun or ended since the next watch was planned.


@dataclass(frozen=True, slots=True)
class StoreRecord(StoreReport):
    accounts: Many[str] = field(default_factory=list)
    ends: int = 0


@dataclass(frozen=True, slots=True)
class Progress:
    pages_done: int
    pages: int


@dataclass(frozen=True, slots=True)
class Outlook:
    """What the ledger says of an unfinished job beside its record."""

    at: int = 0
    blocker: Blocker | None = None  # What holds it back, unless that is only its turn or its own trouble.
    paused: bool = False  # It or its batch is paused.
    position: int | None = None  # Its place in line for a slot, where 1 is next.
    eta: float | None = None  # The milliseconds until its conversion is expected to end.
    trouble: StoredError | None = None  # The error that one of its parts last met.
    progress: Progress | None = None  # What the service has said of its task, or of its parts that are running.


@dataclass(frozen=True, slots=True)
class JobSince:
    job: JobRecord
    since: int


@dataclass(frozen=True, slots=True)
class DeliverySince:
    id: str
    subject: str
    attempts: int
    since: int
    detail: str = ""  # What its last attempt met.


@dataclass(frozen=True, slots=True)
class Backlog:
    """What an account still owes of one kind: webhooks, callbacks, refunds, deletions or erasures."""

    owed: int = 0
    given_up: int = 0  # How many were given up in the last hour.
    oldest: DeliverySince | None = None
    last_given_up: DeliverySince | None = None


@dataclass(frozen=True, slots=True)
class AccountOverview:
    """A bounded sample of all that the ledger has of an account."""

    now: int
    record: AccountRecord
    epoch: str | None  # The epoch of the ledger, unless it has ended.
    counts: Mapping[str, int]  # How many jobs have each status.
    blockers: Sequence[Blocker]  # Without the pauses of batches, which may be many.
    holders: Sequence[JobSince]  # The jobs that hold a slot.
    unlaunched: Sequence[tuple[JobRecord, Blocker | None]]  # The oldest and the newest of each status.
    stepping: Sequence[JobRecord]  # Some of the jobs that have a step to run.
    troubled: Sequence[JobRecord]  # Some of the jobs that wait to try again.
    troubled_count: int
    incomplete: int  # How many jobs on record have an incomplete result.
    passed: Mapping[str, int]  # For each queue, when its most recently claimed message was sent.
    samples: Sequence[float]  # The milliseconds a page of recent conversions.
    history: Sequence[list[int]]
    backlogs: Mapping[str, Backlog]
