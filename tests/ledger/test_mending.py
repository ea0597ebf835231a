"""The indexes are rebuilt from the records when a script was applied in part or trips on one, and at no other time."""

import os
import random
import re
import shutil
from collections import Counter
from contextlib import closing

import pytest

from docferry.client.batch import Batch, find_batch
from docferry.errors import LedgerUnavailable
from docferry.ledger.scripts import LUA
from docferry.model.job import Status
from tests.ledger.bench import Bench
from tests.ledger.stand_ins import Task
from tests.support.clockwork import Clockwork
from tests.support.processes import RedisServer

CUTS = int(os.environ.get("LEDGER_CUTS", 20))
NAMES = {f"doc-{number}": f"content-{number % 6}" for number in range(8)}
EXEC = b"*1\r\n$4\r\nEXEC\r\n"


def submit(bench, batch_id):
    bench.clockwork.advance(1)
    bench.clockwork.ledger.jobs.set_budget("pages", 100)
    entries = [bench.clockwork.entry(*each, budget="pages", batch=batch_id) for each in NAMES.items()]
    plan = {"id": batch_id, "offset": 0, "sealed": True, "webhook": "https://example.org/hook"}
    bench.clockwork.ledger.jobs.submit(bench.account, entries, plan)


def work(bench, rounds):
    for _ in range(rounds):
        bench.run(3000)
        bench.end_tasks()


def check_that_all_ends_well(bench, batch_id):
    ledger, redis = bench.clockwork.ledger, bench.clockwork.redis
    batch = Batch(ledger, find_batch(ledger, batch_id))
    for _ in range(30):
        if batch.reload().status.finished:
            break
        work(bench, 1)

    assert [(job.source, job.status) for job in batch.jobs] == [(name, "succeeded") for name in NAMES]
    status = ledger.reports.status()[bench.account.id]
    assert (status.counts, status.holders) == (dict.fromkeys(Status, 0) | {"succeeded": len(NAMES)}, [])
    assert set(Counter(task.tag[0] for task in bench.vendor.tasks.values() if task.state != "created").values()) == {1}
    assert ledger.spending.budgets()[0].held == 0
    assert max(Counter(payment.conversion for payment in ledger.spending.payments()).values(), default=1) == 1
    assert batch_id in [item.subject for item in ledger.outbox.take({"webhook": 99}, [])[0]]
    bench.clockwork.advance(1)
    ledger.jobs.sweep(0)
    left = r"places|expiry|batch|part|job:|:(jobs|lanes?|followers):|:(due|ready|window|running|unsaved|tokens)$"
    assert [key for key in redis.keys("docferry:*") if re.search(left, key)] == []


def restart(bench, server, now):
    server.restart()
    bench.clockwork.run += 1
    bench.clockwork.now = now
    bench.clockwork.advance(1)


def places_inside_scripts(log):
    """Within each command of each script that changes a job. A cut between two commands, Redis itself undoes."""
    for script in re.finditer(rb"(?s)MULTI\r\n.*?" + re.escape(EXEC), log):
        if b"docferry:job:" in script[0]:
            yield from (script.start() + command.end() for command in re.finditer(rb"\*\d+\r\n\$", script[0]))


@pytest.mark.timeout(60 + 5 * CUTS)
def test_a_log_that_is_cut_inside_any_script_is_mended_at_each_restart(tmp_path):
    """Redis skips the half of a script at its first restart, but keeps it in the log, and may apply it at the next."""
    server = RedisServer(tmp_path / "redis", "--appendfsync", "no")
    try:
        clockwork = Clockwork(server)
        with closing(Bench(clockwork)) as first:
            submit(first, "first")
            work(first, 5)
        assert first.vendor.charges.total() == 6
        server.kill("SIGTERM")
        shutil.copytree(logs := server.folder / "appendonlydir", tmp_path / "whole")
        (path,) = logs.glob("*.incr.aof")
        places, end = list(places_inside_scripts(log := path.read_bytes())), clockwork.now
        assert len(places) > 500
        dice = random.Random(int(os.environ.get("LEDGER_SEED", 1)))
        # Only a cut in a script's last command leaves its records in the log.
        last = [cut for cut in places if log.startswith(b"4\r\nEXEC", cut)]

        for cut in [cut for some in (last, places) for cut in dice.sample(some, min(CUTS, len(some)))]:
            print("The log ends at byte", cut)
            server.kill()
            shutil.copytree(tmp_path / "whole", logs, dirs_exist_ok=True)
            os.truncate(path, cut)
            with closing(Bench(clockwork)) as bench:
                bench.vendor.tasks = {name: Task(**vars(task)) for name, task in first.vendor.tasks.items()}
                restart(bench, server, end)
                # The writes that follow the torn script decide how much of it shows.
                bench.clockwork.ledger.jobs.set_budget("pages", 100)
                if dice.random() < 0.5:
                    submit(bench, "between")
                    work(bench, dice.randrange(2))
                restart(bench, server, clockwork.now)
                submit(bench, "last")

                check_that_all_ends_well(bench, "last")
                assert bench.vendor.charges.total() == 0
    finally:
        server.teardown()


