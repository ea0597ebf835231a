"""Webhooks, from real workers."""

from datetime import datetime

import pytest
from standardwebhooks.webhooks import Webhook, WebhookVerificationError

from docferry.sandbox.samples import make_pdf
from tests.notify.receiver import SECRET, ended_job
from tests.support.stack import all_delivered, delivered, reaches
from tests.support.waiting import until


def settled(stack, subject, state="delivered"):
    return until(lambda: [each for each in stack.client.deliveries(subject.id) if each["state"] == state])[0]


def event_of(receiver, subject):
    return until(lambda: [each.event for each in receiver.requests if each.event["data"]["id"] == subject.id])[0]


def test_the_standard_library_verifies_the_ends_of_jobs_and_batches(stack, receiver):
    worker = stack.add_worker()
    receiver.answers = [503]
    job = delivered(stack.submit(webhook=receiver.url))
    delivery = settled(stack, job)

    assert [each.headers["webhook-id"] for each in receiver.requests] == [delivery["id"]] * 2
    assert [entry["http_status"] for entry in delivery["log"]] == [503, 204]
    assert datetime.fromisoformat(delivery["log"][0]["at"]).tzinfo
    data = job.to_dict()
    assert event_of(receiver, job) == {"type": "job.succeeded", "timestamp": data["ended_at"], "data": data}

    (broken := stack.folder / "broken.pdf").write_text("not a PDF")
    batch = stack.submit_many([stack.document("whole.pdf"), broken], webhook=receiver.url).wait(60)
    event = event_of(receiver, batch)
    assert event["type"] == "batch.succeeded"
    assert event["data"]["summary"]["counts"] == {"delivered": 1, "refused": 1}
    assert [warning["source"] for warning in event["data"]["summary"]["warnings"]] == [str(broken)]

    over_http = {"out": stack.home / "store" / "results" / "one", "zip": True, "temporary_out": True}
    upload = stack.submit(make_pdf("upload"), name="up.pdf", webhook=receiver.url, **over_http)
    event = event_of(receiver, upload)
    assert event["type"] == "job.succeeded"
    assert str(stack.folder) not in str(event)

    stack.sandbox.configure(hold=True)
    doomed = reaches(stack.submit("doomed.pdf", webhook=receiver.url), "running")
    stack.sandbox.fail(doomed.record.remote_id, "OCR_FAILED", "Unreadable")
    event = event_of(receiver, doomed)
    assert (event["type"], event["data"]["error"]["code"]) == ("job.failed", "OCR_FAILED")
    assert SECRET not in worker.logs()


def test_a_webhook_outlives_workers_killed_before_and_while_sending_it(stack, receiver):
    unable = stack.add_worker(DOCFERRY_WEBHOOK_SECRET=None)
    job = delivered(stack.submit(webhook=receiver.url))
    until(lambda: "can't sign them. Set DOCFERRY_WEBHOOK_SECRET" in unable.logs())
    unable.kill()
    assert (receiver.connections, settled(stack, job, "pending")["attempts"]) == (0, 0)

    receiver.answers = [receiver.hang]
    sending = stack.add_worker("--only", "control")
    until(lambda: receiver.requests)
    sending.kill()
    stack.add_worker("--only", "control")

    delivery = settled(stack, job)
    assert [each.headers["webhook-id"] for each in receiver.requests] == [delivery["id"]] * 2
    assert stack.charges == 1


def test_slow_receivers_delay_no_conversion(stack, receiver):
    receiver.answers = [receiver.hang] * 1000
    for number in range(9):
        ended_job(stack, receiver.url, f"{number}.pdf")
    stack.add_worker()
    until(lambda: len(receiver.requests) >= 8)

    batch = all_delivered(stack.submit_many(3, webhook=receiver.url))

    assert settled(stack, batch, "pending")["attempts"] == 0
    assert not receiver.released.is_set()


def test_the_workers_guard_has_the_last_word_and_the_commands_show_and_repeat_a_delivery(stack, receiver):
    strict = stack.add_worker(DOCFERRY_ALLOW_PRIVATE_URLS=None)
    job = delivered(stack.submit(webhook=receiver.url.replace("127.0.0.1", "localhost")))
    delivery = settled(stack, job, "failed")
    strict.kill()

    assert receiver.connections == 0
    assert job.reload().output.exists()
    assert stack.report("deliveries", job.id) == [delivery]
    assert "localhost is private or loopback" in stack.run("deliveries", job.id).stdout
    assert stack.report("redeliver", "evt_none")["error"]["code"] == "not_found"

    assert "A worker will send it" in stack.run("redeliver", delivery["id"]).stdout
    stack.add_worker("--only", "control")
    assert settled(stack, job)["id"] == receiver.requests[0].headers["webhook-id"] == delivery["id"]


def test_while_a_secret_is_replaced_a_receiver_may_have_either(stack, receiver):
    new, unrelated = "whsec_" + "N" * 32, "whsec_" + "U" * 32
    stack.add_worker("--only", "control", DOCFERRY_WEBHOOK_SECRET=new, DOCFERRY_OLD_WEBHOOK_SECRET=SECRET)
    settled(stack, job := ended_job(stack, receiver.url))

    (request,) = receiver.requests
    for secret in (new, SECRET):
        assert Webhook(secret).verify(request.body, request.headers)["data"]["id"] == job.id
    with pytest.raises(WebhookVerificationError):
        Webhook(unrelated).verify(request.body, request.headers)


@pytest.mark.parametrize("setting", ["DOCFERRY_WEBHOOK_SECRET", "DOCFERRY_OLD_WEBHOOK_SECRET"])
def test_a_worker_does_not_start_with_an_unusable_secret(stack, setting):
    result = stack.run("worker", **{"DOCFERRY_WEBHOOK_SECRET": SECRET, setting: "not base64!"})

    assert result.returncode == 2
    assert f"{setting} must be" in result.stderr
    assert "Traceback" not in result.stderr
