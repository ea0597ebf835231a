"""Shows how far a command's jobs have got: live on a terminal, and in plain lines elsewhere."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from docferry.cli.output import note, short
from docferry.local.convert import Show
from docferry.local.following import Following
from docferry.model.job import JobRecord
from docferry.model.status import AccountStatus
from docferry.model.text import duration, printable


def display(jobs: Following, quiet: bool) -> AbstractContextManager[Show]:
    if quiet:
        return nullcontext(lambda status, ended: None)
    return _bar(jobs) if sys.stderr.isatty() else nullcontext(_lines(jobs))


def _standing(jobs: Following) -> str:
    left = f"about {duration(jobs.seconds_left)} left" if jobs.seconds_left else None
    parts = [f"{jobs.pages_ended:,}/{jobs.pages:,} pages", jobs.failed and f"{jobs.failed:,} failed", left]
    return ", ".join(part for part in parts if part)


def _lines(jobs: Following) -> Show:
    def show(status: AccountStatus, ended: list[JobRecord]) -> None:
        for number, job in enumerate(ended, jobs.ended - len(ended) + 1):
            standing = f" ({_standing(jobs)})" if number == jobs.ended else ""
            note(f"[{number}/{jobs.total}] {job.status} {short(job.source)}{standing}")

    return show


@contextmanager
def _bar(jobs: Following) -> Iterator[Show]:
    from rich.console import Console, Group
    from rich.live import Live
    from rich.progress import BarColumn, Progress
    from rich.text import Text

    bar = Progress("Converting", BarColumn(20), "{task.description}")
    task = bar.add_task("", total=jobs.pages)

    def show(status: AccountStatus, ended: list[JobRecord]) -> None:
        bar.update(task, completed=jobs.pages_ended, description=f"{jobs.ended}/{jobs.total}, {_standing(jobs)}")
        lines = [
            f"  {duration(slot.seconds):>7}  {printable(slot.name) if slot.job else '(not ours)'}"
            for slot in status.holders[:10]
        ]
        live.update(Group(bar, *(Text(line, "dim", no_wrap=True, overflow="ellipsis") for line in lines)))

    with Live(bar, console=Console(stderr=True), transient=True) as live:
        yield show
