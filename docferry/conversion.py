"""What passes between the steps and a provider: a conversion, its remote task, and what can go wrong."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, FrozenInstanceError, dataclass, field
from typing import Any, Literal, Self

from docferry.errors import DocferryError
from docferry.model.job import ErrorShape

TaskState = Literal["created", "running", "succeeded", "failed"]

# Reads what the service is to convert from its start, anew on each call.
SourceReader = Callable[[], Iterator[bytes]]

# What a ledger needs of a kept result. A job is waiting for one that is `awaited`. An `only_copy` has reached nobody,
# and its job can still be retried. One that is `spare` may be evicted, and one that is `discarded` must go.
Use = Literal["awaited", "only_copy", "spare", "discarded"]

# What is at fault decides who waits. A job fails on "final"; "key" is the API key.
Scope = Literal["final", "job", "hang", "service", "key", "credit", "slots", "interrupted"]


@dataclass(frozen=True, slots=True)
class Conversion:
    """What the vendor is paid for. The generation rises only when a new payment is meant."""

    id: str
    generation: int
    remote_id: str | None = None
    # An earlier create may have been acted on.
    creating: bool = False
    # An earlier launch may have been accepted.
    in_doubt: bool = False
    paid_at: int | None = None
    # The stores that have saved the result.
    stores: Sequence[str] = ()
    # The service's warnings about the result.
    warnings: Sequence[ErrorShape] = ()
    # Some job has received the result.
    delivered: bool = False
    # The document. It is set for a provider's `launch`, and never stored.
    source: SourceReader | None = None


@dataclass(frozen=True, slots=True)
class Proof:
    """What an output folder or a store says of a conversion's task. `output` is where the result last lay."""

    generation: int
    remote_id: str
    paid_at: int | None = None
    output: str | None = None
    state: TaskState = "succeeded"


@dataclass(frozen=True, slots=True)
class KeptResult:
    """A result in a store, as the service sent it."""

    account: str
    conversion: str
    proof: Proof
    size: int = 0
    # The ledgers that have a claim to it, each with the Unix time at which it last used it.
    users: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class RemoteTask:
    remote_id: str
    state: TaskState
    # Why it failed. For one that succeeded in part, this becomes a warning on its jobs.
    error: ErrorShape | None = None
    refund: str | None = None
    # It failed at no cost, and the service says that another try can help.
    try_again: bool = False
    # It counts as failed only because the answer made no sense. It may be running, so a retry keeps its generation.
    inconclusive: bool = False
    # The service's own word, if the provider doesn't know it. Such a task counts as running: it may be paid for.
    unknown_status: str | None = None
    # When the service drops it, in milliseconds since 1970.
    expires: int | None = None


# A conversion's generation and task.
FoundTask = tuple[int, RemoteTask]


@dataclass(frozen=True, slots=True)
class SurveyPage:
    """What a page of `listed` tasks adds to the earlier pages, by conversion. The last page has no cursor."""

    found: Mapping[str, FoundTask]
    listed: int
    cursor: str | None


class TaskGone(Exception):
    """The service no longer has the task."""


@dataclass(eq=False)
class Trouble(Exception):
    """A step can't finish now. `refused` means that the service certainly did not act on the request."""

    error: DocferryError
    scope: Scope
    _: KW_ONLY
    refused: bool = False
    retry_after: float | None = None

    def __setattr__(self, name: str, value: object) -> None:
        # `frozen=True` would also stop contextlib from setting __traceback__.
        if name in vars(self) and name in self.__dataclass_fields__:
            raise FrozenInstanceError(f"A Trouble's {name} can't be changed. Raise a new one.")
        super().__setattr__(name, value)

    def __str__(self) -> str:
        return self.error.message

    @classmethod
    def of(cls, error: DocferryError) -> Self:
        return cls(error, "job" if error.retryable else "final")

    @property
    def concerns_account(self) -> bool:
        """Whether the ledger must hear of it, even if it struck a request that was only made on the side."""
        return self.scope == "key" or self.retry_after is not None

    def to_stored(self) -> dict[str, Any]:
        delay = None if self.retry_after is None else int(self.retry_after * 1000)
        return {"error": self.error.to_stored(), "scope": self.scope, "refused": self.refused, "delay": delay}
