"""`on_done` reaches an application's own Celery worker."""

import json
import re
import sys
from decimal import Decimal

import celery
import pytest

from docferry.errors import DocferryError, InvalidRequest
from docferry.ledger.outbox import Attempt
from docferry.monitoring.metrics import exposition
from docferry.notify import brokers, callbacks
from tests.ledger.test_stored_format import dump
from tests.notify import application
from tests.support.processes import RedisServer
from tests.support.stack import REDIS_PASSWORD, delivered, reaches
from tests.support.waiting import until


class Shop:
    def __init__(self, stack, broker):
        self._stack, self._broker, self.file = stack, broker, stack.folder / "calls"
        self.file.touch()
        self.app = application.make_app(broker, self.file)
        self.done, self.mail = self.app.tasks["shop.done"], self.app.tasks["shop.mail"]

    def start_worker(self):
        self._stack.spawn(sys.executable, "-P", application.__file__, self._broker, self.file, C_FORCE_ROOT=1)

    def calls(self, job, count=1):
        def found():
            calls = [json.loads(line) for line in self.file.read_text().split("\n")[:-1]]
            return [call for call in calls if call["job"] == job.id]

        until(lambda: len(found()) >= count)
        return found()


def test_every_ending_reaches_the_applications_worker_on_the_shared_redis(stack):
    shop = Shop(stack, stack.redis.url)
    elsewhere = dict.fromkeys(("CELERY_BROKER_URL", "CELERY_BROKER_WRITE_URL"), "memory://")
    worker = stack.add_worker(**elsewhere, CELERY_RESULT_BACKEND="no.such.backend", CELERY_CONFIG_MODULE="missing")
    job = delivered(stack.submit(on_done=shop.done.s("order-17", price=Decimal("1.5"))))
    until(lambda: "shop.done was sent" in worker.logs())
    delivered(stack.submit("meanwhile.pdf"))
    assert stack.redis.client.llen("shop:shop") == 1

    shop.start_worker()
    (call,) = shop.calls(job)
    assert (call["args"], call["kwargs"], call["route"]) == ([job.id, "order-17"], {"price": "Decimal('1.5')"}, "shop")

    assert stack.submit(on_done=shop.mail.s(Decimal(2))).id == job.id
    repeat = shop.calls(job, 2)[1]
    assert (repeat["task"], repeat["args"], repeat["route"]) == ("shop.mail", [job.id, "Decimal('2')"], "mail")

    stack.sandbox.configure(hold=True)
    urgent = shop.app.signature("shop.done", queue="urgent", routing_key="alert.failed")
    doomed = reaches(stack.submit("doomed.pdf", on_done=urgent), "running")
    stack.submit("doomed.pdf", on_done=urgent)
    stack.sandbox.fail(doomed.record.remote_id, "OCR_FAILED", "Unreadable")
    assert shop.calls(doomed)[0]["route"] == "alert.failed"

    stack.client.pause()
    cancelled = stack.submit("cancelled.pdf", on_done=shop.done.si("fixed").set(link=shop.mail.si("linked")))
    assert cancelled.cancel()
    assert shop.calls(cancelled)[0]["args"] == ["fixed"]
    until(lambda: '["linked"]' in shop.file.read_text())
    assert len(shop.calls(doomed)) == 1


def test_a_callback_waits_for_its_broker_whose_password_is_never_shown(stack):
    broker = RedisServer(stack.folder / "broker", password="broker-canary")
    try:
        broker.kill()
        shop = Shop(stack, broker.url)
        worker = stack.add_worker()
        job = delivered(stack.submit(on_done=shop.done.s()))
        until(lambda: "shop.done couldn't be sent to its broker" in worker.logs())

        broker.start()
        until(lambda: broker.client.llen("shop:shop"))
    finally:
        broker.teardown()

    record = stack.client.ledger.connection.records(dict, "job", [job.id])
    assert "shop.done" in str(record)
    assert "broker-canary" not in f"{record}{worker.logs()}"


def everything_in(redis):
    return str(dump(redis.client))


def test_a_changed_password_is_reported_then_replaced_and_goes_with_its_last_user(stack, new_redis):
    broker, ledger = new_redis(), stack.client.ledger
    old, new = (Shop(stack, broker.url.replace(REDIS_PASSWORD, each)) for each in ("old-canary", "new-canary"))
    job = stack.submit(on_done=old.done.s())
    broker.client.config_set("requirepass", "new-canary")
    job.cancel()
    worker = stack.add_worker()

    cause = stack.wait_for_cause("callbacks_failing")
    assert "shop.done couldn't be sent to its broker (AuthenticationError)" in cause.message
    assert (stack.status.unfinished, stack.status.stalled) == (0, False)
    check = stack.run("status", "--check")
    assert (check.returncode, f"docferry deliveries {job.id}" in check.stdout) == (1, True)
    assert (
        f'docferry_deliveries_stuck{{account="{job.record.account}",kind="callback"}} 1' in exposition(ledger).decode()
    )
    (delivery,) = stack.report("deliveries", job.id)
    assert (delivery["type"], delivery["url"], delivery["state"]) == ("job.cancelled", "celery:shop.done", "pending")

    # The last to submit is a process that still has the old password.
    stack.client.pause()
    stack.submit("new.pdf", on_done=new.done.s()).cancel()
    stack.submit("straggler.pdf", on_done=old.done.s()).cancel()
    stack.client.redeliver(delivery["id"])
    until(lambda: stack.status.backlogs["callback"].owed == 0)
    assert broker.client.llen("shop:shop") == 3
    stack.client.redeliver(delivery["id"])
    until(lambda: stack.status.backlogs["callback"].owed == 0)
    assert broker.client.llen("shop:shop") == 4
    assert [cause.code for cause in stack.status.causes] == ["paused"]
    assert ("old-canary" in everything_in(stack.redis), "new-canary" in everything_in(stack.redis)) == (False, True)
    assert "-canary" not in f"{worker.logs()}{check.stdout}{delivery}"

    ledger.jobs.sweep(0)
    assert not re.search("canary|secret|errand|receivers|callbacks", everything_in(stack.redis))


