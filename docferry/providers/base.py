"""What the five steps need of a service."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, BinaryIO, Protocol, runtime_checkable

from docferry.conversion import Conversion, FoundTask, RemoteTask, SourceReader, SurveyPage, Trouble
from docferry.model.accepts import ANYTHING, DOCUMENTS, TASKS, Accepts
from docferry.model.job import ErrorShape, JobRecord

# What the earlier pages of a survey have shown of these conversions.
EarlierFindings = Callable[[Sequence[str]], Mapping[str, FoundTask]]


class Provider(Protocol):
    """Every method raises Trouble when it can't finish, and TaskGone once the task is proved to have expired."""

    accepts: Accepts = ANYTHING
    #: A second launch of the same conversion and generation spends nothing, so one that is in doubt is sent again.
    idempotent: bool = True
    #: Its work costs nothing, so no payment is recorded, and a task that the service has forgotten is sent again.
    free: bool = False
    #: The HTTP statuses that mean TaskGone when `read` or `download` lets them through.
    gone_statuses: Collection[int] = ()

    def create(self, job: JobRecord, conversion: Conversion) -> RemoteTask | str | None:
        """Makes an unlaunched task, for free. Returns it or its id, or None if the service has no such stage."""

    def find(self, conversion: Conversion) -> str | None:
        """The task that a create with a lost answer made, if it made one."""

    def upload(self, job: JobRecord, conversion: Conversion, source: SourceReader) -> None:
        """Sees to it that the service has the source. Safe to repeat."""

    def launch(self, job: JobRecord, conversion: Conversion, seconds_left: float | None) -> RemoteTask:
        """Spends the money. A service that had no upload gets the document from `conversion.source`."""

    def read(self, remote_id: str) -> RemoteTask: ...

    def download(self, remote_id: str, file: BinaryIO) -> Sequence[ErrorShape]:
        """Writes the whole result, and returns the service's warnings about it."""

    def running(self, ours: Sequence[str]) -> Mapping[str, str]:
        """The names of the tasks that hold a slot, by id. Any of `ours` that is left out goes on to poll."""

    def survey(self) -> tuple[Mapping[str, tuple[int, RemoteTask]], Mapping[str, str]]:
        """For a ledger that may have lost writes: each conversion's generation and task, and what is running."""

    def refund(self, remote_id: str) -> None:
        """Asks for a failed task's money back. Safe to repeat."""

    def observe(self, remote_id: str) -> Mapping[str, Any]:
        """The service's own account of a running task's progress, for people to read."""


@runtime_checkable
class PagedSurvey(Protocol):
    """A provider with long lists adds this. Workers then call it in place of `survey`, and keep each page."""

    def survey_page(self, cursor: str | None, earlier: EarlierFindings) -> SurveyPage:
        """The first page, or the one after `cursor`, which may come from another worker. Its findings are kept."""


class LostCursor(Trouble):
    """A list can't be read any further from this cursor, so its reader must start again."""


class DirectProvider(Provider):
    """For a service that takes a whole job in one request with an idempotency key. Add launch, read and download."""

    accepts = TASKS
    gone_statuses: Collection[int] = (404, 410)

    def create(self, job: JobRecord, conversion: Conversion) -> None:
        return None

    def find(self, conversion: Conversion) -> None:
        return None

    def upload(self, job: JobRecord, conversion: Conversion, source: SourceReader) -> None:
        return None

    def running(self, ours: Sequence[str]) -> Mapping[str, str]:
        """Leaves each task to its own polls, which slow down for as long as they find it running."""
        return {}

    def survey(self) -> tuple[Mapping[str, tuple[int, RemoteTask]], Mapping[str, str]]:
        """Nothing needs finding: the same launch again brings a forgotten task back."""
        return {}, self.running(())

    def refund(self, remote_id: str) -> None:
        return None

    def observe(self, remote_id: str) -> Mapping[str, Any]:
        return {}


class DocumentProvider(DirectProvider):
    """For a service that takes a whole document in one request. It is taken to charge, and to have no such key."""

    accepts = DOCUMENTS
    idempotent = False


def declared(provider: Provider, name: str) -> Any:
    """One of Provider's attributes, since a provider need not inherit from it."""
    return getattr(provider, name, getattr(Provider, name))


def idempotency_key(conversion: Conversion) -> str:
    """The same for every resend, even after Redis was wiped. It changes only when a new payment is meant."""
    return f"docferry-{conversion.id}-{conversion.generation}"
