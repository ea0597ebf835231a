"""The faults that can be asked for, and the operations that they can strike."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveInt

FaultKind = Literal["status", "lose_answer", "drop", "garbage", "cut", "stall", "gate"]

EVERY_API_OPERATION = "api"


class Fault(BaseModel):
    """One way to mistreat the next `times` requests of an operation."""

    model_config = ConfigDict(extra="forbid")

    operation: str
    kind: FaultKind
    times: PositiveInt | None = 1
    match: str | None = None

    # "status"; "garbage" takes `body` too.
    status: int = Field(default=503, ge=200, le=599)
    body: Literal["html", "json", "empty"] | None = None
    code: str | None = None
    message: str = "The sandbox was told to fail this request."
    retryable: bool | None = None
    retry_after: int | float | str | None = None

    # "garbage"
    act: bool = False

    # "gate"
    when: Literal["before", "after"] = "before"
