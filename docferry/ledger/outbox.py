"""Work that is owed beside the five steps: webhooks, callbacks, refunds and deletions."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

from docferry.ledger.connection import Connection, decode
from docferry.model.batch import BatchView
from docferry.model.job import JobRecord
from docferry.model.job_view import JobView
from docferry.model.records import BatchRecord
from docferry.model.reports import DeliveryState


@dataclass(frozen=True, slots=True)
class OutboxItem:
    id: str
    kind: Literal["webhook", "callback", "refund", "delete"]
    # Its queue, which is its kind, with a refund's account or with a webhook's or a callback's receiver.
    line: str
    state: DeliveryState
    # The job or batch that it is owed for.
    subject: str
    # A URL, a callback, a remote task or a stored file.
    target: str
    created: int
    attempts: int
    event: Literal["job", "batch"] | None = None
    account: str | None = None
    # For a callback: the status that its job ended with.
    ending: str | None = None
    # For a webhook: the subject's stored record, as JSON, at the moment that it ended.
    snapshot: str | None = None
    # For a deletion: the target is a folder.
    tree: bool = False
    # For a refund: the number of the payment.
    payment: int | None = None
    # For a webhook or a callback: the headers of the trace that it belongs to.
    trace: Mapping[str, str] | None = None
    # For one that has outlived its subject: the tenant whose erasure deletes it.
    tenant_id: str | None = None
    leased: int | None = None
    log: Sequence[Mapping[str, Any]] = ()

    @property
    def pool(self) -> str:
        """The name under which a worker has room for it."""
        return self.line if self.kind == "refund" else self.kind

    def announced(self) -> JobView | BatchView:
        stored = json.loads(self.snapshot or "")
        return BatchView(decode(BatchRecord, stored)) if self.event == "batch" else JobView(decode(JobRecord, stored))


@dataclass(frozen=True, slots=True)
class Attempt:
    """`pending` asks for another attempt, after `retry_in` seconds."""

    state: DeliveryState
    detail: str
    http_status: int | None = None
    retry_in: float = 0


class Outbox:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def take(self, room: Mapping[str, int], busy: Iterable[str]) -> tuple[list[OutboxItem], float]:
        """Leases up to `room` items of each kind, or of each account's refunds, and renews `busy`.

        Also says how long to sleep.
        """
        reply = self._connection.run("scheduler/take_outbox", room=dict(room), busy=list(busy))
        return [decode(OutboxItem, item) for item in reply["items"]], max(reply["sleep"], 0) / 1000

    def done(self, item: OutboxItem, attempt: Attempt) -> None:
        entry = asdict(attempt)
        delay = int(entry.pop("retry_in") * 1000)
        self._connection.run(
            "scheduler/outbox_done", id=item.id, leased=item.leased, state=attempt.state, delay=delay, attempt=entry
        )

    def get(self, ids: Sequence[str]) -> list[OutboxItem]:
        return list(filter(None, self._connection.records(OutboxItem, "errand", ids)))

    def redeliver(self, item_id: str) -> OutboxItem | None:
        stored = self._connection.run("client/redeliver", id=item_id)
        return decode(OutboxItem, stored) if stored else None

    def credentials(self, broker: str) -> list[str]:
        """The ways to connect to an application's broker, the newest first. No record or report may show them."""
        with self._connection.redis() as client:
            return str(client.hget(f"{self._connection.prefix}secrets", broker) or "").splitlines()

    def forget_credentials(self, broker: str, outdated: Sequence[str]) -> None:
        self._connection.run("scheduler/forget_credentials", broker=broker, outdated=list(outdated))

    def untried(self, pools: Iterable[str]) -> bool:
        """Whether any item that is due or under way has yet to be tried once."""
        prefix = self._connection.prefix
        with self._connection.redis() as client:
            queues = [name for pool in pools for name in client.zrange(f"{prefix}receivers:{pool}", 0, 19) or [pool]]
            ids = [each for name in queues for each in client.zrange(f"{prefix}errands:{name}", 0, 99)]
        return any(item.attempts == 0 for item in self.get(ids))
