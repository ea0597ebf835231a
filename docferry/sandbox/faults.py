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
    # The HTTP status that a "status" fault answers with.
    status: int = Field(default=503, ge=200, le=599)
    # The kind of body that a "status" or a "garbage" fault sends.
    body: Literal["html", "json", "empty"] | None = None
    code: str | None = None
    message: str = "The sandbox was told to fail this request."
    retryable: bool | None = None
    retry_after: int | float | str | None = None
    # Whether a request that is answered with "garbage" takes effect.
    act: bool = False
    # Whether a "gate" blocks the request before or after it takes effect.
    when: Literal["before", "after"] = "before"
