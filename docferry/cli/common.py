"""Options and set-up that several commands share."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

from typer import Option

from docferry.cli.output import note
from docferry.errors import NotFound
from docferry.model.account import SANDBOX

if TYPE_CHECKING:
    from docferry import Batch, Client, Job
    from docferry.settings import Settings

Json = Annotated[bool, Option("--json", help="Print the report as JSON.")]
Sandbox = Annotated[bool, Option("--sandbox", help="Use the free local stand-in, not PDF Craft.")]
Rehearsed = Annotated[bool, Option("--sandbox", help="Show what rehearsals have used, which is counted apart.")]
AccountName = Annotated[str | None, Option("--account", metavar="NAME", help="A named account.")]
TenantName = Annotated[str | None, Option("--tenant", metavar="NAME", help="Only this tenant's.")]
Since = Annotated[str | None, Option(metavar="TIME", help="From then on: 2027-01, 2027-01-31 or a full time, in UTC.")]
Until = Annotated[str | None, Option(metavar="TIME", help="Before then.")]
Tenant = Annotated[str | None, Option(metavar="NAME", help="Whom the work is for.", rich_help_panel="Handling")]
Metadata = Annotated[
    list[str] | None,
    Option(metavar="KEY=VALUE", help="A label to keep with each job. Repeatable.", rich_help_panel="Handling"),
]


@contextmanager
def connected(
    *,
    sandbox: bool = False,
    account: str | None = None,
    with_sandbox: bool = False,
    leave_no_trace: bool = False,
    settings: Settings | None = None,
) -> Iterator[Client]:
    """A client, on the embedded Redis unless another is set. `with_sandbox` also runs the sandbox if it is in use."""
    from docferry import Client
    from docferry.local import embedded
    from docferry.settings import Settings

    settings = settings or Settings.load(sandbox=sandbox or None, account=account)
    with ExitStack() as stack:
        if leave_no_trace and settings.redis_url is None and not settings.home.exists():
            settings = settings.model_copy(update={"home": Path(stack.enter_context(TemporaryDirectory()))})
        settings = stack.enter_context(embedded.services(settings, with_sandbox=with_sandbox))
        yield stack.enter_context(Client(settings=settings))


def find(client: Client, name: str) -> Job | Batch:
    try:
        return client.get(name)
    except NotFound:
        pass
    try:
        return client.batch(name)
    except NotFound:
        raise NotFound(f"There is no job or batch {name[:40]!r}. See `docferry jobs`.") from None


def note_missing_worker(client: Client, account_id: str) -> None:
    for status in client.status():
        if status.id == account_id and status.unfinished and not status.serves_anyone():
            flag = " --sandbox" if status.service == SANDBOX else ""
            note(f"No worker is alive for this account. The jobs wait until `docferry worker{flag}` runs.")
