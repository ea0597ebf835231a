"""`convert --watch`."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from docferry.cli import cost, summary
from docferry.cli.output import note, say, short
from docferry.client.client import Client
from docferry.client.job import Job
from docferry.errors import LedgerUnavailable, StorageUnavailable
from docferry.files import locations
from docferry.files.intake.drop_folder import DropFolders
from docferry.files.intake.walk import Unusable, walk
from docferry.files.results.folder import OutputFolder
from docferry.local.convert import ConvertRun
from docferry.local.following import Following
from docferry.model.batch import job_row
from docferry.model.job import UNFINISHED, JobRecord
from docferry.model.status import AccountStatus
from docferry.model.text import duration


class Watch:
    def __init__(self, client: Client, request: dict[str, Any], settle: float, may_ask: bool) -> None:
        self._client, self._settle, self._may_ask = client, settle, may_ask
        self._options = {name: value for name, value in request.items() if name != "sources"}
        # A wrong option is refused now, and not when the first book arrives.
        client.plan([], **self._options)
        self._folders, self._out = request["sources"], locations.locate(request["out"])
        self._drop = DropFolders(
            self._folders, settle, lambda: walk(self._folders, self._out, OutputFolder(self._out).is_result)
        )
        # What was last said of each activity's trouble.
        self._told: dict[str, set[str]] = {}
        self._following = Following(client.ledger)
        client.ledger.reports_charges, self._pages_charged = True, 0

    def pages_charged(self) -> int:
        """At the end, with the jobs that are still under way."""
        with suppress(LedgerUnavailable):
            self._take_charges(self._client.ledger.reports.each_job(self._following.open))
        return self._pages_charged

    def run(self, run: ConvertRun) -> None:
        self._carry_on(run)
        folders = ", ".join(self._folders)
        note(f"Watching {folders}. A file is taken once it is unchanged for {duration(self._settle)}. Ctrl-C stops.")
        for due in self._drop.ticks():
            settled = []
            try:
                if due:
                    self._look()
                if settled := self._drop.settled():
                    self._submit(settled, run)
                    self._tell("submitting", [])
            except (LedgerUnavailable, StorageUnavailable) as error:
                self._tell("submitting" if settled else "looking", [f"Waiting: {error}"])
            if self._following.open:
                run.look(self._following, self._show)

    def _show(self, status: AccountStatus, ended: list[JobRecord]) -> None:
        self._take_charges(ended)
        summary.say_rows(job_row(Job(self._client.ledger, record)) for record in ended)

    def _take_charges(self, jobs: Iterable[JobRecord]) -> None:
        self._pages_charged += self._client.ledger.jobs.report_charges(jobs)

    def _carry_on(self, run: ConvertRun) -> None:
        """What an earlier watch took may be in the store alone by now, so the folder wouldn't bring it up again."""
        account = self._client.account().id
        unfinished = (job.record for job in self._client.iter_jobs(status=UNFINISHED))
        self._following.add(
            job for job in unfinished if (job.account, job.out) == (account, self._out) and job.stored and job.owner
        )
        run.adopt(self._following)

    def _look(self) -> None:
        texts = []
        for each in self._drop.look():
            if isinstance(each, Unusable):
                texts.append(each.error.message)
            elif each.looks_like:
                texts.append(f"Passed over {short(each.location)}. Save {each.looks_like} files as PDF first.")
        self._tell("looking", texts)

    def _submit(self, settled: list[str], run: ConvertRun) -> None:
        # Only what lay there at the start can be asked about. Later, nobody may be at the keyboard.
        approve, self._may_ask = cost.approval(self._client, self._may_ask), False
        run.adopt(self._following)
        try:
            batch = self._client.submit_many(self._drop.take(settled), approve=approve, **self._options)
            rows = list(batch.rows())
        except LedgerUnavailable, StorageUnavailable:
            for location in settled:
                self._drop.put_back(location)
            raise
        self._following.add(row.job.record for row in rows if row.job)
        ended = [row for row in rows if not row.job or row.job.status.finished]
        self._take_charges(row.job.record for row in ended if row.job)
        summary.say_rows(row for row in ended if row.outcome != "already_there" or row.warnings)
        if there := sum(row.outcome == "already_there" for row in ended):
            say(f"{there:,} already there.")
        for row in ended:
            # A file that is cut short is taken again when it changes.
            if not row.job and row.error and row.error.retryable and row.error.code != "source_incomplete":
                self._drop.put_back(row.source)

    def _tell(self, activity: str, texts: list[str]) -> None:
        """Says each once for as long as it lasts, and again if it comes back."""
        earlier, self._told[activity] = self._told.get(activity, set()), set(texts)
        for text in sorted(self._told[activity] - earlier):
            note(text)
