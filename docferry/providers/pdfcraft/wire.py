"""PDF Craft's names for things, and the tag by which a task is found again."""

import re
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any

from docferry.conversion import Conversion, RemoteTask, TaskState
from docferry.model.job import JobRecord
from docferry.model.parameters import Parameters
from docferry.model.text import printable
from docferry.providers.http import unexpected_answer

WAITING, RUNNING, FINISHED = "waiting-for-upload", "running", "finished"

_STATES: dict[str, TaskState] = {
    "waiting_for_upload": "created",
    "running": "running",
    "succeeded": "succeeded",
    "failed": "failed",
    "cancelled": "failed",
}
_TAG = re.compile(r"\[df-([0-9a-f]{24})-([0-9]{1,9})\]\.(?:pdf|epub)\Z")


def tagged_name(job: JobRecord, conversion: Conversion) -> str:
    stem = printable(re.sub(r"(?i)\.(pdf|epub)\Z", "", job.name))[:200]
    return f"{stem} [df-{conversion.id}-{conversion.generation}].{job.format}"


def tag_of(record: Mapping[str, Any]) -> tuple[str, int] | None:
    """The conversion and generation that a record's name carries, if it is one of ours."""
    tag = _TAG.search(str(record.get("input_filename")))
    return (tag[1], int(tag[2])) if tag else None


def launch_body(parameters: Parameters) -> dict[str, str]:
    """Leaves out what is unset or the service's default."""
    body = {
        "output_format": parameters.to,
        "target_language": parameters.translate,
        "rendering_mode": parameters.rendering if parameters.rendering.startswith("bilingual") else None,
        "translation_prompt": parameters.prompt,
        "refinement": "refinement_with_footnotes" if parameters.footnotes else None,
        "notification_email": parameters.email,
        "notification_language": parameters.email_language,
    }
    return {name: value for name, value in body.items() if value}


def is_record(record: Any) -> bool:
    return isinstance(record, dict) and isinstance(record.get("uuid"), str) and record["uuid"] != ""


def records_of(page: Mapping[str, Any]) -> list[dict[str, Any]] | None:
    """None if it is no page of a list. An empty page may come without `transforms`."""
    records = page.get("transforms")
    if records is None and page.keys() <= {"transforms", "next_cursor"}:
        return []
    return records if isinstance(records, list) and all(map(is_record, records)) else None


def listed_task(record: dict[str, Any], list_name: str, scrub: Callable[[object], str]) -> RemoteTask:
    """Where the status says nothing that is known, the list still tells whether the task was launched."""
    if str(record.get("status")) in _STATES:
        return task_of(record, scrub)
    return RemoteTask(record["uuid"], "created" if list_name == WAITING else "running")


def _moment(text: Any) -> int | None:
    """A date that can't be read, or has no time zone, counts as absent."""
    try:
        moment = datetime.fromisoformat(text)
    except TypeError, ValueError:
        return None
    return int(moment.timestamp() * 1000) if moment.tzinfo else None


def task_of(record: Any, scrub: Callable[[object], str]) -> RemoteTask:
    if not is_record(record) or record.get("status") in (None, ""):
        raise unexpected_answer("a task record")
    state = _STATES.get(str(record["status"]))
    if state is None:
        return RemoteTask(record["uuid"], "running", unknown_status=scrub(record["status"]))
    if state != "failed":
        return RemoteTask(record["uuid"], state, expires=_moment(record.get("expires_at")))
    said = record["error"] if isinstance(record.get("error"), dict) else {}
    error = {
        "code": scrub(said.get("code") or f"task_{record['status']}"),
        "message": scrub(said.get("message") or f"The service reports the task as {record['status']}."),
        "retryable": said.get("retryable") is True,
    }
    refund = record.get("refund_status")
    return RemoteTask(record["uuid"], state, error, scrub(refund) if refund else None)
