"""Telling callers that a job or a batch has ended: signed webhooks, and their own Celery tasks.

This module is the client's side, and loads neither Celery nor httpx. Workers use `webhooks` and `callbacks`.
"""

import json
from dataclasses import asdict
from typing import Any

from docferry.ledger.canvas import task_key
from docferry.ledger.outbox import OutboxItem
from docferry.model.reports import Delivery
from docferry.notify import events, targets
from docferry.settings import Settings

JOB_HEADER = "docferry_job"
# The callback that ends a `convert` task.
FINISH = "docferry.canvas.finish"


def subscriptions(settings: Settings, webhook: str | None, on_done: Any) -> dict[str, Any]:
    """A submitted job's fields that say whom to tell. The ledger keeps `credentials` and `canvas` out of its record."""
    fields: dict[str, Any] = {}
    if webhook is not None:
        fields["webhooks"] = [targets.check_url(webhook, settings.allow_private_urls)]
    if on_done is not None:
        from docferry.notify.arguments import to_stored
        from docferry.notify.signatures import pack

        fields |= pack(to_stored(on_done))
        if on_done.task == FINISH:
            (callback,) = fields.pop("callbacks", [None])
            fields["canvas"] = {"id": task_key(on_done.options["task_id"]), "callback": callback}
    return fields


def stays_in_process(on_done: Any) -> bool:
    """Whether there is a callback that no worker could send: its app is eager, or its broker is `memory://`."""
    if on_done is None:
        return False
    conf = on_done.app.conf
    return conf.task_always_eager or str(conf.broker_transport or conf.broker_write_url).partition(":")[0] == "memory"


def describe(item: OutboxItem) -> dict[str, Any]:
    """A webhook's or a callback's delivery, for reports."""
    if item.kind == "callback":
        shown = {"type": f"job.{item.ending}", "url": f"celery:{json.loads(item.target)['task']}"}
    else:
        shown = {"type": events.event_type(item), "url": targets.shown(item.target)}
    return Delivery.of(asdict(item) | shown | {"created_at": item.created}).model_dump()
