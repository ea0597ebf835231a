"""How each account stands: its slots, its workers, and above all why nothing is finishing, if nothing is."""

import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from docferry.errors import DocferryError
from docferry.model.account import DEFAULT_ACCOUNT, SANDBOX
from docferry.model.job import ANYONE, UNFINISHED, Status
from docferry.model.records import AccountOverview, StoreRecord, TokenHolder
from docferry.model.reports import StatusReport
from docferry.model.text import counted, duration
from docferry.wording import COMMAND_LINE, Remedy, Wording

# A task is overdue at this many times the usual pace, and never sooner than the minimum.
OVERDUE_FACTOR, OVERDUE_MINIMUM = 10, 600


class Cause:
    """Something that holds work up, and what to do about it. Both are templates, as an error's message is."""

    def __init__(self, code: str, message: str, action: str, remedy: Remedy | None = None, **facts: Any) -> None:
        self.code, self.template, self._action, self.remedy = code, message, action, remedy
        self.facts: Mapping[str, Any] = facts
        self.message, self.action = COMMAND_LINE.say(self), COMMAND_LINE.say(self, action)

    def __str__(self) -> str:
        return f"{self.message} {self.action}"

    def to_dict(self, wording: Wording = COMMAND_LINE) -> dict[str, str]:
        return {"code": self.code, "message": wording.say(self), "action": wording.say(self, self._action)}


@dataclass(frozen=True, slots=True)
class Slot:
    """`job` is None for a task that isn't ours."""

    job: str | None
    name: str
    remote_id: str | None
    seconds: float
    overdue: bool = False


