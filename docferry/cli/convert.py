"""`convert`, `submit`, `demo` and `wait`."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from docferry.cli import check, cost, summary
from docferry.cli.common import (
    AccountName,
    Json,
    Metadata,
    Sandbox,
    Tenant,
    connected,
    find,
    note_missing_worker,
)
from docferry.cli.output import note, say
from docferry.errors import DocferryError, InvalidRequest

if TYPE_CHECKING:
    from docferry import Client, Job

_CHOICE, _RESULT, _HANDLING = "Which documents", "The result", "Handling"
_SETTLE_SECONDS = 30


def _taking_documents(run: Callable[..., None]) -> Callable[..., None]:
    """`convert` and `submit` take the same arguments."""
    waits = run is run_convert

    def command(
        sources: Annotated[list[str] | None, Argument(metavar="SOURCE", help="Files, or folders to walk.")] = None,
        *,
        to: Annotated[
            list[str] | None, Option(metavar="FORMAT", help="markdown, epub or pdf. Repeat it for several.")
        ] = None,
        out: Annotated[str, Option(metavar="DIR", help="The folder that results go to.")],
        translate: Annotated[
            list[str] | None, Option(metavar="LANG", help="Such as de. Repeat it for several.")
        ] = None,
        sandbox: Sandbox = False,
        dry_run: Annotated[bool, Option("--dry-run", help="Say what would be converted, and stop.")] = False,
        yes: Annotated[
            bool,
            Option(
                "--yes", "-y", help=f"Don't ask before paying for over {cost.ASK_ABOVE_PAGES} pages.", hidden=not waits
            ),
        ] = False,
        as_json: Json = False,
        listed: Annotated[
            str | None,
            Option("--from", metavar="LIST.csv", help="A list with a source column.", rich_help_panel=_CHOICE),
        ] = None,
        exclude: Annotated[
            list[str] | None,
            Option(metavar="GLOB", help="Leave out such files and folders. Repeatable.", rich_help_panel=_CHOICE),
        ] = None,
        limit: Annotated[
            int | None, Option(metavar="N", help="Only the first N that aren't done.", rich_help_panel=_CHOICE)
        ] = None,
        watch: Annotated[
            bool,
            Option("--watch", help="Convert what arrives, until Ctrl-C.", rich_help_panel=_CHOICE, hidden=not waits),
        ] = False,
        settle: Annotated[
            float,
            Option(
                metavar="SECONDS",
                min=0,
                help="How long a watched file must stay unchanged.",
                rich_help_panel=_CHOICE,
                hidden=not waits,
            ),
        ] = _SETTLE_SECONDS,
        pages: Annotated[
            str | None,
            Option(metavar="RANGE", help="Only these pages of a PDF: 1-20, 700- or 1-3,9.", rich_help_panel=_RESULT),
        ] = None,
        split: Annotated[
            bool, Option("--split", help="Convert long PDFs in parts, side by side.", rich_help_panel=_HANDLING)
        ] = False,
        name: Annotated[
            str | None,
            Option("--name", metavar="NAME", help="Name one document's result.", rich_help_panel=_RESULT),
        ] = None,
        rendering: Annotated[
            str | None, Option(help="replace, bilingual or bilingual-inline.", rich_help_panel=_RESULT)
        ] = None,
        prompt: Annotated[str | None, Option(help="Guidance for the translation.", rich_help_panel=_RESULT)] = None,
        footnotes: Annotated[bool, Option("--footnotes", help="Refine footnotes.", rich_help_panel=_RESULT)] = False,
        keep_zip: Annotated[bool, Option("--zip", help="Keep Markdown in its ZIP.", rich_help_panel=_RESULT)] = False,
        overwrite: Annotated[
            bool, Option("--overwrite", help="Move aside what else is at the destination.", rich_help_panel=_RESULT)
        ] = False,
        pay: Annotated[
            bool, Option("--pay", help="Buy again what was paid for and can't be had.", rich_help_panel=_HANDLING)
        ] = False,
        priority: Annotated[
            str | None, Option(help="high, normal or low.", show_default="normal", rich_help_panel=_HANDLING)
        ] = None,
        start_timeout: Annotated[
            float | None, Option(metavar="SECONDS", help="Give up unless launched by then.", rich_help_panel=_HANDLING)
        ] = None,
        budget: Annotated[
            str | None, Option(metavar="NAME", help="Hold the pages against a budget.", rich_help_panel=_HANDLING)
        ] = None,
        webhook: Annotated[
            str | None, Option(metavar="URL", help="Hear of each job's and the batch's end.", rich_help_panel=_HANDLING)
        ] = None,
        email: Annotated[
            str | None, Option(help="Have the service mail this address.", rich_help_panel=_HANDLING)
        ] = None,
        email_language: Annotated[
            str | None, Option(metavar="LANG", help="Of that mail.", rich_help_panel=_HANDLING)
        ] = None,
        tenant: Tenant = None,
        metadata: Metadata = None,
        account: AccountName = None,
    ) -> None:
        if watch:
            others = {"submit": not waits, "--from": listed, "--name": name, "--limit": limit is not None}
            _refuse_with_watch(others | {"--dry-run": dry_run, "--overwrite": overwrite, "--json": as_json})
        from docferry.model.filters import metadata_of

        request: dict[str, Any] = {
            "sources": _sources(sources or [], listed, name),
            "exclude": exclude,
            "limit": limit,
            "to": to,
            "out": out,
            "translate": translate,
            "rendering": rendering,
            "prompt": prompt,
            "footnotes": footnotes,
            "pages": pages,
            "split": split,
            "zip": keep_zip,
            "overwrite": overwrite,
            "pay": pay,
            "priority": priority and priority.lower(),
            "start_timeout": start_timeout,
            "budget": budget,
            "webhook": webhook,
            "email": email,
            "email_language": email_language,
            "tenant": tenant,
            "metadata": metadata_of(metadata),
        }
        if not to and not (listed and any(row.to for row in request["sources"] if not isinstance(row, str))):
            raise InvalidRequest("Say what to convert to: --to markdown, epub or pdf.", field="to")
        converts, may_ask = waits and not dry_run, not (yes or budget)
        with connected(sandbox=sandbox, account=account, with_sandbox=converts, leave_no_trace=dry_run) as client:
            if dry_run:
                raise Exit(summary.report_plan(client.plan(**request), as_json))
            if watch:
                _run_watch(client, request, settle, may_ask)
            run(client, request | ({"approve": cost.approval(client, may_ask)} if waits else {}), as_json)

    command.__name__, command.__doc__ = run.__name__.removeprefix("run_"), run.__doc__
    return command


def _sources(named: list[str], listed: str | None, name: str | None) -> list[Any]:
    from docferry.files.intake.lists import ListRow, read_list

    if name is not None:
        if len(named) != 1 or listed or not name.strip():
            raise InvalidRequest("--name takes a name for one document. For several, use a list.", field="name")
        return [ListRow(named[0], name=name)]
    if not named and listed is None:
        raise InvalidRequest("Name the files or folders to convert, or a list with --from.", field="sources")
    return [*named, *([] if listed is None else read_list(listed))]


def _refuse_with_watch(options: dict[str, object]) -> None:
    if given := [name for name, value in options.items() if value]:
        raise InvalidRequest(f"--watch doesn't go with {given[0]}.", field="watch")


def _run_watch(client: Client, request: dict[str, Any], settle: float, may_ask: bool) -> None:
    from docferry.cli.watch import Watch
    from docferry.local.convert import ConvertRun, own_worker

    watch = Watch(client, request, settle, may_ask)
    try:
        with own_worker(client) as supervisor:
            watch.run(ConvertRun(client, supervisor, note, unattended=True))
    finally:
        note(f"Stopped watching. {cost.charged(watch.pages_charged())}")


def run_submit(client: Client, request: dict[str, Any], as_json: bool) -> None:
    """Record documents for the workers, and return."""
    batch = client.submit_many(**request)
    status = summary.report_batch(batch, as_json, listing="errors")
    note_missing_worker(client, batch.record.account)
    raise Exit(status)


def run_convert(client: Client, request: dict[str, Any], as_json: bool) -> None:
    """Convert documents and wait for them. The same command again carries on, and pays nothing twice."""
    from docferry.cli import progress
    from docferry.local.convert import ConvertRun, own_worker
    from docferry.local.following import FollowingBatch

    client.ledger.reports_charges, batch = True, None
    try:
        with own_worker(client) as supervisor:
            batch = client.submit_many(**request)
            run, jobs = ConvertRun(client, supervisor, note), FollowingBatch(client.ledger, batch)
            with progress.display(jobs, quiet=as_json) as show:
                run.follow(jobs, show)
            run.clear_up()
    except (KeyboardInterrupt, DocferryError) as error:
        if batch is None:
            raise
        cost.note_charges_so_far(client, lambda: (job.record for job in batch.jobs))
        if isinstance(error, DocferryError):
            raise
        goes_on = "The same command carries on, without paying again." if supervisor else "The workers carry on."
        note(f"Stopped with batch {batch.id} unfinished. {goes_on}")
        raise Exit(130) from None
    check.note_rehearsals(client, request["out"])
    raise Exit(summary.report_batch(batch, as_json, "news", client.ledger.jobs.report_charges))


convert, submit = _taking_documents(run_convert), _taking_documents(run_submit)


def demo(folder: Annotated[Path, Argument(help="Where the samples and results go.")] = Path("docferry-demo")) -> None:
    """Write a few sample PDFs and convert them in the sandbox. Needs no key, and costs nothing."""
    from docferry.files import locations
    from docferry.sandbox.samples import write_samples

    with locations.reaching(str(folder)):
        samples = write_samples(folder / "samples")
    note(f"Converting {len(samples)} sample PDFs from {folder / 'samples'} in the sandbox.")
    with connected(sandbox=True, with_sandbox=True) as client:
        run_convert(client, {"sources": samples, "to": ["markdown", "epub"], "out": folder / "results"}, as_json=False)


def wait(
    ids: Annotated[
        list[str] | None, Argument(metavar="[ID]...", help="Jobs or batches; all, if none is named.")
    ] = None,
    timeout: Annotated[float | None, Option(metavar="SECONDS", min=0, help="Stop waiting after this long.")] = None,
    as_json: Json = False,
) -> None:
    """Wait for jobs or batches to end."""
    from docferry import Job
    from docferry.model.job import UNFINISHED

    with connected() as client:
        waited = [find(client, name) for name in ids] if ids else client.jobs(status=UNFINISHED, limit=None)[::-1]
        for account_id in {each.record.account for each in waited}:
            note_missing_worker(client, account_id)
        start = time.monotonic()
        for each in waited:
            each.wait(None if timeout is None else max(timeout - (time.monotonic() - start), 0))
        if len(waited) == 1 and not isinstance(waited[0], Job):
            raise Exit(summary.report_batch(waited[0], as_json, listing="news"))
        if not ids:
            waited = list({each.id: each for each in [*_standing_failures(client), *waited]}.values())
        if not waited and not as_json:
            return say("No job is unfinished, and none has failed.")
        raise Exit(summary.report_rows(summary.rows_of(waited), as_json))


def _standing_failures(client: Client) -> list[Job]:
    """Failed and incomplete jobs, oldest first, but for those whose destination a later job has taken over."""
    from docferry.model.job import INCOMPLETE

    failed = {job.id: job for job in (*client.iter_jobs(status="failed"), *client.iter_jobs(warning=INCOMPLETE))}
    places, standing = set(), []
    for job in client.iter_jobs():
        if not failed:
            break
        place = (job.record.account, job.record.out, job.record.target)
        if failed.pop(job.id, None) and place not in places:
            standing.append(job)
        places.add(place)
    return standing[::-1]
