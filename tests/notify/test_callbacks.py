"""`on_done` reaches an application's own Celery worker."""

import json
import sys
from decimal import Decimal

import celery
import pytest

from docferry.errors import InvalidRequest
from docferry.notify import callbacks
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
        ("no broker", celery.Celery(broker="memory://", set_as_current=False).signature("lost")),
    ]
    for complaint, on_done in complaints:
        with pytest.raises(InvalidRequest, match=complaint) as refusal:
            stack.submit(on_done=on_done)
        assert refusal.value.field == "on_done"
        assert REDIS_PASSWORD not in refusal.value.message
    assert stack.client.jobs() == []
