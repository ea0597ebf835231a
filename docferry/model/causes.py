"""What holds an account's work up: its blockers, its jobs' trouble, and standstills that nothing explains."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from docferry.errors import DocferryError
from docferry.model.account import is_rehearsal
from docferry.model.blockers import MEND_STORAGE, Blocker, Cause, explain
from docferry.model.job import UNFINISHED, JobRecord
from docferry.model.records import AccountOverview, Worker
from docferry.model.steps import POOL_OF, POOLS
from docferry.model.text import counted, duration

# Work that has stood still for this many seconds is reported, whatever the cause.
STANDSTILL = 45
# These are never a stall by themselves.
HARMLESS = ("some_keys_refused", "reconciling")
# These keep workers from running any step.
STOP_STEPS = ("rate_limited", "key_refused")
# Reconciling that is over within this many seconds isn't worth a word.
BRIEF_SURVEY = 2
FOLDERS_NAMED = 10


@dataclass(frozen=True, slots=True)
class Slot:
    """`job` is None for a task that isn't ours."""

    job: str | None
    name: str
    remote_id: str | None
    seconds: float
    overdue: bool = False


def is_partial(cause: Cause) -> bool:
    """Whether other work can go on beside it."""
    return cause.code in (*HARMLESS, "jobs_in_trouble") or cause.facts.get("kind") in ("job", "batch", "tenant")


