"""Cron submits a folder again and again. Memory follows the jobs, and no script's work follows the repeats."""

from itertools import count

import pytest

from docferry.client.batch import Batch, find_batch
from docferry.ledger.jobs import CHUNK
from docferry.model.text import digest

DAY = 86_400_000
MOST_COMMANDS = 15_000
THERE = {"found": "there", "output": "/out/doc", "proof": {"state": "succeeded", "remote_id": "task", "generation": 1}}


class Cron:
    def __init__(self, bench):
        self.bench, self.ledger, self.redis = bench, bench.clockwork.ledger, bench.clockwork.redis
        self._numbers = count()

    def submit(self, names, seen=None, webhook=None, chunk=CHUNK):
        self.bench.clockwork.advance(60_000)
        plan = {"id": f"b{next(self._numbers)}", "webhook": webhook}
        entries = [self.bench.clockwork.entry(name, batch=plan["id"]) | (seen or {}) for name in names]
        for offset in range(0, len(entries), chunk):
            part = {"offset": offset, "sealed": offset + chunk >= len(entries)}
            self.ledger.jobs.submit(self.bench.account, entries[offset : offset + chunk], plan | part)
        return Batch(self.ledger, find_batch(self.ledger, plan["id"]))

    def bytes_used(self):
        return sum(self.redis.memory_usage(key, samples=0) for key in self.redis.keys("docferry:*"))

    def count_commands(self):
        """Returns a list that gathers how many commands each script runs from now on."""
        connection, counts = self.ledger.connection, []
        evaluate = connection._evaluate

        def counted(*arguments):
            before = self.redis.info("stats")["total_commands_processed"]
            reply = evaluate(*arguments)
            counts.append(self.redis.info("stats")["total_commands_processed"] - before)
            return reply

        connection._evaluate = counted
        return counts


@pytest.fixture
def cron(bench):
    return Cron(bench)


def folder(size):
    return [digest(str(number), length=8) for number in range(size)]


def test_a_waiting_folder_costs_a_small_record_a_run_and_every_run_reports_and_is_announced(cron):
    names = folder(200)
    batches = [cron.submit(names, webhook="https://example.org/hook") for _ in range(20)]
    before = cron.bytes_used()
    # A submitter's chunks end wherever its clock says.
    batches += [cron.submit(names, webhook="https://example.org/hook", chunk=60 + run) for run in range(130)]
    assert (cron.bytes_used() - before) / 130 < 800
    assert {(batch.status, batch.unfinished) for batch in batches} == {("running", 200)}

    commands = cron.count_commands()
    batches[70].cancel()
    assert {(batch.reload().status, batch.missing) for batch in batches} == {("failed", 200)}
    while cron.ledger.jobs.upkeep():
        pass

    assert max(commands) < MOST_COMMANDS
    assert [(row.source, row.outcome) for row in batches[40].rows()] == [(name, "cancelled") for name in names]
    announced = []
    while items := cron.ledger.outbox.take({"webhook": 999}, [])[0]:
        announced += [item.announced() for item in items]
    assert sorted((each.id, each.total, each.missing) for each in announced) == sorted(
        (batch.id, 200, 200) for batch in batches
    )


@pytest.mark.parametrize(("seen", "most_bytes"), [(THERE, 6000), (None, 16_000)], ids=["finished", "waiting"])
def test_a_folder_that_gains_a_file_a_run_stores_the_rest_once(cron, seen, most_bytes):
    names = folder(1040)
    for size in range(1000, 1012):
        cron.submit(sorted(names[:size]), seen)
    before = cron.bytes_used()
    batches = {size: cron.submit(sorted(names[:size]), seen) for size in range(1012, 1040)}

    assert (cron.bytes_used() - before) / len(batches) < most_bytes
    assert [row.source for row in batches[1020].rows()] == sorted(names[:1020])
    commands = cron.count_commands()
    batches[1020].cancel()
    assert max(commands) < MOST_COMMANDS
    assert [batches[size].reload().unfinished for size in (1015, 1020, 1025)] == [0, 0, 0 if seen else 5]


def test_shared_entries_stay_until_their_last_batch_goes(cron):
    names = folder(100)
    cron.submit(names, THERE)
    cron.submit(names, THERE)
    cron.bench.clockwork.advance(DAY)
    last = cron.submit(names, THERE)

    cron.ledger.jobs.sweep(0.5)
    assert list(cron.ledger.reports.batch_ids()) == [last.id]
    assert [row.source for row in last.rows()] == names

    cron.bench.clockwork.advance(DAY)
    cron.ledger.jobs.sweep(0.5)
    assert cron.redis.keys("docferry:part*") + cron.redis.keys("docferry:batch*") == []
