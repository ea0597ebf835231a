"""What a step has to work with."""

from dataclasses import dataclass

from docferry.conversion import Conversion
from docferry.job import JobRecord
from docferry.ledger.work import Lease
from docferry.providers.base import Provider
from docferry.results.destination import Destination


class Interrupted(BaseException):
    """The worker is stopping, or the lease is lost. Not an Exception, so that no library retries or swallows it."""


@dataclass(frozen=True, slots=True)
class Step:
    job: JobRecord
    conversion: Conversion
    lease: Lease
    provider: Provider
    destination: Destination

    def confirm_lease(self) -> None:
        if not self.lease.renew():
            raise Interrupted
