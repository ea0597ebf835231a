"""`task`."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from docferry.cli import summary
from docferry.cli.common import AccountName, Json, Metadata, Tenant, connected, note_missing_worker
from docferry.errors import InvalidRequest


def task(
    path: Annotated[str, Argument(help="The task's path under the account's base URL.")],
    given: Annotated[str, Option("--input", metavar="JSON|@FILE", help="The task's input.")],
    out: Annotated[str, Option(metavar="DIR", help="The folder that the result goes to.")],
    account: AccountName = None,
    name: Annotated[str | None, Option(help="Save the result as NAME.json.")] = None,
    idempotency_key: Annotated[str | None, Option(metavar="KEY", help="The same key is the same job.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Move aside what else is at the destination.")] = False,
    priority: Annotated[str | None, Option(help="high, normal or low.", show_default="normal")] = None,
    start_timeout: Annotated[float | None, Option(metavar="SECONDS", help="Give up unless started by then.")] = None,
    webhook: Annotated[str | None, Option(metavar="URL", help="Hear of the job's end.")] = None,
    tenant: Tenant = None,
    metadata: Metadata = None,
    wait: Annotated[bool, Option("--wait", help="Wait for the job to end.")] = False,
    as_json: Json = False,
) -> None:
    """Record a task for the workers of an account on a job API, such as Refabric's."""
    from docferry.model.filters import metadata_of

    options: dict[str, Any] = {
        "overwrite": overwrite,
        "priority": priority and priority.lower(),
        "start_timeout": start_timeout,
        "tenant": tenant,
        "metadata": metadata_of(metadata),
    }
    with connected(account=account) as client:
        job = client.submit_task(
            path, _read_input(given), out=out, name=name, idempotency_key=idempotency_key, webhook=webhook, **options
        )
        note_missing_worker(client, job.record.account)
        if wait:
            job.wait()
    raise Exit(summary.report_job(job, as_json))


def _read_input(given: str) -> Any:
    try:
        return json.loads(Path(given[1:]).read_bytes() if given.startswith("@") else given)
    except (OSError, ValueError) as error:
        raise InvalidRequest(f"--input can't be read as JSON: {error}.", field="input") from None
