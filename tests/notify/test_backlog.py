"""Webhooks that don't arrive delay no others, and `status` names them."""

from contextlib import closing

from docferry.ledger.outbox import Attempt
from tests.notify.receiver import Receiver, attempt_now, ended_job
from tests.support.waiting import until


def codes(stack):
    return [cause.code for cause in stack.status.causes]


def test_a_receiver_that_hangs_with_hundreds_of_events_delays_no_other(stack, receiver):
    job = ended_job(stack, f"{receiver.url}/0")
    for number in range(1, 300):
        stack.submit(webhook=f"{receiver.url}/{number}")
    receiver.answers = [receiver.hang] * 300
    stack.add_worker()
    until(lambda: len(receiver.requests) == 8)

    with closing(Receiver()) as healthy:
        for number in range(20):
            ended_job(stack, healthy.url, f"{number}.pdf")
        until(lambda: len(healthy.requests) == 20)

    # Not one of the attempts that hang has reached its time limit yet.
    assert [each["attempts"] for each in stack.client.deliveries(job.id)] == [0] * 300
    assert len(receiver.requests) == 8


def test_receivers_take_turns_and_one_that_fails_gets_one_attempt_at_a_time(stack, receiver):
    outbox = stack.client.ledger.outbox
    with closing(Receiver()) as busy:
        for number in range(12):
            ended_job(stack, busy.url, f"{number}.pdf")
    ended_job(stack, receiver.url, "other.pdf")

    turns = [item for _ in range(2) for item in outbox.take({"webhook": 1}, [])[0]]
    failing, other = sorted(turns, key=lambda item: item.target == receiver.url)
    assert other.target == receiver.url
    outbox.done(other, Attempt("delivered", "204"))
    outbox.done(failing, Attempt("pending", "No answer.", retry_in=60))

    (probe,), _ = outbox.take({"webhook": 64}, [])
    assert outbox.take({"webhook": 63}, [probe.id])[0] == []
    outbox.done(probe, Attempt("delivered", "204"))
    assert len(outbox.take({"webhook": 64}, [])[0]) == 8


def test_status_names_a_webhook_that_nobody_sends_that_keeps_failing_or_that_was_given_up(stack, receiver):
    receiver.answers = [503, 503, 503, 401]
    job = ended_job(stack, receiver.url)
    (delivery,) = stack.client.deliveries(job.id)
    assert codes(stack) == []

    pending = f"docferry:account:{job.record.account}:webhooks:pending"
    stack.redis.client.zincrby(pending, -45_000, delivery["id"])
    assert "DOCFERRY_WEBHOOK_SECRET" in stack.wait_for_cause("webhooks_unsent").action
    stack.redis.client.zincrby(pending, 45_000, delivery["id"])

    seen = []
    for _ in range(4):
        attempt_now(stack)
        seen.append(codes(stack))
    assert seen == [[], [], ["webhooks_failing"], ["webhooks_given_up"]]
    assert "401" in stack.status.causes[0].message
    assert f"docferry redeliver {delivery['id']}" in stack.status.causes[0].action

    stack.client.redeliver(delivery["id"])
    attempt_now(stack)
    assert (codes(stack), stack.status.backlogs["webhook"].owed) == ([], 0)
