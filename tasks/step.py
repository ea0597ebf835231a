"""What a step has to work with."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial

from docferry import progress
from docferry.conversion import Conversion, Proof, RemoteTask, SourceReader, TaskGone, Trouble
from docferry.errors import DocferryError, StorageUnavailable
from docferry.files import locations, sources
from docferry.files.intake.pdf import read_pdf_outline
from docferry.files.paid import Order, Service, find_paid
from docferry.files.parts import pdfs
from docferry.files.parts.cuts import Split
from docferry.files.results.destination import Destination
from docferry.files.results.folder import Finding
from docferry.files.results.launches import Launch, Launches
from docferry.files.results.receipts import warnings_of
from docferry.files.store import Store
from docferry.ledger.work import Lease, StepResult
from docferry.model.job import JobRecord
from docferry.model.page_ranges import numbers_in
from docferry.providers.base import Provider, declared
from docferry.providers.http import HttpTrouble

# The tries for which another ledger's launch is waited for, about 8 s in all, before it is sent from here.
_PATIENCE = 5
_LEFT_TO_ANOTHER = "launch_announced"


class Interrupted(BaseException):
    """The worker is stopping, or the lease is lost. Not an Exception, so that no library retries or swallows it."""


@dataclass(frozen=True, slots=True)
class Step:
    job: JobRecord
    conversion: Conversion
    lease: Lease
    provider: Provider
    order: Order
    destination: Destination
    store: Store

    def run(self, function: Callable[[Step], StepResult]) -> StepResult:
        try:
            return function(self)
        except TaskGone:
            return self.lease.gone()

    @property
    def may_resend(self) -> bool:
        return self.lease.free or bool(declared(self.provider, "idempotent"))

    @contextmanager
    def document(self) -> Iterator[tuple[JobRecord, SourceReader]]:
        """What the service is to convert, whether `upload` or `launch` sends it, and the job with that size."""
        job, whole = self.job, partial(sources.read_verified, self.job)
        if not job.parameters.pages:
            yield job, whole
            return
        with pdfs.cut(whole(), job.parameters.pages, job.name) as cut:

            def read() -> Iterator[bytes]:
                cut.seek(0)
                return progress.chunks(cut)

            yield replace(job, size=cut.seek(0, os.SEEK_END)), read

    def outline(self) -> list[set[int]]:
        with sources.opened(self.job) as file:
            return read_pdf_outline(file)

    def split(self, plan: Split, asked: bool) -> StepResult | None:
        """Ends the step if that is `asked` for, or some of those parts are paid for already."""
        stem, parts = self.job.name.removesuffix(".pdf"), []
        for wanted in plan.parts(self.order.receipt, self.job.pages):
            pages = wanted.parameters["pages"]
            part = {"conversion": wanted.conversion, "range": pages, "name": f"{stem} (pages {pages[:40]}).pdf"}
            kept = not asked and bool(find_paid(replace(self.order, receipt=wanted), store=self.store).proof)
            parts.append(part | {"pages": len(numbers_in(pages)), "kept": kept})
        return self.lease.split(plan.remote_id, parts, asked)

    def read(self) -> RemoteTask:
        with self.asking_for_task():
            return self.provider.read(str(self.conversion.remote_id))

    @contextmanager
    def asking_for_task(self) -> Iterator[None]:
        try:
            yield
        except HttpTrouble as answer:
            if answer.status in declared(self.provider, "gone_statuses"):
                raise TaskGone from None
            raise

    def look_before_paying(self, in_store: bool = False) -> StepResult | None:
        """Ends the step if the content proves to be paid for. Raises if a result could not be made or delivered now."""
        accepts = declared(self.provider, "accepts")
        accepts.check(self.job.account, self.job.format, self.job.size, self.job.parameters)
        self.destination.require_marker()
        store, service = self.store if in_store else None, Service(self.provider.read, self.lease.signature)
        paid = find_paid(self.order, store=store, folder=self.destination.folder, service=service)
        if self.job.whole:
            # What lies at the destination is the concern of the whole.
            paid = replace(paid, finding=Finding("free"))
        self.destination.check_before_paying(paid.finding)
        if paid.proof and paid.proof.generation >= self.conversion.generation:
            return self.lease.found(paid.proof)
        if paid.finding.state == "there" and not self.destination.is_outdated(paid.finding):
            output = locations.join(self.job.out, str(paid.finding.copy))
            return self.lease.delivered(output, warnings_of(paid.finding.receipt, self.job.id), already_there=True)
        if paid.waiting and (plan := Split.of(paid.waiting.remote_id)):
            return self.split(plan, asked=True)
        return self._take_over(paid.waiting) if paid.waiting else None

    def announce_launch(self) -> None:
        """A launch that needs no task and may be resent needs no note, since every ledger has the same key."""
        if self.conversion.remote_id or not self.may_resend:
            self.announce(self.conversion.remote_id or "")

    def is_announced(self) -> bool:
        with self._launches() as launches:
            return (launch := launches.read()) is not None and not Split.of(launch.remote_id)

    def withdraw_launch(self) -> None:
        """It has not happened. Once the task had expired, another ledger would take the note for a payment."""
        if not self.conversion.in_doubt:
            with suppress(StorageUnavailable), self._launches() as launches:
                launches.withdraw(self._launch_of(self.conversion.remote_id or ""))

    def confirm_lease(self) -> None:
        progress.report()
        if not self.lease.renew():
            raise Interrupted

    def _take_over(self, launch: Launch) -> StepResult | None:
        """The announced task is the only one that is safe to launch, since its ledger may yet do so too."""
        tries = self.job.tries if self.job.trouble and self.job.trouble.code == _LEFT_TO_ANOTHER else 0
        if launch.ledger != self.lease.signature and tries < _PATIENCE:
            raise _left_to_another()
        if not launch.ledger:
            with self._launches() as launches:
                launches.withdraw(launch)
        if not launch.remote_id:
            return None
        self.announce(launch.remote_id, take_over=True)
        if launch.remote_id == self.conversion.remote_id:
            return None
        return self.lease.found(Proof(self.conversion.generation, launch.remote_id, state="created"))

    def announce(self, remote_id: str, take_over: bool = False) -> None:
        with self._launches() as launches:
            if not launches.announce(self._launch_of(remote_id), take_over):
                raise _left_to_another()

    def _launch_of(self, remote_id: str) -> Launch:
        return Launch(self.lease.signature, remote_id, self.job.turn_at)

    @contextmanager
    def _launches(self) -> Iterator[Launches]:
        with locations.reaching(self.job.out):
            yield self.destination.folder.launches(self.order.name, self.order.receipt)


def _left_to_another() -> Trouble:
    message = "Another docferry, with a ledger of its own, is about to launch this for the same output folder."
    return Trouble(DocferryError(message, code=_LEFT_TO_ANOTHER, retryable=True), "job")
