"""What workers do to the ledger: take due work, hold a lease for a step, and record how the step went."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import islice
from typing import Any, Literal

from docferry.account import Account
from docferry.conversion import Conversion, Proof, RemoteTask, Trouble
from docferry.job import ErrorShape, JobRecord
from docferry.ledger.connection import Connection
from docferry.ledger.jobs import CHUNK

ANYONE = "*"


@dataclass(frozen=True, slots=True)
class Ticket:
    """A job's turn to run its remaining steps, on the queues that start with `route`."""

    job: str
    fence: int
    step: str
    route: str
    name: str


@dataclass(frozen=True, slots=True)
class Duty:
    kind: Literal["walk", "probe", "watch"]
    at: int
    epoch: str
    # The ledger holds writes from before this run of Redis.
    restarted: bool
    running: Sequence[str]


@dataclass(frozen=True, slots=True)
class Round:
    tickets: list[Ticket]
    duty: Duty | None
    sleep: float


@dataclass(frozen=True, slots=True)
class Handover:
    """How a step ended. It has a fence if the chain's next step can run at once; no status if the lease was lost."""

    status: str | None = None
    fence: int | None = None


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

    def renew(self) -> bool:
        return bool(self._run("renew"))

    def created(self, remote_id: str | None) -> Handover:
        return self._end("created", remote_id=remote_id)

    def uploaded(self) -> Handover:
        return self._end("uploaded")

    def intend_launch(self) -> Intent | Handover:
        """Records that a launch is about to be sent. A handover means that it must not be."""
        reply = self._run("intend_launch")
        if not reply.get("granted"):
            return Handover(reply.get("status"))
        return Intent(reply["start_timeout"] / 1000 if "start_timeout" in reply else None)

    def observed(self, task: RemoteTask) -> Handover:
        return self._end("observed", task=asdict(task))

    def found(self, proof: Proof) -> Handover:
        return self._end("found", proof=asdict(proof))

    def gone(self, store: str | None = None, output: str | None = None, place: str | None = None) -> Handover:
        """A download names its store, which lacks the result too, and where the result last lay."""
        return self._end("gone", remote_id=self.conversion.remote_id, store=store, output=output, output_place=place)

    def saved(self, store: str, warnings: Sequence[ErrorShape]) -> None:
        self._run("saved", remote_id=self.conversion.remote_id, store=store, warnings=list(warnings) or None)

    def delivered(self, output: str, warnings: Sequence[ErrorShape] = (), already_there: bool = False) -> Handover:
        details = {"output": output, "warnings": list(warnings) or None, "already_there": already_there}
        return self._end("delivered", remote_id=self.conversion.remote_id, **details)

    def setback(self, trouble: Trouble) -> Handover:
        return self._end("setback", trouble=trouble.to_stored(), earlier_create=self.conversion.creating)

    def _end(self, script: str, **details: Any) -> Handover:
        reply = self._run(script, **details)
        return Handover(reply.get("status"), reply.get("fence"))

    def _run(self, script: str, **details: Any) -> Any:
        return self._connection.run(script, job=self.job.id, fence=self.job.fence, key=self._key, **details)


class Work:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def dispatch(self, account: Account, worker: Mapping[str, Any], on_duty: bool) -> Round:
        worker = {**worker, "key": account.key_fingerprint}
        reply = self._connection.run("dispatch", account=account.to_stored(), worker=worker, on_duty=on_duty)
        duty = Duty(**reply["duty"]) if reply.get("duty") else None
        return Round([Ticket(**ticket) for ticket in reply["tickets"]], duty, reply["sleep"] / 1000)

    def check_out(self, account_id: str, worker_id: str) -> None:
        self._connection.run("check_out", account=account_id, worker=worker_id)

    def claim(self, account: Account, job: str, fence: int, step: str) -> Lease | None:
        key = account.key_fingerprint
        reply = self._connection.run("claim", job=job, fence=fence, step=step, key=key)
        if not reply:
            return None
        record, conversion = JobRecord.from_stored(reply["job"]), Conversion.from_stored(reply["conversion"])
        return Lease(record, conversion, key, self._connection)

    def crashed(self, job: str, fence: int, step: str, cause: str | None) -> None:
        self._connection.run("crashed", job=job, fence=fence, step=step, cause=cause)

    def restore(self, account: Account, duty: Duty, found: Mapping[str, tuple[int, RemoteTask]]) -> None:
        """Brings the ledger up to what a walk found: for each conversion, its generation and task."""
        tasks = (
            (name, {**asdict(task), "generation": generation, "key": account.key_fingerprint})
            for name, (generation, task) in found.items()
        )
        while chunk := dict(islice(tasks, CHUNK)):
            if not self._connection.run("restore", account=account.id, epoch=duty.epoch, found=chunk):
                return
        after = 0 if found else False
        while after is not False:
            after = self._connection.run("adopt_queued", account=account.id, after=after)

    def duty_done(self, account: Account, worker_id: str, duty: Duty, result: Mapping[str, str] | Trouble) -> None:
        outcome = {"trouble": result.to_stored()} if isinstance(result, Trouble) else {"running": dict(result)}
        brief = {"kind": duty.kind, "at": duty.at, "epoch": duty.epoch}
        key = account.key_fingerprint
        self._connection.run("duty_done", account=account.id, worker=worker_id, key=key, duty=brief, **outcome)

    def count(self, amounts: Mapping[str, int]) -> None:
        with self._connection.redis() as client, client.pipeline(transaction=False) as pipeline:
            for metric, amount in amounts.items():
                pipeline.hincrby(f"{self._connection.prefix}metrics", metric, amount)
            pipeline.execute()
