"""Figures from the sandbox's own records, and the targets that compare them."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from benchmarks.table import Row, Target
from docferry.sandbox.remote import Remote
from docferry.sandbox.reports import LoggedRequest, TaskReport


@dataclass(frozen=True)
class Score:
    """Idle slot-seconds and API requests for each document, and the most list requests in any second."""

    idle: float
    requests: float
    lists: int = 0


def score_of(sandbox: Remote, documents: int) -> Score:
    stats = sandbox.stats()
    if (stats.charges, stats.charged_twice) != (documents, 0):
        raise RuntimeError(f"{documents} documents were charged {stats.charges} times.")
    lists = [request.received_at for request in sandbox.requests() if request.operation.startswith("list_")]
    return Score(stats.idle_slot_seconds / documents, stats.api_requests / documents, most_in_a_second(lists))


def most_in_a_second(moments: Iterable[float]) -> int:
    ordered = sorted(moments)
    return max((bisect_left(ordered, moment + 1) - index for index, moment in enumerate(ordered)), default=0)


def slot_use(tasks: Sequence[TaskReport], slots: int, since: float = 0) -> float:
    """The percentage of slot time in use, between the first launch after `since` and the last."""
    spans = [(task.launched_at, task.finished_at or float("inf")) for task in tasks if task.launched_at]
    launches = [start for start, _ in spans if start >= since]
    first, last = min(launches), max(launches)
    return 100 * sum(max(min(end, last) - max(start, first), 0) for start, end in spans) / (slots * (last - first))


def beyond_limit(tasks: Sequence[TaskReport], slots: int) -> float:
    """By what percentage the time from the first launch to the last finish exceeds what no order can beat."""
    spans = [(task.launched_at, task.finished_at) for task in tasks if task.launched_at and task.finished_at]
    seconds = [end - start for start, end in spans]
    took = max(end for _, end in spans) - min(start for start, _ in spans)
    return 100 * (took / max(sum(seconds) / slots, *seconds) - 1)


def handovers(log: Sequence[LoggedRequest], slots: int) -> Iterator[tuple[float, float]]:
    """When each finish was confirmed, and when the launch came that took its slot, if that file was already there."""
    confirmed: dict[str | None, float] = {}
    for request in log:
        if request.operation == "read" and request.task_status == "succeeded" and request.answered_at:
            confirmed.setdefault(request.uuid, request.answered_at)
    uploaded = {request.uuid: request.answered_at or 0 for request in log if request.operation == "upload"}
    launches = [request for request in log if request.operation == "launch" and request.status == 200]
    for finish, launch in zip(sorted(confirmed.values()), launches[slots:], strict=False):
        if uploaded[launch.uuid] < finish:
            yield finish, launch.received_at


def compare(workload: str, own: Score, peers: Mapping[str, Score]) -> Iterator[Row]:
    """The best peer is the one with the least idle time."""
    best = min(peers, key=lambda name: peers[name].idle)
    idle, requests = peers[best].idle, peers[best].requests
    idle_target, request_target = {
        "short": (Target("<=", idle / 2, f"half of {best}"), Target("<=", 1.3 * requests, f"1.3 times {best}")),
        "long": (Target("<=", idle / 2, f"half of {best}"), Target("<=", requests, best)),
        "unpaced": (Target("<", idle, best), None),
    }[workload]
    idles = {name: score.idle for name, score in peers.items()}
    yield Row(f"{workload}: idle slot-seconds a document", own.idle, idle_target, idles)
    counts = {name: score.requests for name, score in peers.items()}
    yield Row(f"{workload}: API requests a document", own.requests, request_target, counts)
    yield Row(f"{workload}: most list requests in a second", own.lists, Target("<=", 2))
