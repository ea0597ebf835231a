"""docferry's Prometheus metrics. They are read from the ledger, so any one Flower reports the whole fleet."""

from collections.abc import Callable, Iterator, Mapping
from itertools import accumulate, islice

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from docferry.ledger import Ledger
from docferry.model.job import Status
from docferry.model.status import AccountStatus
from docferry.model.steps import STEP_BUCKETS, STEPS

_UNDELIVERED_READ = 1000


_ACCOUNT_GAUGES: dict[str, tuple[str, Callable[[AccountStatus], float]]] = {
    "slots": ("Tasks that the account may run at once.", lambda account: account.slots),
    "workers": ("Live workers that serve the account.", lambda account: len(account.workers)),
    "paused": ("1 if the account was paused by hand.", lambda account: account.paused),
    "stalled": ("1 if there is work, and a fault keeps it from finishing.", lambda account: account.stalled),
    "troubled_jobs": ("Jobs that wait to try again.", lambda account: account.troubled_count),
    "incomplete_results": ("Jobs whose result lacks part of its source.", lambda account: account.incomplete),
    "oldest_wait_seconds": ("Age of the oldest job that isn't launched yet.", lambda account: account.oldest_wait),
}


def exposition(ledger: Ledger) -> bytes:
    return generate_latest(_LedgerCollector(ledger))


class _LedgerCollector(Collector):
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def collect(self) -> Iterator[Metric]:
        accounts = list(self._ledger.reports.status().values())
        for name, (meaning, read) in _ACCOUNT_GAUGES.items():
            yield _gauge(name, meaning, {(account.id,): read(account) for account in accounts})
        jobs = {(account.id, state): count for account in accounts for state, count in account.counts.items()}
        yield _gauge("jobs", "Jobs in the ledger, by state.", jobs, "state")
        slots = {(account.id, holder): 0 for account in accounts for holder in ("ours", "foreign")}
        for account in accounts:
            for slot in account.holders:
                slots[account.id, "ours" if slot.job else "foreign"] += 1
        yield _gauge("slots_in_use", "Slots held by our jobs, and by someone else's tasks.", slots, "holder")
        causes = {(account.id, cause.code): 1 for account in accounts for cause in account.causes}
        yield _gauge("held_up", "1 for each cause that `docferry status` names.", causes, "cause")
        ages = {(account.id,): self._oldest_undelivered(account) for account in accounts}
        yield _gauge("oldest_undelivered_seconds", "How long the oldest paid result has waited for delivery.", ages)
        yield from _deliveries(accounts)
        yield from _counted(self._ledger.reports.counters())

    def _oldest_undelivered(self, account: AccountStatus) -> float:
        reports = self._ledger.reports
        ids = islice(reports.job_ids([Status.DOWNLOADING], [account.id]), _UNDELIVERED_READ)
        ready_since = [
            max((at for at, event in job.timeline if event == Status.DOWNLOADING), default=job.created)
            for job in reports.each_job(ids)
        ]
        return (reports.now() - min(ready_since)) / 1000 if ready_since else 0


def _gauge[Labels: tuple[str, ...]](name: str, meaning: str, values: Mapping[Labels, float], *labels: str) -> Metric:
    gauge = GaugeMetricFamily(f"docferry_{name}", meaning, labels=["account", *labels])
    for key, value in values.items():
        gauge.add_metric(key, value)
    return gauge


def _deliveries(accounts: list[AccountStatus]) -> Iterator[Metric]:
    backlogs = {(account.id, kind): backlog for account in accounts for kind, backlog in account.backlogs.items()}
    owed = {key: backlog.owed for key, backlog in backlogs.items()}
    yield _gauge("deliveries_owed", "Webhooks, callbacks, refunds, deletions and erasures still owed.", owed, "kind")
    stuck = {(account.id, kind): kind in account.deliveries_stuck for account in accounts for kind in account.backlogs}
    yield _gauge("deliveries_stuck", "1 if the oldest of them keeps failing, or nobody sends it.", stuck, "kind")
    given_up = {key: backlog.given_up for key, backlog in backlogs.items()}
    yield _gauge("deliveries_given_up", "Webhooks and callbacks that were given up in the last hour.", given_up, "kind")


def _counted(counters: Mapping[str, int]) -> Iterator[Metric]:
    pages = counters.get("pages_delivered", 0)
    yield CounterMetricFamily("docferry_pages_delivered", "Source pages whose result was delivered.", pages)

    answers = CounterMetricFamily(
        "docferry_vendor_answers", "The service's answers by HTTP status, or none.", labels=["account", "status"]
    )
    for name, count in sorted(counters.items()):
        if name.startswith("answers:"):
            answers.add_metric(name.removeprefix("answers:").rsplit(":", 1), count)
    yield answers

    durations = HistogramMetricFamily("docferry_step_duration_seconds", "Time that each step ran.", labels=["step"])
    limits = [*(str(bound / 1000) for bound in STEP_BUCKETS), "+Inf"]
    for step in STEPS:
        counts = accumulate(counters.get(f"step_bucket:{step}:{bound}", 0) for bound in (*STEP_BUCKETS, "+Inf"))
        durations.add_metric([step], list(zip(limits, counts, strict=True)), counters.get(f"step_ms:{step}", 0) / 1000)
    yield durations
