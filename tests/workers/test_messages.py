"""The ledger is the truth, and messages are hints."""

import json
from base64 import b64decode

import pytest

from tests.support.stack import all_delivered, delivered, reaches
from tests.support.waiting import until


def queue(stack, kind):
    account = stack.client.account()
    return f"docferry:broker:{account.id}.{account.key_fingerprint}.{kind}"


@pytest.mark.worker("--only", "control")
def test_messages_that_come_twice_or_late_do_nothing(live):
    redis = live.redis.client
    batch = live.submit_many(3)
    until(lambda: redis.llen(queue(live, "upload")) == 3)
    originals = redis.lrange(queue(live, "upload"), 0, -1)
    redis.lpush(queue(live, "upload"), *originals, *originals)
    live.sandbox.inject("upload", "gate", times=None)
    live.add_worker("--only", "transfers", "--concurrency", "6")
    until(lambda: redis.llen(queue(live, "upload")) == 0 and len(live.sandbox.gated()) >= 3)
    live.sandbox.clear_faults()
    live.sandbox.open_gates()
    all_delivered(batch)

    redis.lpush(queue(live, "upload"), *originals)
    delivered(live.submit("behind-them.pdf"))

    requests = live.sandbox.stats().requests
    assert [requests[name] for name in ("create", "upload_urls", "upload", "launch", "download")] == [4] * 5


@pytest.mark.worker("--only", "control")
def test_a_message_carries_ids_and_the_rest_of_its_chain(live):
    job = live.submit()
    message = json.loads(until(lambda: live.redis.client.lindex(queue(live, "upload"), 0)))

    (argument,), _, embedded = json.loads(b64decode(message["body"]))
    assert message["headers"]["task"] == "docferry.upload"
    assert argument == {"account": job.record.account, "job": job.id, "fence": job.reload().record.fence}
    assert [link["task"] for link in embedded["chain"]] == ["docferry.download", "docferry.poll", "docferry.launch"]


@pytest.mark.worker("--only", "control")
def test_a_lost_message_is_sent_again_and_one_that_only_waits_is_not(live):
    redis = live.redis.client
    job = reaches(live.submit(), "staging")
    until(lambda: redis.llen(queue(live, "upload")))
    fence = job.reload().record.fence

    def next_look():
        return redis.zscore(f"docferry:account:{job.record.account}:due", job.id)

    first_look = next_look()
    until(lambda: next_look() > first_look)
    assert redis.llen(queue(live, "upload")) == 1

    redis.delete(queue(live, "upload"))
    until(lambda: redis.llen(queue(live, "upload")))
    assert job.reload().record.fence == fence

    live.add_worker("--only", "transfers")
    delivered(job)


@pytest.mark.worker("--concurrency", "1")
def test_downloads_go_before_uploads(live):
    live.sandbox.configure(hold=True)
    paid = reaches(live.submit("paid.pdf"), "running")
    live.sandbox.inject("upload", "gate")
    batch = live.submit_many(3)
    until(lambda: live.sandbox.gated() and live.redis.client.llen(queue(live, "upload")) == 2)
    live.sandbox.configure(hold=False)
    live.sandbox.finish()
    until(lambda: live.redis.client.llen(queue(live, "download")))

    live.sandbox.open_gates()

    delivered(paid)
    all_delivered(batch)
    transfers = [each.operation for each in live.sandbox.requests() if each.operation in ("upload", "download")]
    assert transfers[:3] == ["upload", "upload", "download"]
