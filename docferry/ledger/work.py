"""What workers do to the ledger: take due work, hold a lease for a step, and record how the step went."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from itertools import islice
from threading import Event
from typing import Any, Literal

from docferry.conversion import Conversion, FoundTask, Proof, RemoteTask, SurveyPage, Trouble
from docferry.ledger.connection import Connection, decode, prepare
from docferry.ledger.jobs import CHUNK
from docferry.ledger.stores import STORE_ID_LENGTH, fresh_id
from docferry.model.account import Account
from docferry.model.job import ErrorShape, JobRecord
from docferry.model.records import Many, Progress, Survey


@dataclass(frozen=True, slots=True)
class ConversionRecord(Conversion):
    """With the fields that only the ledger's scripts use. lua/lib/conversions.lua has the states."""

    account: str = ""
    state: Literal["new", "created", "uploaded", "running", "succeeded", "failed", "gone"] = "new"
    tenant_id: str | None = None
    jobs: int = 0  # How many jobs have joined it.
    leader: str | None = None  # The job that runs its steps.
    uploads_only: bool = False  # No file has asked for it, so it is forgotten with its jobs.
    key: str | None = None  # The fingerprint of the API key that can see its task.
    expires: int | None = None  # When the service drops its task, if that is still unlaunched.
    start_timeout: int | Literal[False] | None = None  # What every launch of this generation is sent with.
    unanswered: Mapping[str, bool] | None = None  # The fences of the launches whose senders have not reported back.
    doubt_ends: int | None = None  # Until when a launch that got no answer may still arrive.
    seen_waiting: int | None = None  # When its task was last read and found unlaunched, while a launch was in doubt.
    launched: int | None = None
    parts: Sequence[Mapping[str, Any]] = ()  # If it is split, each part's conversion, range, pages and name.
    whole: str | None = None  # The conversion that it is a part of.
    progress: Progress | None = None  # What the service last said of its running task.
    observed: int | None = None  # When the service was last asked for that.
    early_polls: int = 0  # How often its poll was brought forward, which slows the next.
    ended: int | None = None
    missing: Mapping[str, int] | None = None  # `since` when the service has answered 404, and the `last` time.
    error: ErrorShape | None = None
    inconclusive: bool = False  # It counts as failed only because an answer made no sense.
    failed_earlier: bool = False  # Its task had already failed when the ledger learned of it.
    paid_generation: int | None = None  # The last generation that was paid for.
    billed: bool = False  # This generation has its payment record, or is to get none.
    payment: int | None = None  # The id of this generation's payment record.
    refund: str | None = None  # What the service said of a refund when the task failed.
    refund_asked: bool = False  # A job has taken note of the failure, and asked for any refund.
    output: str | None = None  # Where its result last lay.


@dataclass(frozen=True, slots=True)
class StepMessage:
    """Tells a worker to run a job's remaining steps, on the queues that start with `route`."""

    job: str
    fence: int
    step: str
    route: str
    name: str


@dataclass(frozen=True, slots=True)
class Watch:
    kind: Literal["reconcile", "probe", "watch"]
    at: int
    epoch: str
    running: Many[str]
    # Where reconciling goes on from.
    survey: Survey | None = None


@dataclass(frozen=True, slots=True)
class Round:
    messages: Many[StepMessage]
    sleep: float  # The seconds until the next round.
    watch: Watch | None = None


@dataclass(frozen=True, slots=True)
class StepResult:
    """How a step ended. It has a fence if the chain's next step can run at once; no status if the lease was lost."""

    status: str | None = None
    fence: int | None = None
    trouble: str | None = None  # The code of the error that stopped it.


@dataclass(frozen=True, slots=True)
class Intent:
    """The ledger knows that a launch is about to be sent. `seconds_left` is the same for each resend."""

    seconds_left: float | None