@pytest.mark.parametrize("index", ["due", "ready", "deadlines", "jobs:queued", "shares:*", "tokens"])
def test_a_script_that_trips_on_an_index_has_it_mended(bench, index, caplog):
    submit(bench, "batch")
    bench.run()
    redis, key = bench.clockwork.redis, bench.clockwork.key(index)
    redis.sadd(key, "nobody") if index == "tokens" else redis.zadd(key, {"nobody": 0})

    work(bench, 6)

    check_that_all_ends_well(bench, "batch")
    assert "indexes are being rebuilt" in caplog.text


def test_a_restart_that_tore_no_script_rebuilds_nothing(tmp_path, caplog):
    server = RedisServer(tmp_path / "redis", "--appendfsync", "always")
    try:
        with closing(Bench(Clockwork(server))) as bench:
            submit(bench, "batch")
            work(bench, 1)
            server.kill()
            restart(bench, server, bench.clockwork.now)

            check_that_all_ends_well(bench, "batch")
            assert (server.client.exists("docferry:mending"), caplog.text) == (0, "")
    finally:
        server.teardown()


def test_a_script_that_fails_before_it_writes_names_its_line_and_rebuilds_nothing(bench):
    submit(bench, "batch")
    lines = (LUA / "client/set_budget.lua").read_text().splitlines()
    line = next(number for number, text in enumerate(lines, 1) if ".. args.name" in text)

    with pytest.raises(LedgerUnavailable, match=rf"client/set_budget\.lua:{line}: .* nil value"):
        bench.clockwork.ledger.connection.run("client/set_budget")

    assert not bench.clockwork.redis.exists("docferry:mending")


def test_a_failure_that_mending_does_not_cure_does_not_keep_the_ledger_busy(bench):
    submit(bench, "batch")
    ledger, redis = bench.clockwork.ledger, bench.clockwork.redis

    def mendings():
        # It has listed the tenant by the time that it misses its limits.
        with pytest.raises(LedgerUnavailable, match=r"client/set_tenant\.lua"):
            ledger.connection.run("client/set_tenant", id="nobody", name="nobody")
        ledger.connection.make_ready()
        return redis.get("docferry:mending")

    first = mendings()
    bench.clockwork.advance(1000)
    assert mendings() == first is not None
    bench.clockwork.advance(60_000)
    ledger.connection.make_ready()
    assert redis.get("docferry:mending") != first
    assert redis.smembers("docferry:tenants") == set()


def test_mending_takes_many_short_scripts_and_survives_a_restart_half_way(bench):
    clockwork, connection = bench.clockwork, bench.clockwork.ledger.connection
    clockwork.ledger.jobs.set_budget("pages", 5000)
    for offset in range(0, 2000, 200):
        entries = [clockwork.entry(f"doc-{offset + number}", budget="pages", batch="b") for number in range(200)]
        clockwork.ledger.jobs.submit(bench.account, entries, {"id": "b", "offset": offset, "sealed": offset == 1800})

    def commands():
        return clockwork.redis.info("stats")["total_commands_processed"]

    for parts in (18, 1000):
        clockwork.tear_log()
        for _ in range(parts):
            before, more = commands(), connection.run("scheduler/mend", mending=True)
            assert commands() - before < 5000
            if not more:
                break
        assert more == (parts == 18)

    reports = clockwork.ledger.reports
    assert reports.status()[bench.account.id].counts["queued"] == reports.batches(["b"])[0].open == 2000
    assert clockwork.ledger.spending.budgets()[0].held == 2000
