"""`status`, `jobs`, `batches` and `show`."""

from collections.abc import Iterable
from dataclasses import asdict
from itertools import chain, islice
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from docferry.cli import summary
from docferry.cli.common import Json, Since, TenantName, Until, connected, find
from docferry.cli.output import note, say, say_csv, say_json, say_table, short
from docferry.errors import DocferryError, InvalidRequest
from docferry.model.text import counted, duration

if TYPE_CHECKING:
    from docferry import Client, Job
    from docferry.model.batch import Row
    from docferry.model.status import AccountStatus

_NEWEST = 50
_CSV_HEADER = ["source", "to", "translate", "pages", "outcome", "error_code", "error", "result", "job"]
_BILL_HEADER = ["date", "account", "tenant", "budget", "charged_pages"]


def status(
    check: Annotated[bool, Option("--check", help="Exit 1 if something holds work up.")] = False, as_json: Json = False
) -> None:
    """Say what is running, what is stuck, and why."""
    with connected() as client:
        statuses = sorted(client.status(), key=lambda status: not status.causes)
        stores = client.stores()
    if as_json:
        say_json({"accounts": [status.to_dict() for status in statuses], "stores": list(map(asdict, stores))})
    else:
        if not statuses:
            say("No job has been submitted, and no worker has run.")
        for status in statuses:
            _say_status(status)
        for store in stores:
            say(f"{store} {store.trouble or ''}".rstrip())
    raise Exit(1 if check and any(status.held_up_by or status.deliveries_stuck for status in statuses) else 0)


def _say_status(status: AccountStatus) -> None:
    for cause in status.causes:
        say(f"! {cause}")
    say(f"Account {status.id} ({status.service}): {counted(len(status.workers), 'worker')}")
    say("  Jobs:  " + (", ".join(f"{count:,} {name}" for name, count in status.counts.items() if count) or "none"))
    say(f"  Slots: {len(status.holders)} of {status.slots} in use")
    for slot in status.holders:
        say(f"    {slot.job or 'not ours':<16}  {duration(slot.seconds):>7}  {slot.remote_id or '-'}  {slot.name}")


def jobs(
    statuses: Annotated[list[str] | None, Option("--status", help="A job's status, or refused. Repeatable.")] = None,
    batch: Annotated[str | None, Option(metavar="ID", help="One batch, with its refused files.")] = None,
    tenant: TenantName = None,
    metadata: Annotated[list[str] | None, Option(metavar="KEY=VALUE", help="Only jobs with this. Repeatable.")] = None,
    since: Since = None,
    until: Until = None,
    warning: Annotated[str | None, Option(metavar="CODE", help="Only jobs with it, such as result_incomplete.")] = None,
    limit: Annotated[int | None, Option(min=1, show_default=f"{_NEWEST}; all with --csv or --batch")] = None,
    as_csv: Annotated[bool, Option("--csv", help="One row for each source and output, refused files too.")] = False,
    as_json: Json = False,
) -> None:
    """List jobs, newest first."""
    from docferry.model.batch import job_row
    from docferry.model.filters import Filters, JobFilter, metadata_of

    if as_csv and as_json:
        raise InvalidRequest("Pass --csv or --json, not both.")
    filters = Filters(tenant=tenant, metadata=metadata_of(metadata), since=since, until=until, warning=warning)
    statuses = statuses and [name.lower() for name in statuses]
    with connected() as client:
        rows: Iterable[Row[Job]]
        if batch:
            wanted, rows = JobFilter.parse(**filters), client.batch(batch).rows()
            rows = (row for row in rows if (wanted.matches(row.job.record) if row.job else wanted == JobFilter()))
            rows = (row for row in rows if not statuses or (row.job.status if row.job else row.outcome) in statuses)
        elif statuses and "refused" in statuses:
            others = [name for name in statuses if name != "refused"]
            refused = (row for row in client.rows(**filters) if not row.job)
            rows = chain(client.rows(**filters | {"status": others}) if others else (), refused)
        elif as_csv:
            rows = client.rows(**filters | {"status": statuses})
        else:
            newest = client.jobs(limit=(limit := limit or _NEWEST) + 1, **filters | {"status": statuses})
            if len(newest) > limit:
                note(f"These are the newest {limit:,}. Use --limit for more, or --csv for all.")
            rows = map(job_row, newest)
        rows = islice(rows, limit)
        if as_csv:
            say_csv(_CSV_HEADER + _BILL_HEADER, map(_csv_cells, rows))
        elif as_json:
            say_json([row.job.to_dict() if row.job else row.to_dict() | {"status": row.outcome} for row in rows])
        else:
            say_table(["JOB", "STATUS", "PAGES", "SOURCE", "RESULT"], map(_cells, rows))


def _cells(row: Row[Job]) -> list[object]:
    problem = row.problem or (row.job and row.job.trouble)
    state = row.job and ("paused" if row.job.paused and row.job.status == "queued" else row.job.status)
    result = problem.code if problem else row.output and short(row.output)
    return [row.job and row.job.id, state or row.outcome, row.pages, short(row.source), result]


def _csv_cells(row: Row[Job]) -> list[object]:
    from docferry.model.batch import bill

    error = (row.problem.code, row.problem.message) if row.problem else (None, None)
    cells = [row.source, row.to, row.translate, row.pages, row.outcome, *error, row.output, row.job and row.job.id]
    return [*cells, *map((bill(row.job) if row.job else {}).get, _BILL_HEADER)]


def batches(limit: Annotated[int, Option(min=1)] = _NEWEST, as_json: Json = False) -> None:
    """List batches, newest first."""
    with connected() as client:
        listed = [dict(batch.to_dict()) for batch in client.batches(limit=limit)]
    if as_json:
        return say_json(listed)
    for batch in listed:
        if batch["status"] == "succeeded" and batch["missing"]:
            batch["status"] = "incomplete"
    columns = ["id", "status", "total", "unfinished", "missing", "created_at"]
    return say_table([name.upper() for name in columns], ([batch[name] for name in columns] for batch in listed))


def show(name: Annotated[str, Argument(metavar="ID", help="A job or a batch.")], as_json: Json = False) -> None:
    """Show a job with its timeline, or a batch with its rows."""
    from docferry import Job

    with connected() as client:
        found = find(client, name)
        if not isinstance(found, Job):
            summary.report_batch(found, as_json, listing="all")
            if not as_json and found.record.deliveries:
                say(f"Its webhooks: docferry deliveries {found.id}")
            return
        details = found.to_dict() | {"observation": _observation(client, found)}
        details["deliveries"] = client.deliveries(found.id)
    if as_json:
        say_json(details)
        return
    details["eta"] = found.eta and duration(found.eta)
    for field, value in details.items():
        for index, item in enumerate(value if isinstance(value, list) else [value] if value else []):
            say(f"{'' if index else field.replace('_', ' '):<16} {_plain(item)}")


def _plain(value: Any) -> str:
    if not isinstance(value, dict):
        return "yes" if value is True else str(value)
    if "message" in value and "code" in value:
        return f"{value['message']} [{value['code']}]"
    if "event" in value and "at" in value:
        return f"{value['at']}  {value['event']}"
    return ", ".join(f"{name}: {item}" for name, item in value.items() if name != "log")


def _observation(client: Client, job: Job) -> Any:
    try:
        return client.observe(job.id)
    except DocferryError as error:
        note(f"No observation: {error}")
        return None