@dataclass(frozen=True, slots=True)
class Lease:
    """The right to run one step of one job. Every change through it is void once the fence has moved on."""

    job: JobRecord
    conversion: Conversion
    _key: str
    _connection: Connection
    #: The ledger's whole id, which no other ledger has.
    signature: str
    paced: bool = False
    #: The provider's work costs nothing.
    free: bool = False
    #: Set before the script that ends the step is sent. From then on, a refused renewal doesn't mean a lost lease.
    ending: Event = field(default_factory=Event)

    @property
    def ledger_id(self) -> str:
        return self.signature[:STORE_ID_LENGTH]

    def outputs(self) -> list[str]:
        """Where other jobs have put the result."""
        return list(self._run("outputs"))

    def renew(self, progressed: bool = False) -> bool:
        return bool(self._run("renew", progressed=progressed))

    def created(self, remote_id: str | None, expires: int | None = None) -> StepResult:
        return self._end("created", remote_id=remote_id, expires=expires)

    def split(self, remote_id: str, parts: Sequence[Mapping[str, Any]], asked: bool) -> StepResult | None:
        """None if the conversion stays whole."""
        self.ending.set()
        reply = self._run("split", remote_id=remote_id, parts=parts, asked=asked)
        if "whole" not in reply:
            return decode(StepResult, reply)
        self.ending.clear()
        return None

    def tasks_of(self, conversions: Sequence[str]) -> list[str | None]:
        """The id of each one's task, if that has succeeded."""
        return [task or None for task in self._run("known", account=self.job.account, conversions=conversions)]

    def uploaded(self) -> StepResult:
        return self._end("uploaded")

    def intend_launch(self) -> Intent | StepResult:
        """Records that a launch is about to be sent. A step result means that it must not be."""
        self.ending.set()
        reply = self._run("intend_launch", free=self.free)
        if not reply.get("granted"):
            return StepResult(reply.get("status"))
        self.ending.clear()
        return Intent(reply["start_timeout"] / 1000 if "start_timeout" in reply else None)

    def observed(self, task: RemoteTask) -> StepResult:
        return self._end("observed", task=asdict(task))

    def found(self, proof: Proof) -> StepResult:
        return self._end("found", proof=asdict(proof))

    def gone(
        self,
        store: str | None = None,
        output: str | None = None,
        place: str | None = None,
        warnings: Sequence[ErrorShape] = (),
    ) -> StepResult:
        """A download names its store, which lacks the result too, and where the result last lay."""
        copy = {"output": output, "output_place": place, "warnings": list(warnings) or None}
        return self._end("gone", remote_id=self.conversion.remote_id, free=self.free, store=store, **copy)

    def saved(self, store: str, warnings: Sequence[ErrorShape]) -> None:
        self._run("saved", remote_id=self.conversion.remote_id, store=store, warnings=list(warnings) or None)

    def delivered(self, output: str, warnings: Sequence[ErrorShape] = (), already_there: bool = False) -> StepResult:
        details = {"output": output, "warnings": list(warnings) or None, "already_there": already_there}
        return self._end("delivered", remote_id=self.conversion.remote_id, **details)

    def record_failure(self, trouble: Trouble) -> StepResult:
        return self._end("record_failure", failure=trouble.to_stored(), earlier_create=self.conversion.creating)

    def _end(self, script: str, **details: Any) -> StepResult:
        self.ending.set()
        return decode(StepResult, self._run(script, **details))

    def _run(self, script: str, **details: Any) -> Any:
        return self._connection.run(f"steps/{script}", job=self.job.id, fence=self.job.fence, key=self._key, **details)


def prepare_steps() -> None:
    """Builds the decoders and scripts that a first step would."""
    prepare((JobRecord, ConversionRecord, StepResult), scripts="steps")


