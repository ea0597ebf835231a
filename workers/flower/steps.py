"""What a step's result means. To Celery, each step that returns is a success, whatever became of its job."""

import re

from docferry.model.job import Status

_EVENT_OF = {
    "failed": "task-failed",
    "cancelled": "task-revoked",
    "ledger unavailable": "task-retried",
    # Celery makes a state of any name.
    "stale message": "task-ignored",
}
LOST = {"type": "task-lost", "result": "its worker stopped"}


def outcome(result: str) -> dict[str, str]:
    """The true type of the event, and the words for it. tasks/chain.py has what a step returns."""
    if result.startswith("{"):
        return {"result": "on to the next step"}
    words = result.strip("'")
    status, _, trouble = words.partition(": ")
    kind = _EVENT_OF.get(status, "task-retried" if trouble else "task-succeeded")
    return {"type": kind, "result": f"job {words}" if status in tuple(Status) else words}


def job_of(label: str | None) -> str:
    """A step's label is its job's id and its file's name. A part's id is its job's, a hyphen and a number."""
    return (label or "").partition(" ")[0].partition("-")[0]


def pool_and_worker(node: str) -> tuple[str, str]:
    """One `docferry worker` runs a Celery worker for each pool, named POOL-PID@HOST."""
    match = re.fullmatch(r"(\w+)-(\d+@.+)", node)
    return (match[1], match[2]) if match else (node, node)
