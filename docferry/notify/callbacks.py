"""Sends an application's own Celery task to the application's own broker."""

import json
import uuid
from contextlib import suppress
from typing import Any

from kombu import Connection, Exchange, Queue, binding

from docferry.errors import LedgerUnavailable
from docferry.ledger import Ledger
from docferry.ledger.outbox import Attempt, OutboxItem
from docferry.notify import JOB_HEADER
from docferry.notify.arguments import WORKFLOW, from_stored
from docferry.notify.backoff import backoff
from docferry.notify.celery_adapter import IsolatedApp

LONGEST_WAIT = 60
# About six days.
MOST_ATTEMPTS = 10_000

_PATIENCE = 10
# kombu would wait for ever on Redis and on AMQP, and wouldn't ask AMQP whether the message arrived.
_TRANSPORT_DEFAULTS = {
    **dict.fromkeys(("socket_timeout", "socket_connect_timeout", "read_timeout", "write_timeout"), _PATIENCE),
    "confirm_publish": True,
}


class _Sender(IsolatedApp):
    """Stands in for the application's app. This process's CELERY_* variables don't reach it."""

    def __init__(self, connection: Connection, settings: dict[str, Any]) -> None:
        super().__init__("docferry-callback", settings)
        self._own_connection = connection

    def connection_for_write(self, url: str | None = None, **kwargs: Any) -> Connection:
        return self._own_connection.clone()


def send(ledger: Ledger, item: OutboxItem) -> Attempt:
    """Tries the broker's credentials from the newest on. Those that work replace the rest."""
    callback = json.loads(item.target)
    known = ledger.outbox.credentials(callback["broker"])
    if not known:
        return Attempt("failed", f"The ledger no longer has the broker's address for {callback['task']}.")
    for credentials in known:
        try:
            _publish(item, callback, json.loads(credentials))
        except Exception as error:
            # Each transport has errors of its own, and their messages can quote the broker's URL.
            detail = f"{callback['task']} couldn't be sent to its broker ({type(error.__cause__ or error).__name__})."
        else:
            if outdated := [other for other in known if other != credentials]:
                # The message is on its way, which is what the attempt must say.
                with suppress(LedgerUnavailable):
                    ledger.outbox.forget_credentials(callback["broker"], outdated)
            return Attempt("delivered", f"{callback['task']} was sent.")
    if item.attempts + 1 >= MOST_ATTEMPTS:
        return Attempt("failed", f"{detail} That was the last of {MOST_ATTEMPTS:,} attempts.")
    return Attempt("pending", detail, retry_in=backoff(item, LONGEST_WAIT))


def _publish(item: OutboxItem, callback: dict[str, Any], broker: dict[str, Any]) -> None:
    options = dict(callback["options"])
    workflow = {name: options.pop(name) for name in WORKFLOW if name in options}
    body: list[Any] = [callback["args"], callback["kwargs"], workflow]
    # As JSON it stays as the application wrote it, with any types that only it has registered.
    is_json = options.get("serializer", callback["settings"]["task_serializer"]) == "json"
    args, kwargs, workflow = body if is_json else from_stored(body)
    options = from_stored(options) | workflow
    options.setdefault("task_id", str(uuid.uuid5(uuid.NAMESPACE_OID, item.id)))
    headers = {**(item.trace or {}), **options.get("headers", {}), JOB_HEADER: item.subject}
    options |= {"headers": headers, "retry": False}
    broker["transport_options"] = _TRANSPORT_DEFAULTS | broker.get("transport_options", {})
    with Connection(**broker, connect_timeout=_PATIENCE) as connection:
        # One try at each of the broker's addresses.
        connection.ensure_connection(
            max_retries=len(connection.info()["alternates"]), interval_start=0, interval_step=0
        )
        with _Sender(connection, callback["settings"]) as app:
            app.send_task(
                callback["task"],
                args if callback["immutable"] else [item.subject, *args],
                kwargs,
                connection=connection,
                queue=callback["queue"] and _queue(callback["queue"]),
                **options,
            )


def _queue(stored: dict[str, Any]) -> Any:
    """Whole, because AMQP refuses a declaration that differs from the application's."""

    def with_exchange(entity: dict[str, Any]) -> dict[str, Any]:
        return entity | {"exchange": entity["exchange"] and Exchange(**entity["exchange"])}

    fields = with_exchange(stored)
    fields["bindings"] = [binding(**with_exchange(each)) for each in stored["bindings"] or ()]
    return Queue(**fields)
