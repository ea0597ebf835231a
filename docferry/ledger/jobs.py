"""What callers do to the ledger: submit jobs, control them, and set their limits."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from docferry.ledger.connection import Connection, decode
from docferry.model.account import Account
from docferry.model.job import JobRecord, Status
from docferry.model.problems import StoredError
from docferry.model.records import Budget, Forecast, Tenant
from docferry.model.tenants import tenant_id

Action = Literal["cancel", "abandon", "pause", "resume", "adopt", "retry"]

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
    forecast: Forecast = field(default_factory=Forecast)


@dataclass(frozen=True, slots=True)
class Decision:
    """What a submit would do with one source and output. lua/lib/admission.lua has the verdicts."""

    verdict: Literal["convert", "collect", "already_there", "ended", "refused"]
    error: StoredError | None = None
    output: str | None = None
    ended: Status | None = None
    failed: StoredError | None = None  # How the task that it would collect has failed.
    paid_before: bool = False
    overwrite: bool = False


@dataclass(frozen=True, slots=True)
class Quote:
    """What a retry would do with a finished job: pay for its pages, fetch its result for free, or be refused."""

    job: JobRecord
    pays: bool
    error: StoredError | None = None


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
        self, account: Account, entries: list[dict[str, Any]], held: dict[str, int], places: dict[str, str]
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

    def quote_retry(self, ids: Sequence[str], *, pay: bool = False) -> Iterator[Quote]:
        """Earlier jobs use up a budget before later ones. `pay` buys anew even what could be asked for."""
        held: dict[str, int] = {}
        for start in range(0, len(ids), CHUNK):
            reply = self._connection.run("client/quote_retry", jobs=ids[start : start + CHUNK], pay=pay, held=held)
            held.update(reply["held"])
            yield from (decode(Quote, quote) for quote in reply["quotes"])

    def pause_account(self, account: Account, paused: bool) -> None:
        self._connection.run("client/pause_account", account=account.to_stored(), paused=paused)

    def prompt_poll(self, account_id: str, event_id: str, remote_id: str) -> bool:
        return bool(self._connection.run("client/prompt_poll", account=account_id, event=event_id, remote_id=remote_id))

    def set_budget(self, name: str, pages: int) -> Budget:
        return decode(Budget, self._connection.run("client/set_budget", name=name, pages=pages))

    def delete_budget(self, name: str) -> None:
        self._connection.run("client/delete_budget", name=name)

    def set_tenant(self, name: str, limits: Mapping[str, int | None]) -> Tenant:
        """`limits` has fields of the tenant's record. None lifts one."""
        limits = {each: False if limit is None else limit for each, limit in limits.items()}
        return decode(Tenant, self._connection.run("client/set_tenant", id=tenant_id(name), name=name, limits=limits))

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
