"""Shows how far a `convert` has got: live on a terminal, and in plain lines elsewhere."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from docferry.cli.output import note, short
from docferry.client.batch import Batch
from docferry.ledger import Ledger
from docferry.model.status import AccountStatus
from docferry.model.text import duration, printable

Show = Callable[[AccountStatus], None]


def display(ledger: Ledger, batch: Batch, quiet: bool) -> AbstractContextManager[Show]:
    if quiet:
        return nullcontext(lambda status: None)
    return _bar(batch) if sys.stderr.isatty() else nullcontext(_lines(ledger, batch))


def _lines(ledger: Ledger, batch: Batch) -> Show:
    reported = len(ledger.reports.batch_ended(batch.id, 0))
    ended_at_start = batch.total - batch.unfinished - reported

    def show(status: AccountStatus) -> None:
        nonlocal reported
        for job in ledger.reports.each_job(ledger.reports.batch_ended(batch.id, reported)):
            reported += 1
            note(f"[{min(ended_at_start + reported, batch.total)}/{batch.total}] {job.status} {short(job.source)}")

    return show


@contextmanager
def _bar(batch: Batch) -> Iterator[Show]:
    from rich.console import Console, Group
    from rich.live import Live
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn
    from rich.text import Text

    bar = Progress("Converting", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    task = bar.add_task("", total=batch.total)

    def show(status: AccountStatus) -> None:
        bar.update(task, completed=batch.total - batch.unfinished)
        lines = [
            f"  {duration(slot.seconds):>7}  {printable(slot.name) if slot.job else '(not ours)'}"
            for slot in status.holders[:10]
        ]
        live.update(Group(bar, *(Text(line, "dim", no_wrap=True, overflow="ellipsis") for line in lines)))

    with Live(bar, console=Console(stderr=True), transient=True) as live:
        yield show
