"""`cancel`, `pause`, `resume` and `budget`."""

from typing import Annotated, Any

from typer import Argument, Exit, Option, Typer

from docferry.cli.common import AccountName, Json, Rehearsed, Sandbox, connected, find
from docferry.cli.output import say, say_json, say_table, short
from docferry.errors import InvalidRequest
from docferry.model.text import counted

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
def show_budgets(
    name: Annotated[str | None, Argument()] = None, sandbox: Rehearsed = False, as_json: Json = False
) -> None:
    """Show one budget, or all, with the batches that hold their pages."""
    with connected(sandbox=sandbox) as client:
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
        return
    columns = ["name", "pages", "held", "spent", "left"]
    say_table([name.upper() for name in columns], ([each[name] for name in columns] for each in budgets))
    for each in budgets:
        for holder in each["holders"]:
            batch, pages = holder["batch"], counted(holder["pages"], "page")
            say(f"Batch {batch} holds {pages} of {each['name']}. To release them: docferry cancel {batch}")
