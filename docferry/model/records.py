"""The ledger's records beside the job's. Times are milliseconds on Redis's clock."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import BeforeValidator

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
    total: int
    open: int
    missing: int
    refused: int
    last_seq: int = 0  # Of the last job that it recorded.
    tenant_id: str | None = None
    sealed: bool = False  # Its submitter has recorded all of it.
    paused: bool = False  # Its unfinished jobs are.
    has_new_jobs: bool = False
    request: str | None = None  # A digest of what its idempotency key was first used for.
    passed_over: Mapping[str, int] = field(default_factory=dict)
    ended: int | None = None
    webhook: str | None = None
    trace: Mapping[str, str] | None = None
    deliveries: Sequence[str] = ()
    # Its entries, which reports leave out: the ids of its parts, and those that make no part yet.
    parts: str = ""
    tail: Sequence[str] = ()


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
    owner: str
    key: str  # The fingerprint of its API key.
    slots: int
    ends: int  # When it counts as gone.


@dataclass(frozen=True, slots=True)
class Restriction:
    """What went wrong, and until when docferry heeds that."""

    error: StoredError
    ends: int


@dataclass(frozen=True, slots=True)
class FailingTasks:
    """The tasks that have failed since one succeeded."""

    error: StoredError
    count: int
    documents: Sequence[str]
    probes: int = 0
    ends: int | None = None  # When the next probe may be launched. Until there is one, launches go on as usual.


@dataclass(frozen=True, slots=True)
class Survey:
    """How far reconciling has read the service's lists."""

    epoch: str
    key: str  # The fingerprint of the API key that reads them.
    since: int
    pages: int
    listed: int  # The tasks on those pages.
    furthest: int  # The most pages that any try has read.
    cursor: str | None = None  # None before the first page and after the last.


@dataclass(frozen=True, slots=True)
class AccountRecord:
    id: str
    name: str
    service: str
    slots: int
    workers: Mapping[str, Worker]
    refused: Mapping[str, Restriction]  # By the fingerprint of the API key.
    foreign: Mapping[str, Mapping[str, Any]]  # Other programs' tasks, each with its `name` and `since` when.
    paused: int | None = None
    no_credit: Restriction | None = None
    held: Restriction | None = None  # A rate limit.
    pace: Mapping[str, float] | None = None  # See lua/lib/pace.lua.
    full: Mapping[str, int] | None = None  # A launch was refused for want of a slot.
    redis_full: Mapping[str, int] | None = None  # Nothing is launched until it `ends`.
    setbacks: int = 0  # Jobs that the service has failed in a row, and
    stage_after: int | None = None  # when the next may join them.
    failing: FailingTasks | None = None
    hangs: Mapping[str, Restriction] | None = None  # By what doesn't answer.
    quiet_since: int | None = None  # See lua/lib/progress.lua.
    served: Mapping[str, int] | None = None  # When each pool of processes was last at work.
    clocks: Sequence[float] = ()  # For each priority; see lua/lib/shares.lua.
    upload_life: int | None = None  # How long the service last said that it keeps an unlaunched task.
    trusted: str | None = None  # The epoch in which it was last reconciled.
    survey: Survey | None = None
    sampled: int | None = None

    # The watcher's lease and failures, and its plan.
    duty: Mapping[str, Any] | None = None
    last_duty: str | None = None
    duty_trouble: StoredError | None = None
    duty_failures: int = 0
    duty_after: int | None = None
    watched_at: int = 0
    watch_at: int | None = None
    awaited: bool = False
    replan: bool = False


@dataclass(frozen=True, slots=True)
class StoreRecord(StoreReport):
    accounts: Many[str] = field(default_factory=list)
    ends: int = 0


@dataclass(frozen=True, slots=True)
class Forecast:
    """See lua/lib/forecast.lua."""

    position: int | None = None
    eta: float | None = None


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
    detail: str = ""  # Of its last attempt.


@dataclass(frozen=True, slots=True)
class Backlog:
    """What an account still owes of one kind: webhooks, callbacks, refunds, deletions or erasures."""

    owed: int
    given_up: int  # In the last hour.
    oldest: DeliverySince | None = None
    last_given_up: DeliverySince | None = None


@dataclass(frozen=True, slots=True)
class AccountOverview:
    record: AccountRecord
    reconciled: bool
    counts: Mapping[str, int]
    holders: Many[JobSince]
    troubled: Many[JobRecord]
    troubled_count: int
    unsaved: int
    waiting_since: int
    samples: Many[float]
    history: Many[list[int]]
    backlogs: Mapping[str, Backlog]
    oldest_queued: JobRecord | None = None
    slowest: JobSince | None = None
    survey: Survey | None = None  # While reconciling is under way.


@dataclass(frozen=True, slots=True)
class Overview:
    now: int
    accounts: Many[AccountOverview]
    stores: Many[StoreRecord]  # Those of live workers.