class AccountStatus:
    def __init__(self, overview: AccountOverview, now: int, stores: Sequence[StoreRecord]) -> None:
        record = overview.record
        self._overview, self._record, self._now = overview, record, now
        self._stores = [store for store in stores if record.id in store.accounts]
        self.id, self.service, self.slots = record.id, record.service, record.slots
        self.counts = {str(status): overview.counts[status] for status in Status}
        self.unfinished = sum(self.counts[status] for status in UNFINISHED)
        self.reconciled, self.paused = overview.reconciled, record.paused is not None
        #: Whether a launch is under way or unanswered.
        self.in_doubt = any(holder.job.status == Status.READY for holder in overview.holders)
        self.workers = [worker for worker in record.workers.values() if worker.ends > now]
        self.troubled, self.troubled_count = overview.troubled, overview.troubled_count
        self.oldest_wait = (now - overview.waiting_since) / 1000
        self.seconds_per_page = statistics.median(overview.samples) / 1000 if overview.samples else None
        #: [time, our tasks, other people's], newest first, if it was asked for. Times with no entry had none of ours.
        self.history = overview.history
        self.holders = [self._own_slot(holder) for holder in overview.holders]
        for remote_id, task in record.foreign.items() if self.unfinished else ():
            self.holders.append(Slot(None, task["name"], remote_id, (now - task["since"]) / 1000))

    @property
    def causes(self) -> list[Cause]:
        return list(self._causes()) if self.unfinished or self.paused else []

    @property
    def stalled(self) -> bool:
        """Whether there is work, and a cause that keeps it from finishing."""
        moving = self.counts["running"] + self.counts["downloading"] > self.troubled_count
        harmless = ("some_keys_refused", "jobs_in_trouble") if moving else ("some_keys_refused",)
        return self.unfinished > 0 and any(cause.code not in harmless for cause in self.causes)

    def serves_anyone(self) -> bool:
        """Whether a worker is alive that isn't just one `convert` command's."""
        return any(worker.owner == ANYONE for worker in self.workers)

    def to_dict(self) -> dict[str, Any]:
        return StatusReport.of(self).model_dump()

    def _own_slot(self, holder: TokenHolder) -> Slot:
        job, seconds = holder.job, (self._now - holder.since) / 1000
        usual = (self.seconds_per_page or OVERDUE_MINIMUM) * job.pages
        return Slot(job.id, job.name, job.remote_id, seconds, seconds > max(OVERDUE_FACTOR * usual, OVERDUE_MINIMUM))

    def _causes(self) -> Iterator[Cause]:
        name, flag = self._record.name, " --sandbox" if self.service == SANDBOX else ""
        if self.paused:
            account = {"account": name, "account_options": f" --account {name}" * (name != DEFAULT_ACCOUNT) + flag}
            yield Cause("paused", "The account was paused by hand.", "Run `$remedy`.", "resume_account", **account)
        yield from self._queue_causes()
        if not self.workers and self.unfinished:
            yield Cause("no_worker", "No worker is alive for this account.", f"Run `docferry worker{flag}`.")
            return
        yield from self._service_causes()
        yield from self._store_causes()
        yield from self._slot_causes()
        if self.troubled and (trouble := (job := self.troubled[0]).trouble):
            moved = f"; if the folder has moved for good, run `docferry cancel {job.batch or job.id}`"
            way_out = moved if trouble.code == "storage_unavailable" else ""
            waiting = f"{counted(self.troubled_count, 'job')} waiting to try again. $name"
            action = f"See `$remedy`. Workers keep trying{way_out}."
            yield _caused("jobs_in_trouble", waiting, trouble, action, remedy="show", job=job.id, name=job.name)

    def _service_causes(self) -> Iterator[Cause]:
        record = self._record
        setting = "PDFCRAFT_" if record.name == DEFAULT_ACCOUNT else f"DOCFERRY_ACCOUNTS__{record.name.upper()}__"
        refused = [worker for worker in self.workers if worker.key in record.refused]
        for worker in refused:
            code = "key_refused" if refused == self.workers else "some_keys_refused"
            message = f"The service refuses the API key of a worker on host {worker.host}"
            yield _caused(code, message, record.refused[worker.key].error, f"Mend {setting}API_KEY. No job has failed.")
        if credit := record.no_credit:
            code = "no_credit" if credit.ends > self._now else "credit_unproved"
            yield _caused(code, "The account is out of credit", credit.error, "Top it up; work then resumes.")
        if (limit := record.held) and limit.ends > self._now:
            wait = duration((limit.ends - self._now) / 1000)
            yield _caused("rate_limited", "The service asked for a pause", limit.error, f"It ends in {wait}.")
        if (error := record.duty_trouble) and record.duty_failures >= 3:
            never_seen = not record.trusted and error.code in ("http_404", "unexpected_answer")
            code = "wrong_base_url" if never_seen and record.duty_failures >= 5 else "service_unreachable"
            message = f"The service's lists can't be read at {self.service}"
            yield _caused(code, message, error, f"Check {setting}BASE_URL and the network.")

    def _store_causes(self) -> Iterator[Cause]:
        if self._overview.unsaved >= 2 * self.slots and self.troubled:
            message = f"Launches have stopped until {counted(self._overview.unsaved, 'paid result')} can be saved."
            yield Cause("results_unsaved", message, "See `docferry jobs --status downloading`.")
        if self._stores and all(store.trouble for store in self._stores):
            action = "Make room in DOCFERRY_STORE, or let the results that wait there be delivered."
            yield Cause("store_full", f"Launches have stopped. {self._stores[0].trouble}", action)

    def _queue_causes(self) -> Iterator[Cause]:
        """Why the queue stands still although the account could work. Its oldest job speaks for the rest."""
        job = self._overview.oldest_queued
        if job is None or (self.workers and self.counts["queued"] < self.unfinished):
            return
        name = job.batch or job.id
        if job.paused:
            yield Cause("jobs_paused", "The queued jobs are paused.", f"Run `docferry resume {name}`.")
        elif job.owner and job.owner not in [worker.owner for worker in self.workers]:
            yield Cause(
                "abandoned",
                f"The `convert` of batch {name} has gone, so nothing more is spent on it.",
                f"Run it again, hand it to the workers with `docferry resume {name}`, or `docferry cancel {name}`.",
            )

    def _slot_causes(self) -> Iterator[Cause]:
        stuck = [slot for slot in self.holders if slot.job is None or slot.overdue]
        if self.counts["ready"] and stuck and len(stuck) == len(self.holders) >= self.slots:
            tasks = ", ".join(f"{slot.remote_id} for {duration(slot.seconds)}" for slot in stuck[:5])
            if all(slot.job is None for slot in stuck):
                yield Cause("slots_foreign", f"Someone else's tasks hold every slot: {tasks}.", "Wait for them to end.")
                return
        for slot in stuck[:5]:
            if slot.overdue:
                message = f"Task {slot.remote_id} ({slot.name}) has held a slot for {duration(slot.seconds)}."
                yield Cause("slot_overdue", message, "The service has no cancel: ask its support about the task.")


def _caused(code: str, message: str, error: DocferryError, action: str, **facts: Any) -> Cause:
    return Cause(code, f"{message}: $error ($error_code).", action, error=error, error_code=error.code, **facts)