def test_credentials_stay_for_a_callback_that_outlives_its_job_and_not_for_a_refused_submit(stack):
    shop, ledger = Shop(stack, stack.redis.url), stack.client.ledger
    with pytest.raises(DocferryError, match="no budget"):
        stack.submit(on_done=shop.done.s(), budget="unknown")
    assert REDIS_PASSWORD not in everything_in(stack.redis)

    stack.submit(on_done=shop.done.s()).cancel()
    ledger.jobs.sweep(0)
    (item,), _ = ledger.outbox.take({"callback": 1}, [])
    ledger.outbox.done(item, callbacks.send(ledger, item))

    assert (stack.client.jobs(), stack.redis.client.llen("shop:shop")) == ([], 1)
    assert REDIS_PASSWORD not in everything_in(stack.redis)


def test_a_repeated_submit_does_not_grow_its_job(stack):
    shop, ledger = Shop(stack, stack.redis.url), stack.client.ledger
    job = stack.submit(on_done=shop.done.s())
    job.cancel()
    stack.submit(on_done=shop.done.s())
    assert len(stack.client.deliveries(job.id)) == 1

    for number in range(30):
        stack.submit(on_done=shop.done.s(number))
        for item in ledger.outbox.take({"callback": 9}, [])[0]:
            ledger.outbox.done(item, Attempt("delivered", "Sent."))

    assert (len(job.reload().record.callbacks), len(stack.redis.client.keys("docferry:errand:*"))) == (20, 20)


def test_callbacks_of_format_1_are_sent_and_its_unused_credentials_dropped(stack):
    shop, ledger, redis = Shop(stack, stack.redis.url), stack.client.ledger, stack.redis.client
    job = stack.submit(on_done=shop.done.s())
    record = json.loads(redis.get(f"docferry:job:{job.id}"))
    del record["brokers"]
    item = {"id": "evt_1", "kind": "callback", "line": "callback", "state": "pending", "created": 1, "attempts": 0}
    item |= {"subject": job.id, "target": record["callbacks"][0]}
    redis.mset({"docferry:format": 1, f"docferry:job:{job.id}": json.dumps(record)})
    redis.set("docferry:errand:evt_1", json.dumps(item))
    redis.zadd("docferry:errands:callback", {"evt_1": 1})
    redis.hset("docferry:secrets", "ab", "unused-canary")
    redis.delete(*redis.keys("docferry:secret_users:*"))

    (taken,), _ = ledger.outbox.take({"callback": 1}, [])
    ledger.outbox.done(taken, callbacks.send(ledger, taken))

    assert [each["state"] for each in stack.client.deliveries(job.id)] == ["delivered"]
    assert "unused-canary" not in everything_in(stack.redis)


def test_a_broker_is_named_by_all_but_its_credentials():
    def name(url, **options):
        return brokers.name_of({"hostname": url, "transport_options": options})

    assert name("redis://host/0") == name("redis://:new@host/0")
    assert name("sentinel://:a@one;sentinel://:a@two", sentinel_kwargs={"password": "a"}) == name(
        "sentinel://:b@one;sentinel://:b@two", sentinel_kwargs={"password": "b"}
    )
    others = [name("redis://host/0"), name("redis://host/1"), name("redis://other/0"), name("redis://me:a@host/0")]
    assert len({*others, name("redis://host/0", global_keyprefix="shop:")}) == 5


def test_sending_keeps_the_task_id_and_the_serializer_and_touches_neither_backend_nor_current_app(stack):
    shop, ledger, current = Shop(stack, stack.redis.url), stack.client.ledger, celery.current_app._get_current_object()
    stack.submit(on_done=shop.mail.s().set(priority=1)).cancel()
    (item,), _ = ledger.outbox.take({"callback": 1}, [])

    assert [callbacks.send(ledger, item).state for _ in range(2)] == ["delivered"] * 2

    first, second = map(json.loads, stack.redis.client.lrange("shop:mail", 0, -1))
    assert first["headers"]["id"] == second["headers"]["id"]
    assert first["properties"]["priority"] == 1
    assert first["content-type"] == "application/x-python-serialize"
    assert "cmdstat_subscribe" not in stack.redis.client.info("commandstats")
    assert celery.current_app._get_current_object() is current


def test_what_could_never_be_sent_is_refused_at_submit(stack):
    shop = Shop(stack, stack.redis.url)

    @shop.app.task(shared=False, lazy=False)
    def no_arguments():
        pass

    complaints = [
        ("signature of one", shop.done),
        ("signature of one", "shop.done"),
        ("signature of one", shop.done.s() | shop.mail.s()),
        ("JSON", shop.done.s(object())),
        ("job's id first", no_arguments.s()),
        ("serializers", shop.done.s().set(serializer="own")),
        ("no broker", celery.Celery(set_as_current=False).signature("lost")),
    ]
    for complaint, on_done in complaints:
        with pytest.raises(InvalidRequest, match=complaint) as refusal:
            stack.submit(on_done=on_done)
        assert refusal.value.field == "on_done"
        assert REDIS_PASSWORD not in refusal.value.message
    assert stack.client.jobs() == []
