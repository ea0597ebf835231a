"""What callers do to the ledger: submit jobs, control them, and set their limits."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from itertools import batched
from typing import Any, Literal

from docferry.conversion import Proof
from docferry.ledger.connection import Connection, decode
from docferry.model.account import Account, is_rehearsal
from docferry.model.job import ANYONE, JobRecord, Status
from docferry.model.problems import StoredError
from docferry.model.records import Outlook
from docferry.model.tenants import tenant_id

Action = Literal["cancel", "abandon", "pause", "resume", "adopt", "retry"]
Proofs = Mapping[str, Proof | None]

# Redis serves nobody else during a script, so none takes more than a few milliseconds' worth of jobs.
CHUNK = 200
# Stopping or retrying a job also updates the batches that have it.
_CONTROL_CHUNK = 50


@dataclass(frozen=True, slots=True)
class Outcome:
    job: JobRecord | None = None
    error: StoredError | None = None
    repeated: bool = False
    # The file in the store that the job reads, which is an earlier submit's if this one was a repeat.
    stored_source: str | None = None
    outlook: Outlook = field(default_factory=Outlook)


@dataclass(frozen=True, slots=True)
class Decision:
    """What a submit or a retry would do with one job. lua/lib/admission.lua has the verdicts."""

    verdict: Literal["convert", "collect", "already_there", "ended", "refused"]
    error: StoredError | None = None
    output: str | None = None  # Where the result already lies.
    ended: Status | None = None  # How the same job ended earlier.
    failed: StoredError | None = None  # How the task that it would collect has failed.
    price: int | None = None  # The most pages that it would pay for, if some of its parts are paid for.
    paid_before: bool = False  # The same content was paid for earlier.
    overwrite: bool = False  # The job would move aside what else is at its destination.


@dataclass(frozen=True, slots=True)
class Stake:
    """What a pause, a resume or a cancel bears on in one job. A split job may both wait and be launched."""

    conversion: str
    stuck: bool  # Its result can't be delivered.
    set_aside: bool  # It stays when its account is resumed, since it is paused too or its command has gone.
    account_paused: bool
    waits: bool = False
    price: int = 0  # The most pages that it would pay for.
    launched: int = 0  # The pages that it is too late to stop.


def _stored(proofs: Proofs, ids: Iterable[str]) -> dict[str, Any]:
    return {each: asdict(proof) for each in ids if (proof := proofs[each])}


class Jobs:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def submit(
        self, account: Account, entries: list[dict[str, Any]], batch: dict[str, Any] | None = None
    ) -> list[Outcome]:
        replies = self._connection.run("client/submit", account=account.to_stored(), entries=entries, batch=batch)
        return [decode(Outcome, reply) for reply in replies]

    def seal(self, batch_id: str) -> None:
        self._connection.run("client/seal_batch", id=batch_id)

    def plan(
        self, account: Account, entries: list[dict[str, Any]], held: dict[str, Any], places: dict[str, str]
    ) -> list[Decision]:
        """What `submit` would decide. `held` and `places` carry the effect of earlier entries, and are updated."""
        taken = {place: places[place] for entry in entries if (place := entry["job"]["place"]) in places}
        reply = self._connection.run(
            "client/plan", account=account.to_stored(), entries=entries, held=held, places=taken
        )
        held.update(reply["held"])
        places.update(reply["places"])
        return [decode(Decision, decision) for decision in reply["decisions"]]

    def control(self, action: Action, ids: Sequence[str], **details: Any) -> Iterator[Outcome]:
        for start in range(0, len(ids), _CONTROL_CHUNK):
            chunk = ids[start : start + _CONTROL_CHUNK]
            replies = self._connection.run("client/control", action=action, jobs=chunk, **details)
            yield from (decode(Outcome, reply) for reply in replies)

    def retry(self, proofs: Proofs, **details: Any) -> Iterator[Outcome]:
        """`proofs` has each job's id, with what was found of a payment for it."""
        for chunk in batched(proofs, _CONTROL_CHUNK, strict=False):
            yield from self.control("retry", chunk, proofs=_stored(proofs, chunk), **details)

    def plan_retry(
        self, proofs: Proofs, *, pay: bool = False, redo: bool = False
    ) -> Iterator[tuple[JobRecord, Decision]]:
        """As if each finished job paid only where it must, or with `pay` even for what could be asked for."""
        held: dict[str, Any] = {}
        for chunk in batched(proofs, CHUNK, strict=False):
            found = _stored(proofs, chunk)
            entries = [{"retry": job_id, "proof": found.get(job_id), "pay": pay, "redo": redo} for job_id in chunk]
            reply = self._connection.run("client/plan", entries=entries, held=held, places={})
            held, finished = reply["held"], (each for each in reply["decisions"] if "job" in each)
            yield from ((decode(JobRecord, each["job"]), decode(Decision, each)) for each in finished)

    def stakes(self, ids: Iterable[str]) -> Iterator[Stake]:
        for chunk in batched(ids, CHUNK, strict=False):
            yield from (decode(Stake, reply) for reply in self._connection.run("client/stakes", jobs=chunk))

    def report_charges(self, jobs: Iterable[JobRecord]) -> int:
        """The pages that were charged for these jobs, which a command asked for and none has reported."""
        unreported = {job.id for job in jobs if job.pays and job.reporter == ANYONE and not is_rehearsal(job.account)}
        run, reporter = self._connection.run, os.urandom(4).hex()
        chunks = batched(unreported, CHUNK, strict=False)
        return sum(run("client/report_charges", jobs=chunk, reporter=reporter) for chunk in chunks)

    def pause_account(self, account: Account, paused: bool) -> None:
        self._connection.run("client/hold", action="pause" if paused else "resume", account=account.to_stored())

    def hold_batch(self, action: Literal["pause", "resume", "cancel"], batch_id: str) -> None:
        """Acts on the batch itself. What that doesn't reach is left to `control`."""
        self._connection.run("client/hold", action=action, batch=batch_id)

    def prompt_poll(self, account_id: str, event_id: str, remote_id: str) -> bool:
        return bool(self._connection.run("client/prompt_poll", account=account_id, event=event_id, remote_id=remote_id))

    def set_budget(self, name: str, pages: int | None) -> None:
        """None deletes it."""
        self._connection.run("client/set_budget", name=name, pages=pages)

    def set_tenant(self, name: str, limits: Mapping[str, int | None]) -> None:
        """`limits` has fields of the tenant's record. None lifts one."""
        limits = {each: False if limit is None else limit for each, limit in limits.items()}
        self._connection.run("client/set_tenant", id=tenant_id(name), name=name, limits=limits)

    def note_mounts(self, host: str, mounts: Sequence[str]) -> set[str]:
        """Returns every mount point that a host's output folders have been made under, these included."""
        key = f"{self._connection.prefix}mounts:{host}"
        with self._connection.redis() as client:
            client.sadd(key, *mounts)
            return set(client.smembers(key))

    def upkeep(self) -> bool:
        """Holds launches back if Redis is full, and ends batches that wait for that. Returns whether more do."""
        return bool(self._connection.run("scheduler/upkeep", full=self._connection.is_full()))

    def sweep(self, retention_days: float) -> None:
        while self._connection.run("scheduler/sweep", retention=int(retention_days * 86_400_000)):
            pass

    def reopen(self, clean_run_id: str | None) -> str:
        """Tells the ledger that the embedded Redis has just started. Returns the new run's id."""
        return str(self._connection.run("scheduler/reopen", clean_run_id=clean_run_id, mending=True))
