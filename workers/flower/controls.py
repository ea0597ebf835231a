"""Pausing, resuming and cancelling a job, a batch or an account, and what each would cost."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from docferry.client.batch import Batch
from docferry.client.client import Client
from docferry.client.job import Job
from docferry.errors import DocferryError, NotFound
from docferry.model.account import Account
from docferry.model.job import UNFINISHED
from docferry.model.text import counted
from docferry.workers.flower.batches import BatchCard


@dataclass(frozen=True, slots=True)
class Question:
    """With no `button`, there is nothing to agree to. `fields` go back with the answer."""

    title: str
    lines: Sequence[str]
    button: str | None
    fields: Mapping[str, int] = field(default_factory=dict)
    #: Each with its job's tenant.
    refusals: Sequence[tuple[DocferryError, str | None]] = ()

    @property
    def pages(self) -> int:
        """The most that agreeing pays for."""
        return self.fields.get("pages", 0)


def name_of(client: Client, kind: str, subject: str) -> str:
    if kind == "batch":
        return BatchCard.of(client, client.batch(subject), None).label
    return client.get(subject).source if kind == "job" else _account(client, subject).id


def question(client: Client, kind: str, subject: str, action: str) -> Question:
    stakes = list(client.ledger.jobs.stakes(_job_ids(client, kind, subject)))
    if not stakes and kind != "account":
        return Question(f"Nothing to {action}", [f"The {kind} has ended."], None)
    verb = f"{'Give up' if action == 'abandon' else action.title()} the {kind}"
    resumes_account = kind == "account" and action == "resume"
    waiting = [each for each in stakes if each.waits and not (resumes_account and each.set_aside)]
    count, pages = counted(len(waiting), "waiting job"), pages_of((each.conversion, each.price) for each in waiting)
    price = counted(pages, "page")
    if action == "resume" and kind != "account" and stakes[0].account_paused:
        line = f"The account is paused too, so this pays for nothing. It leaves {count} to go ahead with the account."
        return Question(f"{verb}?", [line], verb)
    if action == "resume" and pages:
        line = f"This lets {count} go ahead, and pays for up to {price}."
        return Question(f"{verb}?", [line], f"Resume, and pay for up to {price}", {"pages": pages})
    lines = {
        "pause": [f"This costs nothing. It holds back {count}, which would pay for {price}."],
        "resume": [f"This lets {count} go ahead, and pays for no pages."],
        "cancel": [f"This costs nothing. It cancels {count}, which would pay for {price}."],
        "abandon": ["The job ends at once, and nothing is delivered. What it has paid stays paid."],
    }[action]
    stuck = [each for each in stakes if each.stuck and action == "cancel"]
    if stuck:
        lines.append(f"It ends {counted(len(stuck), 'job')} that can't be delivered, once the store has each result.")
    late = [each for each in stakes if (each.launched or not each.waits) and not (each.stuck and action == "cancel")]
    if action in ("pause", "cancel") and late:
        launched = counted(pages_of((each.conversion, each.launched) for each in late), "page")
        lines.append(
            f"The service has no cancel, so it is too late for {launched} of {counted(len(late), 'launched job')}. "
            "Paid results are still fetched."
        )
        if kind != "account" and not waiting and not stuck:
            return Question(f"Nothing to {action}", lines[1:], None)
    return Question(f"{verb}?", lines, verb)


def carry_out(client: Client, kind: str, subject: str, action: str, agreed_pages: int) -> bool:
    """False if it would now pay for more, so that the person must be asked again. Doing it twice does no more."""
    if action == "resume" and question(client, kind, subject, action).pages > agreed_pages:
        return False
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
    return True


def handle(client: Client, kind: str, subject: str) -> Job | Batch:
    return client.get(subject) if kind == "job" else client.batch(subject)


def pages_of(prices: Iterable[tuple[str, int]]) -> int:
    """Takes each job's conversion and pages. Jobs with the same content share a conversion, which is paid for once."""
    return sum(dict(sorted(prices)).values())


def _job_ids(client: Client, kind: str, subject: str) -> Iterable[str]:
    if kind == "account":
        return client.ledger.reports.job_ids(UNFINISHED, [subject])
    return client.ledger.reports.batch_members(subject, "open") if kind == "batch" else [client.get(subject).id]


def _account(client: Client, account_id: str) -> Account:
    """From the ledger, since Flower has none of the workers' settings."""
    for record in client.ledger.reports.accounts():
        if record.id == account_id:
            return Account(record.name, record.service, record.slots)
    raise NotFound(f"There is no account {account_id[:40]!r}.")
