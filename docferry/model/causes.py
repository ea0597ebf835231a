"""What holds an account's work up, and what to do about it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from docferry.errors import DocferryError
from docferry.model.account import DEFAULT_ACCOUNT, SANDBOX
from docferry.model.job import UNFINISHED, JobRecord
from docferry.model.records import AccountOverview, StoreRecord, Worker
from docferry.model.steps import POOL_OF
from docferry.model.text import counted, duration
from docferry.wording import COMMAND_LINE, Remedy, Wording

# Work that has stood still for this many seconds is reported, whatever the cause.
STANDSTILL = 45
# These can hold while other work goes on. The harmless ones are never a stall by themselves.
HARMLESS = ("some_keys_refused", "reconciling")
PARTIAL = (*HARMLESS, "jobs_in_trouble")
# Reconciling that is over within this many seconds isn't worth a word.
BRIEF_SURVEY = 2
FOLDERS_NAMED = 10
MEND_STORAGE = "Mount that place, make room in it, or give the workers' user access to it. Workers keep trying."
MAKE_ROOM = "Raise Redis's maxmemory, or lower DOCFERRY_RETENTION_DAYS."


class Cause:
    """`message` and `action` are given as templates, as an error's message is."""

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


class Diagnosis:
    def __init__(
        self,
        overview: AccountOverview,
        now: int,
        stores: Sequence[StoreRecord],
        workers: Sequence[Worker],
        holders: Sequence[Slot],
    ) -> None:
        self._overview, self._record, self._now = overview, overview.record, now
        self._stores, self._workers, self._holders = stores, workers, holders
        self._unfinished = sum(overview.counts[status] for status in UNFINISHED)
        self._flag = " --sandbox" if overview.record.service == SANDBOX else ""

    def causes(self) -> list[Cause]:
        causes = list(self._known_causes()) if self._unfinished or self._record.paused else []
        if (full := self._record.redis_full) and full["ends"] > self._now:
            message = "Redis is full, so submits are refused and nothing is launched. Paid results are still collected."
            causes.insert(0, Cause("redis_full", message, MAKE_ROOM))
        if self._unfinished and all(cause.code in PARTIAL for cause in causes):
            causes += islice(self._standstill_causes(explained=bool(self._overview.troubled)), 1)
        return causes

    def _known_causes(self) -> Iterator[Cause]:
        if self._record.paused:
            yield Cause("paused", "The account was paused by hand.", "Run `$remedy`.", **self._resuming())
        yield from self._queue_causes()
        if not self._workers and self._unfinished:
            yield Cause("no_worker", "No worker is alive for this account.", f"Run `docferry worker{self._flag}`.")
            return
        yield from self._service_causes()
        if (survey := self._overview.survey) and self._now - survey.since >= BRIEF_SURVEY * 1000:
            read = f"{counted(survey.listed, 'task')} read in {duration((self._now - survey.since) / 1000)}"
            message = f"Reconciling the ledger with the service's lists, so that nothing is paid for twice: {read}."
            yield Cause("reconciling", message, "Launches begin when it ends.")
        yield from self._store_causes()
        yield from self._slot_causes()
        yield from self._trouble_causes()

    def _trouble_causes(self) -> Iterator[Cause]:
        """One for each output folder whose jobs wait for storage, and one for all other trouble."""
        groups: dict[str | None, list[tuple[JobRecord, DocferryError]]] = {}
        for job in self._overview.troubled:
            if job.trouble:
                folder = job.out if job.trouble.code == "storage_unavailable" else None
                groups.setdefault(folder, []).append((job, job.trouble))
        at_least = "At least " * (self._overview.troubled_count > len(self._overview.troubled))
        for folder, jobs in islice(groups.items(), FOLDERS_NAMED):
            job, trouble = jobs[0]
            waiting = f"{at_least}{counted(len(jobs), 'job')} waiting to try again. $name"
            way_out = f"If the folder has moved for good, run `docferry cancel {job.batch or job.id}`."
            action = f"{MEND_STORAGE} {way_out}" if folder else "See `$remedy`. Workers keep trying."
            yield _caused("jobs_in_trouble", waiting, trouble, action, remedy="show", name=job.name, **_about(job))

    def _service_causes(self) -> Iterator[Cause]:
        record = self._record
        setting = "PDFCRAFT_" if record.name == DEFAULT_ACCOUNT else f"DOCFERRY_ACCOUNTS__{record.name.upper()}__"
        refused = [worker for worker in self._workers if worker.key in record.refused]
        for worker in refused:
            code = "key_refused" if refused == self._workers else "some_keys_refused"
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
            message = f"The service's lists can't be read at {self._record.service}"
            yield _caused(code, message, error, f"Check {setting}BASE_URL and the network.")
        if (
            (failing := record.failing)
            and failing.ends
            and self._overview.counts["ready"] + self._overview.counts["queued"]
        ):
            wait = duration(max(failing.ends - self._now, 0) / 1000)
            action = (
                f"One is tried in {wait}, and a success resumes the rest. If the documents were at fault: `$remedy`."
            )
            message = f"Launches are held back, because {failing.count:,} tasks in a row have failed"
            yield _caused("tasks_failing", message, failing.error, action, **self._resuming())

    def _resuming(self) -> dict[str, Any]:
        name = self._record.name
        options = f" --account {name}" * (name != DEFAULT_ACCOUNT) + self._flag
        return {"remedy": "resume_account", "account": name, "account_options": options}

    def _standstill_causes(self, explained: bool) -> Iterator[Cause]:
        """Read from the lack of progress alone. The most telling comes first."""
        if (slowest := self._overview.slowest) and (seconds := (self._now - slowest.since) / 1000) >= STANDSTILL:
            job, wait = slowest.job, duration(seconds)
            if job.turn == "sent":
                pool = POOL_OF[str(job.step)]
                message = f"No worker has taken a {job.step} step for {wait}: none serves {pool}, or all are busy."
                yield Cause("queue_unserved", message, f"Run `docferry worker --only {pool}{self._flag}`.")
            message = f"The {job.step} step of $name has not moved for {wait}."
            yield Cause(
                "job_stuck", message, "See `$remedy`, and the workers' logs.", "show", job=job.id, name=job.name
            )
        quiet = (self._now - (self._record.quiet_since or self._now)) / 1000
        if quiet >= STANDSTILL and not explained:
            message = f"There is work to do, and none of it has moved for {duration(quiet)}."
            yield Cause("no_progress", message, "Run `docferry doctor`, and see the workers' logs.")

    def _store_causes(self) -> Iterator[Cause]:
        if self._overview.unsaved >= 2 * self._record.slots and self._overview.troubled:
            message = f"Launches have stopped until {counted(self._overview.unsaved, 'paid result')} can be saved."
            yield Cause("results_unsaved", message, "See `docferry jobs --status downloading`.")
        if self._stores and all(store.trouble for store in self._stores):
            action = "Make room in DOCFERRY_STORE, or let the results that wait there be delivered."
            yield Cause("store_full", f"Launches have stopped. {self._stores[0].trouble}", action)

    def _queue_causes(self) -> Iterator[Cause]:
        """Why the queue stands still although the account could work. Its oldest job speaks for the rest."""
        job = self._overview.oldest_queued
        if job is None or (self._workers and self._overview.counts["queued"] < self._unfinished):
            return
        name = job.batch or job.id
        if job.paused:
            yield Cause("jobs_paused", "The queued jobs are paused.", f"Run `docferry resume {name}`.", **_about(job))
        elif job.owner and job.owner not in [worker.owner for worker in self._workers]:
            yield Cause(
                "abandoned",
                f"The `convert` of batch {name} has gone, so nothing more is spent on it.",
                f"Run it again, hand it to the workers with `docferry resume {name}`, or `docferry cancel {name}`.",
                **_about(job),
            )

    def _slot_causes(self) -> Iterator[Cause]:
        stuck = [slot for slot in self._holders if slot.job is None or slot.overdue]
        if self._overview.counts["ready"] and stuck and len(stuck) == len(self._holders) >= self._record.slots:
            tasks = ", ".join(f"{slot.remote_id} for {duration(slot.seconds)}" for slot in stuck[:5])
            if all(slot.job is None for slot in stuck):
                yield Cause("slots_foreign", f"Someone else's tasks hold every slot: {tasks}.", "Wait for them to end.")
                return
        for slot in stuck[:5]:
            if slot.overdue:
                message = f"Task {slot.remote_id} ({slot.name}) has held a slot for {duration(slot.seconds)}."
                yield Cause("slot_overdue", message, "The service has no cancel: ask its support about the task.")


def _about(job: JobRecord) -> dict[str, Any]:
    return {"job": job.id, "batch": job.batch}


def _caused(code: str, message: str, error: DocferryError, action: str, **facts: Any) -> Cause:
    return Cause(code, f"{message}: $error ($error_code).", action, error=error, error_code=error.code, **facts)
