"""`docferry.canvas.convert` on an application's own worker, which has one process, with Redis as its result backend."""

import json
import pickle
import sys
from pathlib import Path

import pytest
from celery import chord, group
from celery.exceptions import ChordError

from docferry import DocferryError, InvalidDocument, InvalidRequest, WaitTimeout
from docferry.canvas import convert
from tests.notify import workflows
from tests.support.stack import reaches
from tests.support.waiting import PATIENCE, until


class Library:
    def __init__(self, stack, broker):
        self.stack, self.broker, self.file = stack, broker, stack.folder / "calls"
        self.file.touch()
        self.app = workflows.make_app(broker.url, broker.url, self.file)
        self.echo, self.index, self.apologise = (self.app.tasks[name] for name in ("echo", "index", "apologise"))
        self.worker = stack.spawn(
            sys.executable, "-P", workflows.__file__, broker.url, broker.url, self.file, C_FORCE_ROOT=1
        )

    def convert(self, *names, **options):
        sources = [str(self.stack.document(name)) for name in names]
        return self.app.tasks[convert.name].s(*sources, **{"to": "markdown", "out": str(self.stack.out)} | options)

    def calls(self):
        """Once the worker has run all that was sent before, and all that that sends."""
        for queue in ("conversions", "library", "conversions", "library"):
            self.echo.apply_async([0], queue=queue).get(PATIENCE)
        return [json.loads(line) for line in self.file.read_text().splitlines()]

    def job(self, name):
        return until(lambda: next((job for job in self.stack.client.jobs() if job.record.name == name), None))

    def deliver_everything(self):
        until(lambda: self.stack.status.backlogs["callback"].owed == 0)


@pytest.fixture
def library(stack, new_redis):
    library = Library(stack, new_redis())
    stack.add_worker()
    yield library
    # Its results would otherwise unsubscribe from a Redis that has gone, and wait for it.
    library.app.backend.result_consumer.stop()
    library.app.backend.result_consumer._pubsub = None


def test_it_works_in_every_kind_of_workflow_and_holds_no_process_while_it_waits(stack, library):
    stack.sandbox.configure(hold=True)
    index = library.index
    alone = library.convert("alone.pdf", to="epub").delay()
    source = library.echo.s(str(stack.document("chained.pdf")))
    chained = (source | library.convert() | index.s(workflows.Invoice(7))).delay()
    linked = library.convert("linked.pdf").apply_async(link=index.s("link"))
    grouped = group(library.convert(f"group-{number}.pdf") for number in range(2)).delay()
    header = [library.convert("chord-0.pdf"), library.convert("chord-1.pdf") | library.echo.s()]
    joined = chord([*header, library.convert("chord-0.pdf")], index.s("chord")).delay()
    until(lambda: len(stack.client.jobs()) == 7)

    assert (library.calls(), alone.state) == ([], "PENDING")
    assert library.broker.client.llen("conversions") == 0
    until(lambda: not library.broker.client.exists("unacked"))
    stack.sandbox.configure(hold=False)

    assert library.app.AsyncResult(alone.id).get(PATIENCE) == library.job("alone.pdf").to_dict()
    assert Path(chained.get(PATIENCE)["output"]) == stack.out / "chained" / "document.md"
    assert linked.get(PATIENCE)["status"] == "succeeded"
    assert [job["name"] for job in grouped.get(PATIENCE)] == ["group-0.pdf", "group-1.pdf"]
    assert [job["name"] for job in joined.get(PATIENCE)] == ["chord-0.pdf", "chord-1.pdf", "chord-0.pdf"]
    assert sorted(str(call[2]) for call in library.calls()) == ["chord", "link", "{'number': 7}"]
    assert stack.charges == 7

    stack.sandbox.configure(convert=True, fake_translation=True)
    twice = (library.convert("first.pdf", to="epub") | library.convert(to="epub", translate="de")).delay()
    assert twice.get(PATIENCE)["source"] == str(stack.out / "first.epub")


