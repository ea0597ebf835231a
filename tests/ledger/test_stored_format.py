"""A ledger of each released format opens whole, and its jobs are carried to their end.

To add the file for a new format: python -m tests.ledger.test_stored_format > tests/ledger/format-N.json
"""

import json
import tempfile
from dataclasses import asdict
from pathlib import Path

import pytest

from docferry.batch import Batch, find_batch
from docferry.job import Status
from docferry.standing import read_standing
from tests.ledger.bench import Bench
from tests.ledger.world import Task
from tests.support.clockwork import Clockwork
from tests.support.processes import RedisServer

WRITERS = {
    "string": lambda redis, key, value: redis.set(key, value),
    "hash": lambda redis, key, value: redis.hset(key, mapping=value),
    "list": lambda redis, key, value: redis.rpush(key, *value),
    "set": lambda redis, key, value: redis.sadd(key, *value),
    "zset": lambda redis, key, value: redis.zadd(key, value),
}
READERS = {
    "string": lambda redis, key: redis.get(key),
    "hash": lambda redis, key: redis.hgetall(key),
    "list": lambda redis, key: redis.lrange(key, 0, -1),
    "set": lambda redis, key: sorted(redis.smembers(key)),
    "zset": lambda redis, key: {member: int(score) for member, score in redis.zrange(key, 0, -1, withscores=True)},
}


@pytest.mark.parametrize("file", sorted(Path(__file__).parent.glob("format-*.json")), ids=lambda file: file.stem)
def test_a_stored_ledger_opens_whole(bench, file):
    stored, clockwork, ledger = json.loads(file.read_text()), bench.clockwork, bench.clockwork.ledger
    for key, (kind, value) in stored["keys"].items():
        WRITERS[kind](clockwork.redis, key, value)
    bench.vendor.tasks = {name: Task(**task | {"tag": tuple(task["tag"])}) for name, task in stored["tasks"].items()}
    unpaid = sum(task.state == "created" for task in bench.vendor.tasks.values()) + 2
    clockwork.run += 1
    clockwork.advance(86_400_000)
    batch = Batch(ledger, find_batch(ledger, "batch"))
    assert {job.status for job in batch.jobs} == set(Status)
    assert len(read_standing(ledger)[bench.account.id].holders) == 3

    for _ in range(10):
        bench.run(2000)
        for task in bench.vendor.living("running").values():
            task.state = "succeeded"

    assert batch.summary.counts == {"delivered": 10, "failed": 1, "cancelled": 1}
    assert sum(bench.vendor.charges.values()) == unpaid
    assert [(budget["held"], budget["spent"]) for budget in ledger.reports.budgets()] == [(0, 10)]
    assert len(ledger.errands.take({"webhook": 99}, [])[0]) == 12


def a_job_in_each_state(bench):
    clockwork = bench.clockwork
    clockwork.ledger.jobs.set_budget("pages", 100)
    options = {"budget": "pages", "batch": "batch", "webhooks": ["https://example.org/hook"]}
    entries = [clockwork.entry(f"doc-{number}", **options) for number in range(12)]
    clockwork.ledger.jobs.submit(bench.account, entries, {"id": "batch", "offset": 0, "sealed": True})
    bench.cancel(entries[-1]["job"]["id"])
    bench.run()
    bench.vendor.tasks["task-0"].state, bench.vendor.tasks["task-1"].state = "succeeded", "failed"
    bench.run(1000)
    bench.vendor.tasks["task-2"].state = "succeeded"
    clockwork.advance(2000)
    bench.lease_for("download")
    bench.lease_for("launch").intend_launch()
    redis = clockwork.redis
    keys = {key: [redis.type(key), READERS[redis.type(key)](redis, key)] for key in sorted(redis.keys("docferry:*"))}
    return {"keys": keys, "tasks": {name: asdict(task) for name, task in bench.vendor.tasks.items()}}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        server = RedisServer(Path(folder))
        print(json.dumps(a_job_in_each_state(Bench(Clockwork(server))), indent=1))
        server.teardown()
