"""What a webhook says, from the snapshot that the ledger took as its job or batch ended."""

import json
from collections.abc import Mapping
from typing import Any

from docferry.ledger import Ledger
from docferry.ledger.outbox import OutboxItem
from docferry.model.batch import BatchView, Summary
from docferry.model.job_view import JobView
from docferry.model.reports import JobReport, MissingOutput
from docferry.model.wording import RemoteWording

MOST_WARNINGS = 100

# For those who uploaded over HTTP, and have no business with the server's folders.
_REMOTE = RemoteWording()


def event_type(item: OutboxItem) -> str:
    return f"{item.event}.{item.announced().status}"


def payload(ledger: Ledger, item: OutboxItem) -> bytes:
    subject = item.announced()
    data: Mapping[str, Any]
    if isinstance(subject, BatchView):
        data = subject.to_dict() | {"summary": _summary(ledger, subject)}
    elif subject.record.temporary_out:
        data = JobReport.of(subject, _REMOTE).model_dump() | {"output": None}
    else:
        data = subject.to_dict()
    event = {"type": event_type(item), "timestamp": data["ended_at"], "data": data}
    return json.dumps(event, separators=(",", ":")).encode()


def _summary(ledger: Ledger, batch: BatchView) -> dict[str, Any]:
    summary = Summary(ledger.reports.batch_rows(batch.record, JobView), batch.record.passed_over)
    missing, summary.missing = summary.missing, []
    # A source that is a bare name was uploaded.
    shown = (MissingOutput.of(row, None if "/" in row.source else _REMOTE) for row in missing[:MOST_WARNINGS])
    warnings = [warning.model_dump() for warning in shown]
    return summary.to_dict() | {"warnings": warnings, "warnings_omitted": len(missing) - len(warnings)}
