"""What a step has to work with."""

from dataclasses import dataclass

from docferry.conversion import Conversion
from docferry.files.results.destination import Destination
from docferry.files.store import Store
from docferry.ledger.work import Lease, StepResult
from docferry.model.accepts import ANYTHING
from docferry.model.job import JobRecord
from docferry.providers.base import Provider


class Interrupted(BaseException):
    """The worker is stopping, or the lease is lost. Not an Exception, so that no library retries or swallows it."""


@dataclass(frozen=True, slots=True)
class Step:
    job: JobRecord
    conversion: Conversion
    lease: Lease
    provider: Provider
    destination: Destination
    store: Store

    def look_before_paying(self, in_store: bool = False) -> StepResult | None:
        """Ends the step if the content proves to be paid for. Raises if a result could not be made or delivered now."""
        # A provider need not inherit from Provider.
        accepts = getattr(self.provider, "accepts", ANYTHING)
        accepts.check(self.job.account, self.job.format, self.job.size, self.job.parameters)
        is_there, receipt = self.destination.inspect_before_paying()
        proofs = [receipt] if receipt else []
        if in_store:
            proofs += [kept.proof for kept in self.store.find(self.job)]
        proof = max(proofs, key=lambda each: each.generation, default=None)
        if proof and proof.generation >= self.conversion.generation:
            return self.lease.found(proof)
        return self.lease.delivered(self.destination.location, already_there=True) if is_there else None

    def confirm_lease(self) -> None:
        if not self.lease.renew():
            raise Interrupted
