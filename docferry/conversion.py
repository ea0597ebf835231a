"""What passes between the steps and a provider: a conversion, its remote task, and what can go wrong."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

from docferry.errors import DocferryError
from docferry.model.job import ErrorShape, known_fields

TaskState = Literal["created", "running", "succeeded", "failed"]

# What is at fault decides who waits. See setback.lua.
Scope = Literal["final", "job", "service", "key", "credit", "slots", "interrupted"]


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
    # The stores that have saved the result, and the service's warnings about it.
    stores: Sequence[str] = ()
    warnings: Sequence[ErrorShape] = ()
    # Some job has received the result.
    delivered: bool = False

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        return cls(**known_fields(cls, stored))


@dataclass(frozen=True, slots=True)
class Proof:
    """What a receipt or a stored result says of an earlier payment. `output` is where the result last lay."""

    generation: int
    remote_id: str
    paid_at: int | None = None
    output: str | None = None


@dataclass(frozen=True, slots=True)
class RemoteTask:
    remote_id: str
    state: TaskState
    # Why it failed. For one that succeeded in part, this becomes a warning on its jobs.
    error: ErrorShape | None = None
    refund: str | None = None
    # It failed at no cost, and the service says that another try can help.
    try_again: bool = False


class TaskGone(Exception):
    """The service has proved that it no longer has the task."""


class Trouble(Exception):
    """A step can't finish now. `refused` means that the service certainly did not act on the request."""

    def __init__(
        self, error: DocferryError, scope: Scope, *, refused: bool = False, retry_after: float | None = None
    ) -> None:
        super().__init__(error.message)
        self.error = error
        self.scope = scope
        self.refused = refused
        self.retry_after = retry_after

    @classmethod
    def of(cls, error: DocferryError) -> Self:
        return cls(error, "job" if error.retryable else "final")

    def to_stored(self) -> dict[str, Any]:
        delay = None if self.retry_after is None else int(self.retry_after * 1000)
        return {"error": self.error.to_dict(), "scope": self.scope, "refused": self.refused, "delay": delay}
