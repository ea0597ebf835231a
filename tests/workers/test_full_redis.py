"""Redis reaches its maxmemory."""

import pytest

from docferry import LedgerUnavailable
from tests.support.stack import delivered
from tests.support.waiting import until


def test_a_full_redis_takes_and_launches_nothing_and_all_else_works(stack):
    stack.sandbox.configure(hold=True)
    first_worker = stack.add_worker()
    batch = stack.submit_many(8)
    until(lambda: (stack.status.counts["running"], stack.status.counts["ready"]) == (3, 3))
    paid, unwanted = stack.client.jobs(status="running"), stack.client.jobs(status="queued")[0]
    first_worker.terminate()

    stack.redis.client.config_set("maxmemory", 1)

    assert [cause.code for cause in stack.status.causes] == ["redis_full", "no_worker"]
    with pytest.raises(LedgerUnavailable, match=r"Redis is full.*maxmemory") as refusal:
        stack.submit("more.pdf")
    assert refusal.value.code == "ledger_full"
    stack.client.pause()
    assert stack.status.paused
    stack.client.resume()
    assert unwanted.cancel()

    # Even a worker that starts now collects what is paid for.
    stack.add_worker()
    stack.sandbox.configure(hold=False)
    stack.sandbox.finish()
    for job in paid:
        delivered(job)
    assert [cause.code for cause in stack.status.causes] == ["redis_full"]
    assert (stack.charges, stack.status.holders, stack.status.stalled) == (3, [], True)
    assert stack.run("doctor", "--local").returncode == 0

    stack.redis.client.config_set("maxmemory", 0)
    batch.wait(60)
    assert (batch.summary.counts, stack.charges) == ({"delivered": 7, "cancelled": 1}, 7)


def test_a_batch_that_fills_redis_half_way_still_ends(stack):
    redis = stack.redis.client
    redis.config_set("maxmemory", redis.info("memory")["used_memory"] + 1_000_000)

    with pytest.raises(LedgerUnavailable, match="Redis is full"):
        stack.submit_many(1500)

    (batch,) = stack.client.batches()
    batch.cancel()
    assert (batch.status, 0 < batch.total < 1500) == ("failed", True)
