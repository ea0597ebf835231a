"""`cancel`, `retry`, `pause`, `resume` and `budget`."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option, Typer

from docferry.cli.common import AccountName, Json, Sandbox, connected, find, note_missing_worker
from docferry.cli.output import say, say_json, say_table, short
from docferry.errors import DocferryError, InvalidRequest, PaymentRequired
from docferry.model.text import counted

if TYPE_CHECKING:
    from docferry import Job

Ids = Annotated[list[str] | None, Argument(metavar="[ID]...", help="Jobs or batches.")]

_LISTED = 20


def cancel(
    ids: Ids = None,
    everything: Annotated[
        bool, Option("--all", help="Every unfinished job; with --account or --sandbox, that account's.")
    ] = False,
    abandon: Annotated[
        bool, Option("--abandon", help="Give up launched jobs too, without fetching their results.")
    ] = False,
    account: AccountName = None,
    sandbox: Sandbox = False,
    as_json: Json = False,
) -> None:
    """Cancel jobs that haven't been launched, and give up deliveries that are stuck. Paid results are kept."""
    from docferry import Job

    if bool(ids) == everything:
        raise InvalidRequest("Either name the jobs or batches to cancel, or pass --all for everything.")
    with connected(sandbox=sandbox, account=account) as client:
        targets = [find(client, name) for name in ids or []]
        if abandon and everything:
            raise InvalidRequest("--abandon can lose paid results, so name the jobs or batches.")
        jobs = client.cancel_all(every_account=not (account or sandbox)) if everything else []
        for target in targets:
            if isinstance(target, Job):
                target.cancel(abandon=abandon)
            jobs += [target] if isinstance(target, Job) else target.cancel(abandon=abandon)
    survivors = [job for job in jobs if job.status != "cancelled"]
    if as_json:
        say_json([job.to_dict() for job in jobs])
    else:
        for job in survivors[:_LISTED]:
            say(f"{job.id} {short(job.source)}: {job.why_not_cancelled}")
        say(f"Cancelled {len(jobs) - len(survivors):,} of {counted(len(jobs), 'job')}.")
    raise Exit(1 if survivors else 0)


def retry(
    ids: Annotated[list[str], Argument(metavar="ID...", help="Jobs, or batches whose missing outputs to retry.")],
    pay: Annotated[bool, Option("--pay", help="Pay for a new conversion where no result can be fetched.")] = False,
    as_json: Json = False,
) -> None:
    """Fetch a result again, or with --pay convert again."""
    from docferry import Job

    outcomes: list[tuple[Job, DocferryError | None]] = []
    with connected() as client:
        for target in [find(client, name) for name in ids]:
            outcomes += [(target, _retry(target, pay))] if isinstance(target, Job) else target.retry(pay=pay)
        for account_id in {job.record.account for job, error in outcomes if not error}:
            note_missing_worker(client, account_id)
    refused = [(job, error) for job, error in outcomes if error]
    if as_json:
        say_json([{"job": job.to_dict(), "error": error and error.to_dict()} for job, error in outcomes])
    else:
        for _, error in refused[:_LISTED]:
            say(error.message)
        pages = sum(job.pages for job, error in refused if isinstance(error, PaymentRequired))
        cost = f" With --pay, the rest would cost {counted(pages, 'page')}." if pages else ""
        say(f"Retrying {len(outcomes) - len(refused):,} of {counted(len(outcomes), 'job')}.{cost}")
    raise Exit(1 if refused else 0)


def _retry(job: "Job", pay: bool) -> DocferryError | None:
    try:
        job.retry(pay=pay)
    except DocferryError as error:
        return error
    return None


def pause(ids: Ids = None, account: AccountName = None, sandbox: Sandbox = False, as_json: Json = False) -> None:
    """Stop spending on jobs, batches, or with no ID the account. Paid results are still collected."""
    _set_paused(True, ids, account, sandbox, as_json)


def resume(ids: Ids = None, account: AccountName = None, sandbox: Sandbox = False, as_json: Json = False) -> None:
    """Lift a pause, or hand a batch whose `convert` has gone to the workers."""
    _set_paused(False, ids, account, sandbox, as_json)


def _set_paused(paused: bool, ids: list[str] | None, account: str | None, sandbox: bool, as_json: bool) -> None:
    with connected(sandbox=sandbox, account=account) as client:
        for target in [find(client, name) for name in ids] if ids else [client]:
            (target.pause if paused else target.resume)()
        names = ids or [f"account {client.account().id}"]
    if as_json:
        say_json({"paused": paused, "targets": names})
    else:
        say(f"{'Paused' if paused else 'Resumed'} {', '.join(names)}.")


budget = Typer(help="Limit spending, in pages. This is docferry's own guard, not the invoice.", no_args_is_help=True)


@budget.command("set")
def set_budget(name: str, pages: int, as_json: Json = False) -> None:
    """Make a budget, or change its size."""
    with connected() as client:
        _say_budgets([client.set_budget(name, pages)], as_json)


@budget.command("show")
def show_budgets(name: Annotated[str | None, Argument()] = None, as_json: Json = False) -> None:
    """Show one budget, or all."""
    with connected() as client:
        _say_budgets([client.budget(name)] if name else client.budgets(), as_json)


@budget.command("delete")
def delete_budget(name: str, as_json: Json = False) -> None:
    """Delete a budget. Jobs that hold pages in it carry on."""
    with connected() as client:
        client.delete_budget(name)
    if as_json:
        say_json({"deleted": name})
    else:
        say(f"Deleted budget {name}.")


def _say_budgets(budgets: list[dict[str, Any]], as_json: bool) -> None:
    if as_json:
        say_json(budgets)
    else:
        say_table(["NAME", "PAGES", "HELD", "SPENT", "LEFT"], (list(each.values()) for each in budgets))
