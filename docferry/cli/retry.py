"""`retry`."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from docferry.cli import cost, summary
from docferry.cli.common import Json, connected, find, note_missing_worker
from docferry.cli.output import note, say, say_json
from docferry.errors import DocferryError, PaymentRequired
from docferry.model.account import SANDBOX
from docferry.model.text import counted

if TYPE_CHECKING:
    from docferry import Batch, Client, Job

Outcomes = list[tuple["Job", DocferryError | None]]

_LISTED = 20


def retry(
    ids: Annotated[list[str], Argument(metavar="ID...", help="Jobs, or batches whose missing outputs to retry.")],
    pay: Annotated[bool, Option("--pay", help="Pay for a new conversion where no result can be fetched.")] = False,
    redo: Annotated[bool, Option("--redo", help="Buy a result again; of a batch, each that is incomplete.")] = False,
    as_json: Json = False,
) -> None:
    """Fetch a result again, or with --pay convert again. On the embedded Redis, this waits for the end."""
    from docferry.model.batch import job_row

    with connected() as client:
        client.ledger.reports_charges = True
        targets = [find(client, name) for name in ids]
        outcomes = [outcome for target in targets for outcome in _retry(target, pay, redo)]
        if not as_json:
            _say_outcomes(outcomes)
        started = [job for job, error in outcomes if not error]
        try:
            for account_id in dict.fromkeys(job.record.account for job in started):
                _finish(client, account_id, [job for job in started if job.record.account == account_id], as_json)
        except KeyboardInterrupt, DocferryError:
            cost.note_charges_so_far(client, lambda: client.ledger.reports.each_job(job.id for job in started))
            raise
        ended = [job for job in started if job.status.finished]
        charged = client.ledger.jobs.report_charges(job.record for job in ended)
    if as_json:
        say_json([{"job": job.to_dict(), "error": error and error.to_dict()} for job, error in outcomes])
    elif ended:
        summary.say_rows(map(job_row, ended))
        say(cost.charged(charged))
    raise Exit(1 if len(started) < len(outcomes) or any(job.error or job.incomplete for job in ended) else 0)


def _retry(target: Job | Batch, pay: bool, redo: bool) -> Outcomes:
    from docferry import Job

    if not isinstance(target, Job):
        # What an interrupted retry began is no longer missing, and the same command must carry it on.
        begun = [job for job in target.jobs if not job.status.finished and job.record.asked > job.record.created]
        return [*((job, None) for job in begun), *target.retry(pay=pay, redo=redo)]
    try:
        target.retry(pay=pay, redo=redo)
    except DocferryError as error:
        return [(target, error)]
    return [(target, None)]


def _say_outcomes(outcomes: Outcomes) -> None:
    refused = [(job, error) for job, error in outcomes if error]
    for _, error in refused[:_LISTED]:
        say(error.message)
    pages = sum(job.pages for job, error in refused if isinstance(error, PaymentRequired))
    price = f" With --pay, the rest would cost {counted(pages, 'page')}." if pages else ""
    say(f"Retrying {len(outcomes) - len(refused):,} of {counted(len(outcomes), 'job')}.{price}")


def _finish(client: Client, account_id: str, jobs: list[Job], quiet: bool) -> None:
    """Runs the jobs where `convert` would bring a worker for them. Elsewhere they are left to the workers."""
    from docferry.cli import progress
    from docferry.local.convert import ConvertRun, brings_worker, own_worker
    from docferry.local.following import Following

    name, _, service = account_id.partition("@")
    settings = client.settings.model_copy(update={"sandbox": service == SANDBOX, "account": name})
    if not any(each.id == account_id and brings_worker(settings, each) for each in settings.accounts_with_keys()):
        return note_missing_worker(client, account_id)
    with connected(settings=settings, with_sandbox=True) as own, own_worker(own) as supervisor:
        run, following = ConvertRun(own, supervisor, note), Following(own.ledger, (job.record for job in jobs))
        run.adopt(following)
        with progress.display(following, quiet) as show:
            run.follow(following, show)
        run.clear_up()
    for job in jobs:
        job.reload()
    return None
