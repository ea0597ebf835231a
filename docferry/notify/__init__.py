"""Telling callers that a job or a batch has ended: signed webhooks, and their own Celery tasks.

This module is the client's side, and loads neither Celery nor httpx. Workers use `webhooks` and `callbacks`.
"""

import json
from dataclasses import asdict
from typing import Any

from docferry.ledger.outbox import OutboxItem
from docferry.model.reports import Delivery
from docferry.notify import events, targets
from docferry.settings import Settings


def subscriptions(settings: Settings, webhook: str | None, on_done: Any) -> dict[str, Any]:
    """The fields of a submitted job that say whom to tell. The ledger keeps `credentials` apart from its record."""
    fields: dict[str, Any] = {}
    if webhook is not None:
        fields["webhooks"] = [targets.check_url(webhook, settings.allow_private_urls)]
    if on_done is not None:
        from docferry.notify.signatures import pack

        fields |= pack(on_done)
    return fields


def describe(item: OutboxItem) -> dict[str, Any]:
    """A webhook's or a callback's delivery, for reports."""
    if item.kind == "callback":
        shown = {"type": f"job.{item.ending}", "url": f"celery:{json.loads(item.target)['task']}"}
    else:
        shown = {"type": events.event_type(item), "url": targets.shown(item.target)}
    return Delivery.of(asdict(item) | shown | {"created_at": item.created}).model_dump()
