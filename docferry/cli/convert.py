"""`convert`, `submit`, `demo` and `wait`."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from docferry.cli import summary
from docferry.cli.common import AccountName, Json, Sandbox, connected, find, note_missing_worker
from docferry.cli.output import note

if TYPE_CHECKING:
    from docferry import Client

_RESULT, _HANDLING = "The result", "Handling"


def _taking_documents(run: Callable[..., None]) -> Callable[..., None]:
    """`convert` and `submit` take the same arguments."""

    def command(
        sources: Annotated[list[str], Argument(metavar="SOURCE...", help="Files, or folders to walk.")],
        to: Annotated[list[str], Option(metavar="FORMAT", help="markdown, epub or pdf. Repeat it for several.")],
        out: Annotated[str, Option(metavar="DIR", help="The folder that results go to.")],
        translate: Annotated[
            list[str] | None, Option(metavar="LANG", help="Such as de. Repeat it for several.")
        ] = None,
        sandbox: Sandbox = False,
        dry_run: Annotated[bool, Option("--dry-run", help="Say what would be converted, and stop.")] = False,
        as_json: Json = False,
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
        account: AccountName = None,
    ) -> None:
        request: dict[str, Any] = {
            "sources": sources,
            "to": to,
            "out": out,
            "translate": translate,
            "rendering": rendering,
            "prompt": prompt,
            "footnotes": footnotes,
            "zip": keep_zip,
            "overwrite": overwrite,
            "pay": pay,
            "priority": priority and priority.lower(),
            "start_timeout": start_timeout,
            "budget": budget,
            "webhook": webhook,
            "email": email,
            "email_language": email_language,
        }
        converts = run is run_convert and not dry_run
        with connected(sandbox=sandbox, account=account, with_sandbox=converts, leave_no_trace=dry_run) as client:
            if dry_run:
                raise Exit(summary.report_plan(client.plan(**request), as_json))
            run(client, request, as_json)

    command.__name__, command.__doc__ = run.__name__.removeprefix("run_"), run.__doc__
    return command


def run_submit(client: "Client", request: dict[str, Any], as_json: bool) -> None:
    """Record documents for the workers, and return."""
    batch = client.submit_many(**request)
    status = summary.report_batch(batch, as_json, every_row=False)
    note_missing_worker(client, batch.record.account)
    raise Exit(status)


def run_convert(client: "Client", request: dict[str, Any], as_json: bool) -> None:
    """Convert documents and wait for them. The same command again carries on, and pays nothing twice."""
    from docferry.cli import progress
    from docferry.local.convert import ConvertRun, own_worker

    with own_worker(client) as supervisor:
        batch = client.submit_many(**request)
        try:
            run = ConvertRun(client, batch, supervisor, note)
            with progress.display(client.ledger, batch, quiet=as_json) as show:
                run.follow(show)
            run.clear_up()
        except KeyboardInterrupt:
            goes_on = "The same command carries on, without paying again." if supervisor else "The workers carry on."
            note(f"Stopped with batch {batch.id} unfinished. {goes_on}")
            raise Exit(130) from None
    raise Exit(summary.report_batch(batch, as_json, every_row=True))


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
        list[str] | None, Argument(metavar="[ID]...", help="Jobs or batches; all unfinished if none.")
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
            raise Exit(summary.report_batch(waited[0], as_json, every_row=True))
        raise Exit(summary.report_rows(summary.rows_of(waited), as_json))
