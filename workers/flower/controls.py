"""Pausing, resuming and cancelling a job, a batch or an account, and what each would cost."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from docferry.client.batch import Batch
from docferry.client.client import Client
from docferry.client.job import Job
from docferry.errors import DocferryError, NotFound
from docferry.model.account import Account
from docferry.model.job import UNFINISHED, JobRecord, Status
from docferry.model.text import counted
from docferry.workers.flower.batches import BatchCard
from docferry.workers.flower.jobs import UNLAUNCHED


@dataclass(frozen=True, slots=True)
class Question:
    """With no `button`, there is nothing to agree to. `fields` go back with the answer."""

    title: str
    lines: Sequence[str]
    button: str | None
    pays: bool = False
    fields: Mapping[str, int] = field(default_factory=dict)
    refusals: Sequence[DocferryError] = ()


def name_of(client: Client, kind: str, subject: str) -> str:
    if kind == "batch":
        return BatchCard.of(client, client.batch(subject), None).folder
    return client.get(subject).source if kind == "job" else _account(client, subject).id


def question(client: Client, kind: str, subject: str, action: str) -> Question:
    jobs = _unfinished(client, kind, subject)
    if not jobs and kind != "account":
        return Question(f"Nothing to {action}", [f"The {kind} has ended."], None)
    waiting = [job for job in jobs if job.status in UNLAUNCHED]
    if action == "resume" and kind == "account":
        outlooks = client.ledger.reports.outlooks([job.id for job in waiting])
        waiting = [job for job, outlook in zip(waiting, outlooks, strict=True) if not outlook.paused]
    count, pages = counted(len(waiting), "waiting job"), pages_of(job for job in waiting if job.may_pay)
    price = counted(pages, "page")
    lines = {
        "pause": [f"This costs nothing. It holds back {count}, which would pay for {price}."],
        "resume": [f"This lets {count} go ahead, and pays for up to {price}."],
        "cancel": [f"This costs nothing. It cancels {count}, which would pay for {price}."],
        "abandon": ["The job ends at once, and nothing is delivered. What it has paid stays paid."],
    }[action]
    launched = [job for job in jobs if job.status not in UNLAUNCHED]
    stuck = [job for job in launched if job.status == Status.DOWNLOADING and job.trouble and action == "cancel"]
    if stuck:
        lines.append(f"It ends {counted(len(stuck), 'job')} that can't be delivered, once the store has each result.")
    if action in ("pause", "cancel") and (late := [job for job in launched if job not in stuck]):
        lines.append(
            f"The service has no cancel, so it is too late for {counted(len(late), 'launched job')} of "
            f"{counted(pages_of(late), 'page')}. Paid results are still fetched."
        )
        if kind != "account" and not waiting and not stuck:
            return Question(f"Nothing to {action}", lines[1:], None)
    verb = f"{'Give up' if action == 'abandon' else action.title()} the {kind}"
    pays = action == "resume" and pages > 0
    return Question(f"{verb}?", lines, f"Resume, and pay for up to {price}" if pays else verb, pays)


def carry_out(client: Client, kind: str, subject: str, action: str) -> None:
    """Doing any of these twice is the same as doing it once."""
    if kind == "account":
        client.ledger.jobs.pause_account(_account(client, subject), action == "pause")
    elif action == "pause":
        handle(client, kind, subject).pause()
    elif action == "resume":
        handle(client, kind, subject).resume()
    else:
        (found := handle(client, kind, subject)).cancel(abandon=action == "abandon")
        obstacle = isinstance(found, Job) and not found.trouble and found.why_not_cancelled
        if obstacle and obstacle.code != "cancel_pending":
            raise obstacle


def handle(client: Client, kind: str, subject: str) -> Job | Batch:
    return client.get(subject) if kind == "job" else client.batch(subject)


def pages_of(jobs: Iterable[JobRecord]) -> int:
    """Jobs with the same content share one conversion."""
    return sum({job.conversion: job.pages_to_pay for job in jobs}.values())


def _unfinished(client: Client, kind: str, subject: str) -> list[JobRecord]:
    reports = client.ledger.reports
    ids: Iterable[str] = [subject]
    if kind == "batch":
        ids = reports.batch_members(subject, "open")
    elif kind == "account":
        ids = reports.job_ids(UNFINISHED, [subject])
    return [job for job in reports.each_job(ids) if not job.status.finished]


def _account(client: Client, account_id: str) -> Account:
    """From the ledger, since Flower has none of the workers' settings."""
    for record in client.ledger.reports.accounts():
        if record.id == account_id:
            return Account(record.name, record.service, record.slots)
    raise NotFound(f"There is no account {account_id[:40]!r}.")