class Work:
    def __init__(self, connection: Connection) -> None:
        self._connection, self._fresh_id = connection, fresh_id(connection)

    def dispatch(self, account: Account, worker: Mapping[str, Any], watching: bool) -> Round:
        worker = {**worker, "key": account.key_fingerprint}
        reply = self._connection.run(
            "scheduler/dispatch", account=account.to_stored(), worker=worker, watching=watching
        )
        return decode(Round, reply)

    def check_out(self, account_id: str, worker_id: str) -> None:
        self._connection.run("scheduler/check_out", account=account_id, worker=worker_id)

    def claim(self, account: Account, job: str, fence: int, step: str) -> Lease | None:
        key = account.key_fingerprint
        reply = self._connection.run("steps/claim", job=job, fence=fence, step=step, key=key, fresh_id=self._fresh_id)
        if not reply:
            return None
        record, conversion = decode(JobRecord, reply["job"]), decode(ConversionRecord, reply["conversion"])
        return Lease(record, conversion, key, self._connection, reply["ledger_id"], reply["paced"])

    def crashed(self, job: str, fence: int, step: str, cause: str | None) -> None:
        self._connection.run("steps/crashed", job=job, fence=fence, step=step, cause=cause)

    def keep_page(self, account: Account, worker_id: str, watch: Watch, number: int, page: SurveyPage) -> bool:
        """Returns whether the caller is still the one to read the lists."""
        found = {name: json.dumps([generation, asdict(task)]) for name, (generation, task) in page.found.items()}
        details = {"number": number, "found": found, "listed": page.listed, "cursor": page.cursor}
        return bool(self._as_watcher("survey_page", account, worker_id, watch, **details))

    def forget_pages(self, account: Account, worker_id: str, watch: Watch) -> None:
        self._as_watcher("survey_page", account, worker_id, watch, lost=True)

    def findings(self, account: Account, among: Sequence[str] | None = None) -> dict[str, FoundTask]:
        """What the kept pages show of these conversions, or of all."""
        key = f"{self._connection.prefix}account:{account.id}:surveyed"
        with self._connection.redis() as client:
            if among is None:
                texts = dict(client.hscan_iter(key, count=CHUNK))
            else:
                texts = dict(zip(among, client.hmget(key, among) if among else (), strict=True))
        stored = {name: json.loads(text) for name, text in texts.items() if text}
        return {name: (generation, RemoteTask(**task)) for name, (generation, task) in stored.items()}

    def restore(self, account: Account, watch: Watch, found: Mapping[str, FoundTask]) -> None:
        """Brings the ledger up to what the service's lists show: for each conversion, its generation and task."""
        tasks = (
            (name, {**asdict(task), "generation": generation, "key": account.key_fingerprint})
            for name, (generation, task) in found.items()
        )
        while chunk := dict(islice(tasks, CHUNK)):
            if not self._connection.run("scheduler/reconcile", account=account.id, epoch=watch.epoch, found=chunk):
                return
        for kind in ("jobs", "parts") if found else ():
            after = 0
            while after is not False:
                after = self._connection.run("scheduler/adopt_queued", account=account.id, kind=kind, after=after)

    def watch_done(
        self, account: Account, worker_id: str, watch: Watch, result: Mapping[str, str] | Trouble | None
    ) -> dict[str, str]:
        """`result` is what runs, or why that isn't known, or None from reconciling that has more to read.

        Returns the tasks to ask for their progress, by job.
        """
        if isinstance(result, Trouble):
            return self._as_watcher("watch_done", account, worker_id, watch, failure=result.to_stored()) or {}
        running = None if result is None else dict(result)
        return self._as_watcher("watch_done", account, worker_id, watch, running=running) or {}

    def note_progress(self, job: str, remote_id: str, progress: Progress) -> None:
        self._connection.run("scheduler/note_progress", job=job, remote_id=remote_id, progress=asdict(progress))

    def _as_watcher(self, script: str, account: Account, worker_id: str, watch: Watch, **details: Any) -> Any:
        brief = {"kind": watch.kind, "at": watch.at, "epoch": watch.epoch}
        key = account.key_fingerprint
        return self._connection.run(
            f"scheduler/{script}", account=account.id, worker=worker_id, key=key, watch=brief, **details
        )

    def count(self, amounts: Mapping[str, int]) -> None:
        with self._connection.redis() as client, client.pipeline(transaction=False) as pipeline:
            for metric, amount in amounts.items():
                pipeline.hincrby(f"{self._connection.prefix}metrics", metric, amount)
            pipeline.execute()
