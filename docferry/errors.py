"""The one shape of every error, and the exceptions that carry it."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

from docferry.wording import COMMAND_LINE, Remedy, Wording


class DocferryError(Exception):
    """`code` is for programs, `message` for people; `field` names the input at fault, if one is.

    A message that holds a path or a command is given as a template with `facts` and a `remedy`: see wording.py.
    """

    default_code: ClassVar[str] = "error"
    default_retryable: ClassVar[bool] = False

    def __init__(
        self,
        message: str,
        rebuilt: Mapping[str, Any] | None = None,
        *,
        code: str | None = None,
        retryable: bool | None = None,
        field: str | None = None,
        facts: Mapping[str, Any] | None = None,
        remedy: Remedy | None = None,
    ) -> None:
        if rebuilt:
            code, retryable, field = rebuilt["code"], rebuilt["retryable"], rebuilt["field"]
        self.code = code or self.default_code
        self.retryable = self.default_retryable if retryable is None else retryable
        self.field = field
        self.template, self.facts, self.remedy = message, facts or {}, remedy
        self.message = COMMAND_LINE.say(self)
        super().__init__(self.message)
        # A Celery result backend keeps only the class and these, and calls the one with the others.
        self.args = (self.message, {"code": self.code, "retryable": self.retryable, "field": self.field})

    def __str__(self) -> str:
        return self.message

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.message!r}, code={self.code!r})"

    def within(self, template: str, remedy: Remedy | None = None, **facts: Any) -> Self:
        """The same error, as the `$cause` of a longer message."""
        facts["cause"] = self
        return type(self)(
            template, code=self.code, retryable=self.retryable, field=self.field, facts=facts, remedy=remedy
        )

    def to_dict(self, wording: Wording = COMMAND_LINE) -> dict[str, Any]:
        shape = {"code": self.code, "message": wording.say(self), "retryable": self.retryable}
        return shape | {"field": wording.field(self.field)} if self.field else shape

    def to_stored(self) -> dict[str, Any]:
        """As the ledger keeps it, in no interface's words."""
        return self.to_dict() | {"message": self.template, "facts": self.facts or None, "remedy": self.remedy}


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


def from_stored(code: str, message: str, **details: Any) -> DocferryError:
    """Rebuilds an error as the class that its code belongs to."""
    return _BY_CODE.get(code, DocferryError)(message, code=code, **details)
