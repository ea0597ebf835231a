"""The ledger is the truth, and messages are hints."""

import json
from base64 import b64decode

from tests.support.stack import all_delivered, delivered, reaches
from tests.support.waiting import until


def queue(stack, kind):
    account = stack.client.account()
    return f"docferry:broker:{account.id}.{account.key_fingerprint}.{kind}"


def test_messages_that_come_twice_or_late_do_nothing(stack):
    redis = stack.redis.client
    stack.add_worker("--only", "control")
    batch = stack.submit_many(3)
    until(lambda: redis.llen(queue(stack, "upload")) == 3)
    originals = redis.lrange(queue(stack, "upload"), 0, -1)
    redis.lpush(queue(stack, "upload"), *originals, *originals)
    stack.sandbox.inject("upload", "gate", times=None)
    stack.add_worker("--only", "transfers", "--concurrency", "6")
    until(lambda: redis.llen(queue(stack, "upload")) == 0 and len(stack.sandbox.gated()) >= 3)
    stack.sandbox.clear_faults()
    stack.sandbox.open_gates()
    all_delivered(batch)

    redis.lpush(queue(stack, "upload"), *originals)
    delivered(stack.submit("behind-them.pdf"))

    requests = stack.sandbox.stats().requests
    assert [requests[name] for name in ("create", "upload_urls", "upload", "launch", "download")] == [4] * 5


def test_a_message_carries_ids_and_the_rest_of_its_chain(stack):
    stack.add_worker("--only", "control")
    job = stack.submit()
    message = json.loads(until(lambda: stack.redis.client.lindex(queue(stack, "upload"), 0)))

    (argument,), _, embedded = json.loads(b64decode(message["body"]))
    assert message["headers"]["task"] == "docferry.upload"
    assert argument == {"account": job.record.account, "job": job.id, "fence": job.reload().record.fence}
    assert [link["task"] for link in embedded["chain"]] == ["docferry.download", "docferry.poll", "docferry.launch"]


def test_a_lost_message_is_sent_again_and_one_that_only_waits_is_not(stack):
    redis = stack.redis.client
    stack.add_worker("--only", "control")
    job = reaches(stack.submit(), "staging")
    until(lambda: redis.llen(queue(stack, "upload")))
    fence = job.reload().record.fence

    def next_look():
        return redis.zscore(f"docferry:account:{job.record.account}:due", job.id)

    first_look = next_look()
    until(lambda: next_look() > first_look)
    assert redis.llen(queue(stack, "upload")) == 1

    redis.delete(queue(stack, "upload"))
    until(lambda: redis.llen(queue(stack, "upload")))
    assert job.reload().record.fence == fence

    stack.add_worker("--only", "transfers")
    delivered(job)


def test_downloads_go_before_uploads(stack):
    stack.sandbox.configure(hold=True)
    stack.add_worker("--concurrency", "1")
    paid = reaches(stack.submit("paid.pdf"), "running")
    stack.sandbox.inject("upload", "gate")
    batch = stack.submit_many(3)
    until(lambda: stack.sandbox.gated() and stack.redis.client.llen(queue(stack, "upload")) == 2)
    stack.sandbox.configure(hold=False)
    stack.sandbox.finish()
    until(lambda: stack.redis.client.llen(queue(stack, "download")))

    stack.sandbox.open_gates()

    delivered(paid)
    all_delivered(batch)
    transfers = [each.operation for each in stack.sandbox.requests() if each.operation in ("upload", "download")]
    assert transfers[:3] == ["upload", "upload", "download"]
