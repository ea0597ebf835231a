"""The top of the Conversions page. It reads a bounded number of records."""

import posixpath
from collections import Counter
from dataclasses import dataclass

from docferry.client.batch import Batch
from docferry.client.client import Client
from docferry.client.job import Job
from docferry.model.status import AccountStatus
from docferry.workers.flower.batches import BatchCard, cards
from docferry.workers.flower.chart import SlotChart

_BATCHES_READ, _BATCHES_SHOWN, _FINISHED_BATCHES_SHOWN = 200, 10, 3


@dataclass(frozen=True, slots=True)
class Overview:
    accounts: list[tuple[AccountStatus, SlotChart]]
    counts: Counter[str]
    #: The folder of each job that holds a slot, by its id.
    folders: dict[str, str]
    #: Of each batch that a cause speaks of, by its id.
    labels: dict[str, str]
    batches: list[BatchCard]
    batches_not_shown: int


def overview(client: Client) -> Overview:
    reports = client.ledger.reports
    statuses, now = reports.status(history=True), reports.now()
    counts: Counter[str] = Counter()
    for account in statuses.values():
        counts.update(account.counts, incomplete=account.incomplete)
    holders = reports.each_job(slot.job for account in statuses.values() for slot in account.holders if slot.job)
    named = [batch for account in statuses.values() for cause in account.causes if (batch := cause.facts.get("batch"))]
    recent = client.batches(limit=_BATCHES_READ)
    running = [batch for batch in reversed(recent) if not batch.status.finished]
    finished = [batch for batch in recent if batch.status.finished][:_FINISHED_BATCHES_SHOWN]
    return Overview(
        [(account, SlotChart.of(account, now)) for account in statuses.values()],
        counts,
        {record.id: posixpath.dirname(Job(client.ledger, record).source) for record in holders},
        {each.id: BatchCard.of(client, Batch(client.ledger, each), None).label for each in reports.batches(named)},
        cards(client, (running + finished)[:_BATCHES_SHOWN], statuses),
        max(len(running) - _BATCHES_SHOWN, 0),
    )
