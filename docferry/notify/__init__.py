"""Telling callers that a job or a batch has ended: signed webhooks, and their own Celery tasks.

This module is the client's side, and loads neither Celery nor httpx. Workers use `webhooks` and `callbacks`.
"""

from dataclasses import asdict
from typing import Any

from docferry.ledger import Ledger
from docferry.ledger.outbox import OutboxItem
from docferry.model.reports import Delivery
from docferry.notify import events, targets
from docferry.settings import Settings


def subscriptions(ledger: Ledger, settings: Settings, webhook: str | None, on_done: Any) -> dict[str, list[str] | None]:
    """The fields of a job's record that say whom to tell."""
    webhooks = callbacks = None
    if webhook is not None:
        webhooks = [targets.check_url(webhook, settings.allow_private_urls)]
    if on_done is not None:
        from docferry.notify.signatures import pack

        callbacks = [pack(ledger, on_done)]
    return {"webhooks": webhooks, "callbacks": callbacks}


def describe(item: OutboxItem) -> dict[str, Any]:
    """A webhook's delivery, for reports."""
    shown = {"type": events.event_type(item), "url": targets.shown(item.target), "created_at": item.created}
    return Delivery.of(asdict(item) | shown).model_dump()
