"""What `convert` says of money: what it will pay for, the question before a large run, and what was charged."""

import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from docferry.cli.output import note
from docferry.errors import DocferryError
from docferry.model.account import SANDBOX
from docferry.model.text import counted

if TYPE_CHECKING:
    from docferry import Client
    from docferry.client.submit.plan import Plan
    from docferry.model.job import JobRecord

ASK_ABOVE_PAGES = 500


def amount(plan: Plan) -> str:
    """Each output of a document is paid for, so its pages count once for each."""
    sources = {row.source for row in plan.rows if row.action == "convert"}
    outputs = f" to {plan.documents:,} outputs" if plan.documents > len(sources) else ""
    return f"{counted(len(sources), 'document')}{outputs}, {counted(plan.pages, 'page')}"


def approval(client: Client, may_ask: bool) -> Callable[[Plan], bool]:
    def approve(plan: Plan) -> bool:
        if not plan.pages:
            return True
        if client.account().service == SANDBOX:
            note(f"Rehearsing {amount(plan)}. The sandbox is free.")
            return True
        note(f"To pay for: {amount(plan)}.")
        if not (may_ask and plan.pages > ASK_ABOVE_PAGES and sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
            return True
        print(f"That is over {ASK_ABOVE_PAGES} pages. Go ahead? [y/N] ", end="", file=sys.stderr, flush=True)
        return sys.stdin.readline().strip().lower() in ("y", "yes")

    return approve


def charged(pages: int) -> str:
    return f"Charged: {counted(pages, 'page')}." if pages else "Nothing was charged."


def note_charges_so_far(client: Client, jobs: Callable[[], Iterable[JobRecord]]) -> None:
    """For a command that stops early. What it can't report is left to the command that carries its jobs on."""
    with suppress(DocferryError):
        note(charged(client.ledger.jobs.report_charges(jobs())))
