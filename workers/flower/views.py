"""What the Conversions pages show. These run in threads, and each reads a bounded number of records."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from docferry.client.batch import Batch
from docferry.client.client import Client
from docferry.client.job import Job
from docferry.errors import InvalidRequest, PaymentRequired
from docferry.model.job import Status
from docferry.model.status import AccountStatus
from docferry.model.text import duration
from docferry.workers.flower.chart import SlotChart

PAGE = 25
_BATCHES_READ, _BATCHES_SHOWN, _FINISHED_BATCHES_SHOWN = 200, 10, 3
_PACE_JOBS = 30


@dataclass(frozen=True, slots=True)
class Overview:
    accounts: list[tuple[AccountStatus, SlotChart]]
    counts: Counter[str]
    #: Each with its time left, in words.
    batches: list[tuple[Batch, str]]
    batches_not_shown: int


@dataclass(frozen=True, slots=True)
class Query:
    text: str = ""
    status: str = ""
    after: str = ""
    #: The jobs that a search has already found, when only their rows are to be refreshed.
    ids: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Listing:
    jobs: list[Job]
    after: str | None


def overview(client: Client) -> Overview:
    statuses, now = client.ledger.reports.status(history=True), client.ledger.reports.now()
    counts: Counter[str] = Counter()
    for account in statuses.values():
        counts.update(account.counts)
    recent = client.batches(limit=_BATCHES_READ)
    running = [batch for batch in reversed(recent) if not batch.status.finished]
    finished = [batch for batch in recent if batch.status.finished][:_FINISHED_BATCHES_SHOWN]
    return Overview(
        [(account, SlotChart.of(account, now)) for account in statuses.values()],
        counts,
        [
            (batch, _time_left(client, batch, statuses.get(batch.record.account), now))
            for batch in (running + finished)[:_BATCHES_SHOWN]
        ],
        max(len(running) - _BATCHES_SHOWN, 0),
    )


def _time_left(client: Client, batch: Batch, account: AccountStatus | None, now: int) -> str:
    """By the batch's own recent pace, which already reflects its share of the slots."""
    if batch.record.ended:
        return f"took {duration((batch.record.ended - batch.record.created) / 1000)}"
    if account and account.stalled:
        return "held up"
    reports = client.ledger.reports
    recent = list(reports.each_job(reports.batch_ended(batch.id, -_PACE_JOBS)))
    # Cancelled jobs and results that were already there end at once, and say nothing of the pace.
    worked = [job for job in recent if job.ended and job.status != Status.CANCELLED and not job.already_there]
    if not worked:
        return "no estimate yet"
    if len(recent) == _PACE_JOBS and len(worked) > 1:
        since, finished = worked[0].ended or now, len(worked) - 1
    else:
        began = (at for job in worked for at, event in job.timeline if event == Status.STAGING)
        since, finished = min(began, default=batch.record.created), len(worked)
    return f"about {duration(batch.unfinished * (now - since) / finished / 1000)} left"


def listing(client: Client, query: Query) -> Listing:
    status, after = query.status or None, query.after or None
    if query.ids:
        records = client.ledger.reports.each_job(query.ids[: 2 * PAGE])
        return Listing([Job(client.ledger, record) for record in records], None)
    if query.text:
        return Listing(*client.search(query.text, status=status, limit=PAGE, after=after))
    jobs = client.jobs(status=status, limit=PAGE + 1, after=after)
    return Listing(jobs[:PAGE], jobs[PAGE - 1].id if len(jobs) > PAGE else None)


def details(client: Client, job_id: str) -> tuple[Job, list[dict[str, Any]]]:
    return client.get(job_id), client.deliveries(job_id)


def act(client: Client, job_id: str, action: str, pay: str) -> None:
    """`pay` is the end time of the attempt that the person saw, so that a form sent again can't pay again."""
    job = client.get(job_id)
    if action in ("retry", "pay"):
        if not job.status.finished:
            raise InvalidRequest(f"The job is already {job.status}.")
        try:
            if action == "pay":
                raise PaymentRequired("A new conversion is paid for.")
            job.retry()
        except PaymentRequired:
            if pay != str(job.record.ended):
                raise
            job.retry(pay=True)
    elif not job.cancel() and (obstacle := job.why_not_cancelled) and obstacle.code != "cancel_pending":
        raise obstacle