class Diagnosis:
    def __init__(self, overview: AccountOverview, workers: Sequence[Worker], holders: Sequence[Slot]) -> None:
        self._overview, self._record, self._now = overview, overview.record, overview.now
        self._workers, self._holders = workers, holders
        self._unfinished = sum(overview.counts[status] for status in UNFINISHED)

    def causes(self) -> list[Cause]:
        lasting = (each for each in self._overview.blockers if each.lasts(self._now))
        causes = [self._explain(each) for each in lasting if each.code in ("redis_full", "paused")]
        if not self._unfinished:
            return causes
        causes += self._queue_causes()
        if not self._workers:
            return [*causes, self._explain(Blocker("no_worker"))]
        causes += filter(None, map(self._cause_of, self._overview.blockers))
        causes += (*self._survey_causes(), *self._slot_causes(), *self._trouble_causes())
        # What holds back new work doesn't explain a message that no worker takes.
        if standstill := next(self._standstill_causes(), None):
            is_unserved = standstill.code == "queue_unserved" and all(each.code not in STOP_STEPS for each in causes)
            if is_unserved or all(map(is_partial, causes)):
                causes.append(standstill)
        return causes

    def _explain(self, blocker: Blocker, code: str | None = None) -> Cause:
        return explain(blocker, self._record.id, self._now, code)

    def _queue_causes(self) -> Iterator[Cause]:
        """The blockers that a few jobs show, and that speak for the rest."""
        counts, met = self._overview.counts, {each.code: each for _, each in self._overview.unlaunched[::-1] if each}
        is_all_queued = not self._holders and not counts["staging"] + counts["ready"] + counts["downloading"]
        if not self._workers or is_all_queued:
            yield from (self._explain(met[code]) for code in ("jobs_paused", "abandoned") if code in met)

    def _cause_of(self, blocker: Blocker) -> Cause | None:
        """Unless it is too brief or too ordinary to be worth a word."""
        match blocker.code:
            case "key_refused" if hosts := [each.host for each in self._workers if blocker.scope == f"key:{each.key}"]:
                refused = {each.scope for each in self._overview.blockers if each.code == "key_refused"}
                is_total = all(f"key:{each.key}" in refused for each in self._workers)
                blocker = replace(blocker, facts={"host": hosts[0]})
                return self._explain(blocker, None if is_total else "some_keys_refused")
            case "no_credit":
                return self._explain(blocker, None if blocker.lasts(self._now) else "credit_unproved")
            case "rate_limited" | "store_full" if blocker.lasts(self._now):
                return self._explain(blocker)
            case "results_unsaved" if self._overview.troubled:
                return self._explain(blocker)
            case "service_unreachable" if blocker.error and blocker.tries >= 3:
                never_seen = not self._record.trusted and blocker.error.code in ("http_404", "unexpected_answer")
                blocker = replace(blocker, facts={"service": self._record.service})
                return self._explain(blocker, "wrong_base_url" if never_seen and blocker.tries >= 5 else None)
            case "tasks_failing" if blocker.tries and self._overview.unlaunched:
                return self._explain(blocker)
        return None

    def _survey_causes(self) -> Iterator[Cause]:
        survey = self._record.survey
        if survey and survey.epoch == self._overview.epoch and self._now - survey.since >= BRIEF_SURVEY * 1000:
            cause = self._explain(Blocker("reconciling"))
            read = f"{counted(survey.listed, 'task')} read in {duration((self._now - survey.since) / 1000)}"
            yield Cause(cause.code, f"{cause.message.rstrip('.')}: {read}.", cause.action)

    def _slot_causes(self) -> Iterator[Cause]:
        strangers = [slot for slot in self._holders if slot.job is None]
        if (
            any(job.status == "ready" for job, _ in self._overview.unlaunched)
            and len(strangers) == len(self._holders) >= self._record.slots
        ):
            tasks = ", ".join(f"{slot.remote_id} for {duration(slot.seconds)}" for slot in strangers[:5])
            yield Cause("slots_foreign", f"Someone else's tasks hold every slot: {tasks}.", "Wait for them to end.")
        for slot in [slot for slot in self._holders if slot.overdue][:5]:
            message = f"Task {slot.remote_id} ({slot.name}) has held a slot for {duration(slot.seconds)}."
            yield Cause("slot_overdue", message, "The service has no cancel: ask its support about the task.")

    def _trouble_causes(self) -> Iterator[Cause]:
        """One for each output folder whose jobs wait for storage, and one for all other trouble."""
        groups: dict[str | None, list[tuple[JobRecord, DocferryError]]] = {}
        for job in self._overview.troubled:
            if job.trouble:
                folder = job.out if job.trouble.code == "storage_unavailable" else None
                groups.setdefault(folder, []).append((job, job.trouble))
        at_least = "At least " * (self._overview.troubled_count > len(self._overview.troubled))
        for folder, jobs in islice(groups.items(), FOLDERS_NAMED):
            job, error = jobs[0]
            message = f"{at_least}{counted(len(jobs), 'job')} waiting to try again. $name: $error ($error_code)."
            way_out = f"If the folder has moved for good, run `docferry cancel {job.batch or job.whole or job.id}`."
            action = f"{MEND_STORAGE} {way_out}" if folder else "See `$remedy`. Workers keep trying."
            facts = {
                "job": job.whole or job.id,
                "batch": job.batch,
                "name": job.name,
                "error": error,
                "error_code": error.code,
            }
            yield Cause("jobs_in_trouble", message, action, "show", **facts)

    def _standstill_causes(self) -> Iterator[Cause]:
        """Read from the lack of progress alone. The most telling comes first."""
        job = min(self._overview.stepping, key=self._still_since, default=None)
        if job and (seconds := (self._now - self._still_since(job)) / 1000) >= STANDSTILL:
            wait, pool = duration(seconds), POOL_OF[str(job.step)]
            if job.turn == "sent":
                message = f"No worker has taken a {job.step} step for {wait}: none serves {pool}, or all are busy."
                sandbox = " --sandbox" * is_rehearsal(self._record.id)
                yield Cause("queue_unserved", message, f"Run `docferry worker --only {pool}{sandbox}`.")
            message = f"The {job.step} step of $name has not moved for {wait}."
            action = "See `$remedy`, and the workers' logs."
            yield Cause("job_stuck", message, action, "show", job=job.whole or job.id, name=job.name)
        quiet = (self._now - (self._record.quiet_since or self._now)) / 1000
        is_explained = self._overview.troubled or any(blocker for _, blocker in self._overview.unlaunched)
        if quiet >= STANDSTILL and not is_explained:
            message = f"There is work to do, and none of it has moved for {duration(quiet)}."
            yield Cause("no_progress", message, "Run `docferry doctor`, and see the workers' logs.")

    def _still_since(self, job: JobRecord) -> int:
        """A message doesn't stand still while the pool of processes that it waits for gets on with others."""
        times = [job.moved or self._now, min(worker.since for worker in self._workers)]
        if job.turn == "sent":
            pool, overview = POOL_OF[str(job.step)], self._overview
            times += (at for queue, at in overview.passed.items() if queue.rpartition(".")[2] in POOLS[pool])
            leased = (each for each in overview.stepping if each.turn == "leased" and POOL_OF[str(each.step)] == pool)
            times += (each.moved or 0 for each in leased)
        return max(times)
