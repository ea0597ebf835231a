"""The one shape of every error, and the exceptions that carry it."""

from collections.abc import Mapping
from typing import Any, ClassVar


class DocferryError(Exception):
    """`code` is for programs, `message` for people; `field` names the input at fault, if one is."""

    default_code: ClassVar[str] = "error"
    default_retryable: ClassVar[bool] = False

    def __init__(
        self, message: str, *, code: str | None = None, retryable: bool | None = None, field: str | None = None
    ) -> None:
        super().__init__(message)
        self.message = message
        self.code = code or self.default_code
        self.retryable = self.default_retryable if retryable is None else retryable
        self.field = field

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.message!r}, code={self.code!r})"

    def to_dict(self) -> dict[str, Any]:
        shape = {"code": self.code, "message": self.message, "retryable": self.retryable}
        return shape | {"field": self.field} if self.field else shape


class InvalidRequest(DocferryError):
    """The parameters are impossible."""

    default_code = "invalid_request"


class InvalidDocument(DocferryError):
    """The source can't be converted. The code says why."""

    default_code = "invalid_document"


class IdempotencyConflict(DocferryError):
    """The idempotency key was used before, with another request."""

    default_code = "idempotency_conflict"


class OutputConflict(DocferryError):
    """Something else is at the destination, or is on its way there."""

    default_code = "output_conflict"


class BudgetExceeded(DocferryError):
    """The budget has fewer pages left than the job needs."""

    default_code = "budget_exceeded"


class PaymentRequired(DocferryError):
    """A retry would pay for a new conversion, and `pay` wasn't given."""

    default_code = "payment_required"


class NotFound(DocferryError):
    """No job, batch, budget or delivery has that name."""

    default_code = "not_found"


class ConfigurationError(DocferryError):
    """A setting is missing or wrong."""

    default_code = "configuration"


class LedgerUnavailable(DocferryError):
    """Redis can't be reached. The same call again is safe."""

    default_code = "ledger_unavailable"
    default_retryable = True


class StorageUnavailable(DocferryError):
    """A folder or an object store can't be read or written."""

    default_code = "storage_unavailable"
    default_retryable = True


class WaitTimeout(DocferryError, TimeoutError):
    """The wait is over, but the work goes on."""

    default_code = "wait_timeout"
    default_retryable = True


_BY_CODE = {kind.default_code: kind for kind in DocferryError.__subclasses__()}


def from_dict(shape: Mapping[str, Any]) -> DocferryError:
    """Rebuild an error from its stored shape, as the class that its code belongs to."""
    kind = _BY_CODE.get(shape["code"], DocferryError)
    return kind(shape["message"], code=shape["code"], retryable=shape.get("retryable"), field=shape.get("field"))