def test_a_refusal_a_failure_and_a_cancel_raise_their_errors_and_stop_the_workflow(stack, library):
    def error_of(result, kind=DocferryError):
        with pytest.raises(kind) as raised:
            result.get(PATIENCE)
        return raised.value

    def guarded(task):
        return (task | library.index.s()).on_error(library.apologise.s()).delay()

    stack.sandbox.configure(hold=True)
    (page := stack.folder / "page.pdf").write_text("<html>Gone</html>")
    refusal = error_of(guarded(library.convert().clone([str(page)])), InvalidDocument)
    assert (refusal.code, refusal.field, str(refusal)) == ("not_a_document", "source", refusal.message)
    assert error_of(library.convert("a.pdf", to="docx").delay(), InvalidRequest).field == "to"
    assert error_of(library.convert("a.pdf", on_done="x").delay(), InvalidRequest).field == "on_done"
    assert "budgit" in str(error_of(library.convert("a.pdf", budgit="x").delay(), TypeError))

    doomed = guarded(library.convert("doomed.pdf"))
    joined = chord([library.convert("doomed.pdf")], library.index.s()).delay()
    job = reaches(library.job("doomed.pdf"), "running")
    stack.sandbox.fail(job.record.remote_id, "OCR_FAILED", "Unreadable")
    assert error_of(doomed).to_dict() == job.reload().error.to_dict()
    assert "OCR_FAILED" in repr(error_of(joined, (DocferryError, ChordError)))

    stack.client.pause()
    cancelled = guarded(library.convert("cancelled.pdf"))
    library.job("cancelled.pdf").cancel()
    assert error_of(cancelled).code == "cancelled"
    assert library.calls() == [["apologise", code] for code in ("not_a_document", "OCR_FAILED", "cancelled")]


def test_the_workers_log_has_no_tenant_or_metadata_and_a_customers_mistake_is_no_crash(stack, library):
    customer = {"tenant": "ada-lovelace", "metadata": {"email": "ada@example.org"}}
    stack.client.set_tenant("ada-lovelace", monthly_pages=1)
    job = library.convert("first.pdf", **customer).delay().get(PATIENCE)
    library.convert("over-the-limit.pdf", **customer).delay().forget()
    library.convert(**customer).delay(b"junk").forget()
    library.calls()

    log = library.worker.logs()
    assert job["id"] in log
    assert [word for word in ("ada-lovelace", "ada@example.org", "Traceback") if word in log] == []
    assert ("budget_exceeded" in log, "not_a_document" in log) == (True, True)


def test_no_message_that_comes_twice_pays_or_goes_on_twice(stack, library):
    redis = library.broker.client
    stack.sandbox.configure(hold=True)
    chained = (library.convert("chained.pdf") | library.index.s("chain")).delay()
    joined = chord([library.convert("quick.pdf"), library.convert("slow.pdf")], library.index.s("chord"))
    for task in joined.tasks:
        task.set(queue="held")
    joined = joined.delay()
    refused = library.convert("refused.pdf", to="docx").on_error(library.apologise.s()).apply_async(queue="held")
    refusal, slow, quick = (text.replace('"held"', '"conversions"') for text in redis.lrange("held", 0, -1))

    redis.lpush("conversions", quick, quick, refusal, refusal)
    library.job("quick.pdf")
    stack.sandbox.configure(hold=False)
    chained.get(PATIENCE)
    jobs = [library.job(name).wait(PATIENCE) for name in ("chained.pdf", "quick.pdf")]
    library.deliver_everything()
    (stack.folder / "in" / "quick.pdf").unlink()
    redis.lpush("conversions", quick, refusal)
    for job in jobs:
        for delivery in stack.client.deliveries(job.id):
            stack.client.redeliver(delivery["id"])
    library.deliver_everything()

    assert sorted(call[-1] for call in library.calls()) == ["chain", "invalid_request"]
    assert (joined.ready(), refused.state) == (False, "FAILURE")
    redis.lpush("conversions", slow)
    assert [job["name"] for job in joined.get(PATIENCE)] == ["quick.pdf", "slow.pdf"]
    assert (len(library.calls()), stack.charges) == (3, 3)

    stack.client.ledger.jobs.sweep(0)
    assert stack.redis.client.keys("docferry:canvas:*") == []


def test_the_task_outlasts_an_outage_of_the_ledger_and_a_process_that_dies_while_it_ends(stack, library):
    (stack.folder / "die-in-finish").touch()
    stack.wait_for_workers()
    stack.redis.kill()
    result = library.convert("book.pdf").delay()
    until(lambda: "will be tried again" in library.worker.logs())
    stack.redis.start()

    until(lambda: "SIGKILL" in library.worker.logs())
    assert not result.ready()
    (key,) = stack.redis.client.keys("docferry:canvas:*")
    task = json.loads(stack.redis.client.get(key))
    stack.redis.client.set(key, json.dumps({"claim": task["claim"] | {"ends": 0}}))

    assert (result.get(PATIENCE)["status"], stack.charges) == ("succeeded", 1)


@pytest.mark.parametrize(
    "error", [InvalidDocument("A $5 scan.", code="encrypted", field="source"), WaitTimeout("Late.")]
)
def test_an_error_is_the_same_when_rebuilt_from_its_arguments_or_a_pickle(error):
    for again in (type(error)(*json.loads(json.dumps(error.args))), pickle.loads(pickle.dumps(error))):
        assert (type(again), again.to_dict(), str(again)) == (type(error), error.to_dict(), error.message)
