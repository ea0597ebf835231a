"""Work that is owed beside the five steps: webhooks, callbacks, refunds and deletions."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal, Self

from docferry.ledger.connection import Connection
from docferry.model.job import known_fields
from docferry.model.text import digest

OutboxState = Literal["pending", "delivered", "failed"]


@dataclass(frozen=True, slots=True)
class OutboxItem:
    id: str
    kind: Literal["webhook", "callback", "refund", "delete"]
    # Outbox of one line wait for the same workers: the kind, and for a refund the account too.
    line: str
    state: OutboxState
    # The job or batch that it is owed for.
    subject: str
    # A URL, a callback, a remote task or a stored file.
    target: str
    created: int
    attempts: int
    event: Literal["job", "batch"] | None = None
    # For a webhook: the subject's stored record, as JSON, at the moment that it ended.
    snapshot: str | None = None
    # For a deletion: the target is a folder.
    tree: bool = False
    leased: int | None = None
    log: Sequence[Mapping[str, Any]] = ()

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        return cls(**known_fields(cls, stored))


@dataclass(frozen=True, slots=True)
class Attempt:
    """`pending` asks for another attempt, after `retry_in` seconds."""

    state: OutboxState
    detail: str
    http_status: int | None = None
    retry_in: float = 0


class Outbox:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def take(self, room: Mapping[str, int], busy: Iterable[str]) -> tuple[list[OutboxItem], float]:
        """Leases up to `room[line]` errands of each line and renews `busy`. Also says how long to sleep."""
        reply = self._connection.run("take_errands", lines=dict(room), busy=list(busy))
        return [OutboxItem.from_stored(item) for item in reply["errands"]], max(reply["sleep"], 0) / 1000

    def done(self, item: OutboxItem, attempt: Attempt) -> None:
        entry = asdict(attempt)
        delay = int(entry.pop("retry_in") * 1000)
        self._connection.run(
            "errand_done", id=item.id, leased=item.leased, state=attempt.state, delay=delay, attempt=entry
        )

    def get(self, ids: Sequence[str]) -> list[OutboxItem]:
        return [OutboxItem.from_stored(stored) for stored in self._connection.records("errand", list(ids)) if stored]

    def redeliver(self, item_id: str) -> OutboxItem | None:
        stored = self._connection.run("redeliver", id=item_id)
        return OutboxItem.from_stored(stored) if stored else None

    def keep_secret(self, text: str) -> str:
        """Stores what an errand needs but no record or report may show. Returns a reference to it."""
        reference = digest("secret", text, length=32)
        with self._connection.redis() as client:
            client.hset(f"{self._connection.prefix}secrets", reference, text)
        return reference

    def secret(self, reference: str) -> str | None:
        with self._connection.redis() as client:
            return client.hget(f"{self._connection.prefix}secrets", reference)  # type: ignore[no-any-return]

    def untried(self, lines: Iterable[str]) -> bool:
        """Whether any errand that is due or under way has yet to be tried once."""
        with self._connection.redis() as client:
            ids = [name for line in lines for name in client.zrange(f"{self._connection.prefix}errands:{line}", 0, 99)]
        return any(item.attempts == 0 for item in self.get(ids))
