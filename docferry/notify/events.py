"""What a webhook says, from the snapshot that the ledger took as its job or batch ended."""

import json
import re
from collections.abc import Mapping
from typing import Any

from docferry.client.batch import Batch, BatchView
from docferry.client.job import JobView
from docferry.ledger import Ledger
from docferry.ledger.outbox import OutboxItem
from docferry.model.job import JobRecord

MOST_WARNINGS = 100

_FOLDERS = re.compile(r"(?<![^\s('\"])(?:/|(?!https?:)\w+://)\S.*/", re.DOTALL)


def without_paths(message: str) -> str:
    """For callers over HTTP, who must not learn where the server keeps its files."""
    return _FOLDERS.sub("", message)


def event_type(item: OutboxItem) -> str:
    return f"{item.event}.{_subject(item).status}"


def payload(ledger: Ledger, item: OutboxItem) -> bytes:
    subject = _subject(item)
    data = subject.to_dict()
    if isinstance(subject, BatchView):
        data["summary"] = _summary(Batch(ledger, subject.record))
    elif _snapshot(item).get("temporary_out"):
        data |= {"output": None, "warnings": [_discreet(warning) for warning in data["warnings"]]}
        data |= {name: _discreet(data[name]) for name in ("error", "trouble") if data[name]}
    event = {"type": event_type(item), "timestamp": data["ended_at"], "data": data}
    return json.dumps(event, separators=(",", ":")).encode()


def _snapshot(item: OutboxItem) -> dict[str, Any]:
    return dict(json.loads(item.snapshot or "{}"))


def _subject(item: OutboxItem) -> JobView | BatchView:
    stored = _snapshot(item)
    return BatchView(stored) if item.event == "batch" else JobView(JobRecord.from_stored(stored))


def _summary(batch: Batch) -> dict[str, Any]:
    summary = batch.summary
    # A source that is a bare name was uploaded, so its sender has no business with the server's folders.
    warnings = [each if "/" in each["source"] else _discreet(each) for each in summary.warnings[:MOST_WARNINGS]]
    return summary.to_dict() | {"warnings": warnings, "warnings_omitted": len(summary.warnings) - len(warnings)}


def _discreet(error: Mapping[str, Any]) -> dict[str, Any]:
    return {**error, "message": without_paths(error["message"])}
