"""Listings come from indexes: they agree with the records, and cost the same however many jobs there are."""

import json
import random

import pytest

from docferry.model.filters import JobFilter
from docferry.model.job import Status
from docferry.model.tenants import tenant_id
from tests.ledger.test_stored_format import HERE, load
from tests.support.clockwork import START


def fill(bench, start, count):
    """Batches of 50, a second apart. One job in seven is cancelled."""
    clockwork, dice = bench.clockwork, random.Random(start)
    for first in range(start, start + count, 50):
        clockwork.advance(1000)
        entries = [
            clockwork.entry(
                f"doc-{number}",
                tenant=dice.choice([None, "large", "large", f"t-{first}"]),
                metadata={"order": str(number), "plan": dice.choice("ab")},
                batch=f"b{first}",
            )
            for number in range(first, first + 50)
        ]
        clockwork.ledger.jobs.submit(bench.account, entries, {"id": f"b{first}", "sealed": True})
        list(clockwork.ledger.jobs.control("cancel", [entry["job"]["id"] for entry in entries[::7]]))


def test_each_mix_of_filters_finds_what_reading_every_record_finds(bench):
    fill(bench, 0, 1300)
    reports, dice, found = bench.clockwork.ledger.reports, random.Random(1), 0
    ids = [key.rpartition(":")[2] for key in bench.clockwork.redis.keys("docferry:job:*")]
    every = sorted(reports.jobs(ids), key=lambda job: -job.seq)
    for _ in range(80):
        wanted = JobFilter(
            dice.choice([tuple(Status), tuple(Status), (Status.CANCELLED,), (Status.QUEUED, Status.FAILED)]),
            dice.choice([None, None, tenant_id("large"), tenant_id("t-100")]),
            dice.choice([{}, {}, {"plan": "a"}, {"plan": "b", "order": "120"}]),
            dice.choice([None, None, None, "b100"]),
            dice.choice([None, None, dice.choice(every[650:]).created + dice.randint(0, 1)]),
            dice.choice([None, None, dice.choice(every).created + dice.randint(0, 1)]),
        )
        before = dice.choice([None, dice.choice(every).seq])
        expected = [job.id for job in every if wanted.matches(job) and job.seq < (before or 10**9)]
        assert list(reports.matching_ids(wanted, before, dice.choice([30, 500]))) == expected, wanted
        found += bool(expected)
    assert found > 30


@pytest.mark.parametrize(
    "wanted",
    [
        JobFilter(tenant_id=tenant_id("t-0")),
        JobFilter(metadata={"order": "7"}),
        JobFilter((Status.CANCELLED,), tenant_id("t-0")),
        JobFilter(batch="b0"),
        JobFilter(since=START, until=START + 1500),
    ],
    ids=["tenant", "metadata", "tenant and status", "batch", "time"],
)
def test_the_oldest_jobs_are_found_without_a_look_at_the_rest(bench, wanted):
    redis, reports = bench.clockwork.redis, bench.clockwork.ledger.reports

    def cost():
        redis.config_resetstat()
        found = [job.id for job in reports.matching_jobs(wanted, page=100)]
        calls = {name.removeprefix("cmdstat_"): each["calls"] for name, each in redis.info("commandstats").items()}
        return found, calls["mget"], sum(calls.values())

    fill(bench, 0, 100)
    cost()
    few, reads, commands = cost()
    fill(bench, 100, 1500)
    many, reads_now, commands_now = cost()

    assert few == many != []
    assert reads_now == reads
    # Bisecting sixteen times as many takes four more steps, of two commands, in two indexes, for two times.
    assert commands_now <= commands + (40 if wanted.since else 0)


def test_a_job_without_tenant_or_metadata_adds_no_key_of_its_own_and_retention_clears_every_index(bench):
    redis = bench.clockwork.redis
    plain = bench.submit("plain")
    assert redis.keys("docferry:tenant:*") + redis.keys("docferry:metadata:*") == []
    labelled = bench.submit("labelled", tenant="t", metadata={"order": "1"})
    for job in (plain, labelled):
        bench.cancel(job)
    bench.clockwork.advance(2 * 86_400_000)

    bench.clockwork.ledger.jobs.sweep(1)

    left = [
        key
        for pattern in ("tenant:*:*", "metadata:*", "conversion_jobs:*")
        for key in redis.keys(f"docferry:{pattern}")
    ]
    assert left == []


def test_the_migration_builds_the_indexes_and_counts_what_each_job_paid(bench):
    ledger = load(bench, HERE / "format-1.json")
    jobs = list(ledger.reports.matching_jobs(JobFilter()))
    redis = bench.clockwork.redis

    assert list(ledger.reports.matching_ids(JobFilter(batch="batch"))) == [job.id for job in jobs if job.batch] != []
    assert sum(map(redis.zcard, redis.keys("docferry:conversion_jobs:*"))) == len(jobs)
    assert sum(job.charged for job in jobs) == sum(payment.pages for payment in ledger.spending.payments()) > 0


def test_jobs_can_be_looked_up_while_redis_takes_no_writes(bench):
    """As when a master has too few replicas. A new month must not make a reader write the tenant's record."""
    clockwork, reports = bench.clockwork, bench.clockwork.ledger.reports
    bench.submit("earlier")
    bench.run(3000)
    bench.end_tasks()
    bench.run(6000)
    jobs = [bench.submit(f"doc-{number}", tenant="acme") for number in range(8)]
    tenant = clockwork.redis.get(key := f"docferry:tenant:{tenant_id('acme')}")
    clockwork.redis.set(key, json.dumps(json.loads(tenant) | {"real": {"held": 8, "spent": 5, "month": 0}}))

    clockwork.redis.config_set("min-replicas-to-write", 1)
    try:
        assert list(reports.matching_ids(JobFilter(tenant_id=tenant_id("acme")))) == jobs[::-1]
        assert next(reports.outlooks(jobs[-1:], forecast=True)).eta
        acme = clockwork.ledger.spending.tenant("acme")
        assert (acme.held, acme.spent) == (8, 0)
        assert clockwork.ledger.erasures.files() == []
    finally:
        clockwork.redis.config_set("min-replicas-to-write", 0)
