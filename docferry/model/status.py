"""How each account stands: its slots, its workers, and above all why nothing is finishing, if nothing is."""

import statistics
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import Any

from docferry.ledger import Ledger
from docferry.ledger.work import ANYONE
from docferry.model.account import SANDBOX
from docferry.model.job import UNFINISHED, JobRecord, Status, known_fields
from docferry.model.store import StoreReport
from docferry.model.text import counted, duration
from docferry.settings import DEFAULT_ACCOUNT

# A task is overdue at this many times the usual pace, and never sooner than the minimum.
OVERDUE_FACTOR, OVERDUE_MINIMUM = 10, 600


@dataclass(frozen=True, slots=True)
class Cause:
    """Something that holds work up, and what to do about it."""

    code: str
    message: str
    action: str

    def __str__(self) -> str:
        return f"{self.message} {self.action}"


@dataclass(frozen=True, slots=True)
class Slot:
    """`job` is None for a task that isn't ours."""

    job: str | None
    name: str
    remote_id: str | None
    seconds: float
    overdue: bool = False


class AccountStatus:
    def __init__(self, report: Mapping[str, Any], now: int, stores: Mapping[str, Any]) -> None:
        self._record, self._now, self._oldest_queued = report["record"], now, report.get("oldest_queued")
        self.id: str = self._record["id"]
        self._stores = [store for store in stores.values() if store["ends"] > now and self.id in store["accounts"]]
        self._unsaved: int = report["unsaved"]
        self.service: str = self._record["service"]
        self.slots: int = self._record["slots"]
        self.counts: dict[str, int] = {str(status): report["counts"][status] for status in Status}
        self.reconciled: bool = report["trusted"]
        #: Whether a launch is under way or unanswered.
        self.in_doubt = any(holder["job"]["status"] == Status.READY for holder in report["holders"])
        self.unfinished = sum(self.counts[status] for status in UNFINISHED)
        self.workers = [worker for worker in self._record["workers"].values() if worker["ends"] > now]
        self.paused = "paused" in self._record
        self.troubled = [JobRecord.from_stored(job) for job in report["troubled"]]
        self.troubled_count: int = report["troubled_count"]
        self.oldest_wait = (now - report.get("waiting_since", now)) / 1000
        samples = [float(sample) / 1000 for sample in report["samples"]]
        self.seconds_per_page = statistics.median(samples) if samples else None
        #: [time, our tasks, other people's], newest first, if it was asked for. Times with no entry had none of ours.
        self.history: list[list[int]] = list(report["history"])
        self.holders = [self._own_slot(holder) for holder in report["holders"]]
        if self.unfinished:
            for remote_id, task in self._record["foreign"].items():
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
        return any(worker["owner"] == ANYONE for worker in self.workers)

    def to_dict(self) -> dict[str, Any]:
        return {
            "account": self.id,
            "service": self.service,
            "causes": [asdict(cause) for cause in self.causes],
            "paused": self.paused,
            "counts": self.counts,
            "slots": self.slots,
            "holders": [asdict(slot) for slot in self.holders],
            "workers": [{"host": worker["host"], "pid": worker["pid"]} for worker in self.workers],
            "troubled": self.troubled_count,
            "oldest_wait_seconds": self.oldest_wait,
        }

    def _own_slot(self, holder: Mapping[str, Any]) -> Slot:
        job, seconds = holder["job"], (self._now - holder.get("since", self._now)) / 1000
        usual = (self.seconds_per_page or OVERDUE_MINIMUM) * job["pages"]
        overdue = seconds > max(OVERDUE_FACTOR * usual, OVERDUE_MINIMUM)
        return Slot(job["id"], job["name"], job.get("remote_id"), seconds, overdue)

    def _causes(self) -> Iterator[Cause]:
        record, name = self._record, self._record["name"]
        named = name != DEFAULT_ACCOUNT
        setting = f"DOCFERRY_ACCOUNTS__{name.upper()}__" if named else "PDFCRAFT_"
        flag = " --sandbox" if self.service == SANDBOX else ""
        if self.paused:
            yield Cause(
                "paused",
                "The account was paused by hand.",
                f"Run `docferry resume{f' --account {name}' * named}{flag}`.",
            )
        yield from self._queue_causes()
        if not self.workers and self.unfinished:
            yield Cause("no_worker", "No worker is alive for this account.", f"Run `docferry worker{flag}`.")
            return
        refused = [(worker, record["refused"].get(worker["key"])) for worker in self.workers]
        for worker, refusal in refused:
            if refusal:
                yield Cause(
                    "key_refused" if all(each for _, each in refused) else "some_keys_refused",
                    f"The service refuses the API key of a worker on host {worker['host']}: {_said(refusal['error'])}",
                    f"Mend {setting}API_KEY. No job has failed.",
                )
        if credit := record.get("no_credit"):
            code = "no_credit" if credit["ends"] > self._now else "credit_unproved"
            yield Cause(
                code, f"The account is out of credit: {_said(credit['error'])}", "Top it up; work then resumes."
            )
        if (held := record.get("held")) and held["ends"] > self._now:
            wait = duration((held["ends"] - self._now) / 1000)
            yield Cause("rate_limited", f"The service asked for a pause: {_said(held['error'])}", f"It ends in {wait}.")
        if (error := record.get("duty_trouble")) and record["duty_failures"] >= 3:
            never_seen = "trusted" not in record and error["code"] in ("http_404", "unexpected_answer")
            yield Cause(
                "wrong_base_url" if never_seen and record["duty_failures"] >= 5 else "service_unreachable",
                f"The service's lists can't be read at {self.service}: {_said(error)}",
                f"Check {setting}BASE_URL and the network.",
            )
        yield from self._store_causes()
        yield from self._slot_causes()
        if self.troubled:
            job = self.troubled[0]
            yield Cause(
                "jobs_in_trouble",
                f"{counted(self.troubled_count, 'job')} waiting to try again. {job.name}: {_said(job.trouble or {})}",
                f"See `docferry show {job.id}`. Workers keep trying{_way_out(job)}.",
            )

    def _store_causes(self) -> Iterator[Cause]:
        if self._unsaved >= 2 * self.slots and self.troubled:
            message = f"Launches have stopped until {counted(self._unsaved, 'paid result')} can be saved."
            yield Cause("results_unsaved", message, "See `docferry jobs --status downloading`.")
        if self._stores and all(store.get("trouble") for store in self._stores):
            action = "Make room in DOCFERRY_STORE, or let the results that wait there be delivered."
            yield Cause("store_full", f"Launches have stopped. {self._stores[0]['trouble']}", action)

    def _queue_causes(self) -> Iterator[Cause]:
        """Why the queue stands still although the account could work. Its oldest job speaks for the rest."""
        job = self._oldest_queued
        if job is None or (self.workers and self.counts["queued"] < self.unfinished):
            return
        name, owners = job.get("batch") or job["id"], [worker["owner"] for worker in self.workers]
        if job.get("paused"):
            yield Cause("jobs_paused", "The queued jobs are paused.", f"Run `docferry resume {name}`.")
        elif job.get("owner", ANYONE) not in (ANYONE, *owners):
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


def _way_out(job: JobRecord) -> str:
    if (job.trouble or {}).get("code") != "storage_unavailable":
        return ""
    return f"; if the folder has moved for good, run `docferry cancel {job.batch or job.id}`"


def _said(error: Mapping[str, Any]) -> str:
    return f"{error['message'].rstrip('.')} ({error['code']})."


def read_status(ledger: Ledger, history: bool = False) -> dict[str, AccountStatus]:
    overview = ledger.reports.overview(history)
    statuses = (AccountStatus(report, overview["now"], overview["stores"]) for report in overview["accounts"])
    return {status.id: status for status in sorted(statuses, key=lambda status: status.id)}


def read_stores(ledger: Ledger) -> list[StoreReport]:
    """What the live workers say of theirs."""
    overview = ledger.reports.overview()
    live = (store for _, store in sorted(overview["stores"].items()) if store["ends"] > overview["now"])
    return [StoreReport(**known_fields(StoreReport, store)) for store in live]
