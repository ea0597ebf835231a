"""`docferry.canvas.convert` on an application's own worker, which has one process, with Redis as its result backend."""

import json
import pickle
import socket
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from celery import chord, group
from celery.exceptions import ChordError, TaskRevokedError

from docferry import DocferryError, InvalidDocument, InvalidRequest, PaymentRequired, Url, WaitTimeout
from docferry.canvas import convert
from tests.notify import workflows
from tests.support.file_server import files  # noqa: F401
from tests.support.stack import delivered, reaches
from tests.support.waiting import PATIENCE, until


class Library:
    def __init__(self, stack, broker, backend=None, **settings):
        self.stack, self.broker, self.file = stack, broker, stack.folder / "calls"
        self.file.touch()
        urls = broker.url, (backend or broker).url
        self.app = workflows.make_app(*urls, self.file, **settings)
        self.echo, self.index, self.apologise = (self.app.tasks[name] for name in ("echo", "index", "apologise"))
        self.worker = stack.spawn(
            sys.executable, "-P", workflows.__file__, *urls, self.file, json.dumps(settings), C_FORCE_ROOT=1
        )

    def convert(self, *names, **options):
        sources = [self.stack.document(name) for name in names]
        return self.app.tasks[convert.name].s(*sources, **{"to": "markdown", "out": self.stack.out} | options)

    def calls(self):
        """Once the worker has run all that was sent before, and all that that sends."""
        for queue in ("conversions", "library", "conversions", "library"):
            self.echo.apply_async([0], queue=queue).get(PATIENCE)
        return [json.loads(line) for line in self.file.read_text().splitlines()]

    def job(self, name):
        return until(lambda: next((job for job in self.stack.client.jobs() if job.record.name == name), None))

    def deliver_everything(self):
        until(lambda: self.stack.status.backlogs["callback"].owed == 0)

    def waits(self, *results):
        """Returns their one job."""
        (job,) = {until(lambda: self.stack.client.jobs(task_id=each.id))[0].id for each in results}  # noqa: B023
        return self.stack.client.get(job)

    def state(self, result):
        """A result remembers its first end."""
        return self.app.AsyncResult(result.id).state

    def fail(self, job):
        self.stack.sandbox.fail(reaches(job, "running").record.remote_id, "OCR_FAILED", "Unreadable")

    @contextmanager
    def stopped_before(self, task):
        (self.stack.folder / f"stop-before-{task}").touch()
        self.stack.sandbox.configure(hold=False)
        until((self.stack.folder / "stopped").exists)
        yield
        (self.stack.folder / "stopped").unlink()


@pytest.fixture
def make_library(stack, new_redis):
    made = []
    stack.add_worker()
    yield lambda **options: made.append(Library(stack, new_redis(), **options)) or made[-1]
    for library in made:
        # Its results would otherwise unsubscribe from a Redis that has gone, and wait for it.
        library.app.backend.result_consumer.stop()
        library.app.backend.result_consumer._pubsub = None


@pytest.fixture
def library(make_library):
    return make_library()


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
    stack.redis.client.set(key, json.dumps(task | {"claim": task["claim"] | {"ends": 0}}))

    assert (result.get(PATIENCE)["status"], stack.charges) == ("succeeded", 1)


def test_a_revoke_cancels_the_job_unless_another_caller_awaits_it(stack, library):
    stack.client.pause()
    alone = (library.convert("alone.pdf") | library.index.s()).delay()
    first, second = group([library.convert("shared.pdf") for _ in range(2)]).delay()
    asked_before = stack.submit("before.pdf")
    before, after = library.convert("before.pdf").delay(), library.convert("after.pdf").delay()
    member = library.convert("member.pdf")
    joined = chord([member], library.index.s()).delay()
    shared = library.waits(first, second)
    assert library.waits(before).id == asked_before.id
    asked_after = library.waits(after)
    stack.submit("after.pdf")
    cancelled = [library.waits(alone.parent), library.waits(joined.parent[0])]

    library.app.control.revoke([first.id, before.id, after.id, joined.parent[0].id])
    until(lambda: cancelled[1].reload().status == "cancelled")
    alone.parent.revoke()
    assert [job.wait(PATIENCE).error.code for job in cancelled] == ["revoked", "revoked"]
    with pytest.raises((ChordError, TaskRevokedError)):
        joined.get(PATIENCE)
    assert [job.reload().status.finished for job in (shared, asked_before, asked_after)] == [False] * 3
    second.revoke(terminate=True)
    assert shared.wait(PATIENCE).status == "cancelled"
    stamped = library.convert("stamped.pdf")
    stamped.stamp(order="17")
    stamped = library.waits(stamped.delay())
    library.app.control.revoke_by_stamped_headers({"order": ["16", "17"]})
    assert stamped.wait(PATIENCE).status == "cancelled"

    stack.client.resume()
    delivered(asked_before), delivered(asked_after)
    library.deliver_everything()
    assert (library.calls(), stack.charges) == ([], 2)
    assert {library.state(each) for each in (alone.parent, first, second, before, after)} == {"REVOKED"}
    assert library.convert("alone.pdf").delay().get(PATIENCE)["status"] == "succeeded"

    # As when the revoke arrives while the task runs, or its worker has restarted since.
    stack.client.ledger.canvas.revoke(["early"])
    with pytest.raises(TaskRevokedError):
        library.convert("early.pdf").apply_async(task_id="early").get(PATIENCE)
    assert (stack.client.jobs(task_id="early"), stack.charges) == ([], 3)


def test_a_chord_can_get_every_outcome_and_a_retry_says_that_it_cannot_resume_one(stack, library):
    stack.sandbox.configure(hold=True)
    header = [library.convert(name, errors="return") for name in ("good.pdf", "doomed.pdf")]
    junk = library.convert(errors="return", name="junk.pdf", tenant="ada").clone([b"junk"])
    joined = chord([*header, junk, junk.clone() | library.convert(errors="return")], library.index.s()).delay()
    strict = chord([library.convert("strict.pdf") | library.echo.s()], library.index.s()).delay()
    jobs = [library.job("doomed.pdf"), library.job("strict.pdf")]
    for job in jobs:
        library.fail(job)
    stack.sandbox.configure(hold=False)

    good, doomed, refused, passed_on = joined.get(PATIENCE)
    assert (good["status"], good["error"], doomed["id"]) == ("succeeded", None, jobs[0].id)
    assert [(each["status"], each["error"]["code"]) for each in (doomed, refused, passed_on)] == [
        ("failed", code) for code in ("OCR_FAILED", "not_a_document", "not_a_document")
    ]
    assert (refused.keys(), refused["id"], refused["name"], refused["tenant"]) == (good.keys(), None, "junk.pdf", "ada")
    until(strict.failed)

    for job in jobs:
        until(lambda: [warning.code for warning in job.reload().warnings] == ["workflow_ended"])  # noqa: B023
        with pytest.raises(PaymentRequired, match=r"can't be resumed.* --redo --pay"):
            job.retry(pay=True)
    assert stack.charges == 3
    delivered(jobs[0].retry(pay=True, redo=True))
    again = chord([library.convert(name, pay=True) for name in ("good.pdf", "strict.pdf")], library.echo.s()).delay()
    assert [job["status"] for job in again.get(PATIENCE)] == ["succeeded"] * 2
    assert (len(library.calls()), stack.charges) == (1, 5)


def test_a_retry_resumes_a_chain_and_reaches_every_task_that_shares_the_job(stack, library):
    stack.sandbox.configure(hold=True)
    chained = (library.convert("book.pdf") | library.index.s("tail")).on_error(library.apologise.s()).delay()
    job = library.waits(chained.parent)
    for _ in range(2):
        library.fail(job)
        job.wait(PATIENCE)
        library.deliver_everything()
        assert (library.calls(), library.state(chained)) == ([["apologise", "OCR_FAILED"]], "FAILURE")
        job.retry(pay=True)
    stack.sandbox.configure(hold=False)
    until(lambda: library.state(chained) == library.state(chained.parent) == "SUCCESS")
    assert [call[-1] for call in library.calls()] == ["OCR_FAILED", "tail"]

    stack.client.pause()
    many = group([library.convert("shared.pdf") for _ in range(25)]).delay()
    job = library.waits(*many)
    library.worker.freeze()
    job.cancel()
    library.deliver_everything()
    job.retry(pay=True)
    library.worker.thaw()
    library.calls()
    assert {library.state(each) for each in many} == {"PENDING"}
    stack.client.resume()
    assert {each.get(PATIENCE)["id"] for each in many} == {job.id}
    assert stack.client.jobs(task_id=many[0].id, status="failed") == stack.client.jobs(task_id="other") == []


def test_what_follows_is_sent_once_though_the_broker_or_the_ledger_goes_down(stack, make_library, new_redis):
    library = make_library(backend=new_redis(), task_publish_retry=False, broker_transport_options={"max_retries": 0})
    chained = library.convert("chain.pdf").set(task_id="chain") | library.index.s("chain")
    joined = chord([library.convert("chord.pdf").set(task_id="chord")], library.index.s("chord"))
    for task_id, workflow in (("chain", chained), ("chord", joined)):
        stack.sandbox.configure(hold=True)
        result = workflow.on_error(library.apologise.s()).delay()
        with library.stopped_before("index"):
            library.broker.kill()
        with socket.create_server(("127.0.0.1", library.broker.port)) as hanging_up:
            hanging_up.settimeout(PATIENCE)
            for _ in range(8):
                hanging_up.accept()[0].close()
        library.broker.start()
        until(lambda: stack.client.ledger.canvas.get(task_id).ended)  # noqa: B023
        # With kombu 5.7, a worker that holds a message may stop when it loses Redis.
        if "Unrecoverable error" in library.worker.logs():
            library.worker.wait()
            library.worker.log_path.unlink()
            library.worker.start()
        result.get(PATIENCE)

    stack.sandbox.configure(hold=True)
    result = (library.convert("ledger.pdf") | library.index.s("ledger")).on_error(library.apologise.s()).delay()
    job = library.waits(result.parent)
    with library.stopped_before("index"):
        stack.redis.kill()
    result.get(PATIENCE)
    stack.redis.start()
    until(lambda: stack.client.ledger.canvas.get(result.parent.id).ended)
    stack.client.redeliver(stack.client.deliveries(job.id)[0]["id"])
    library.deliver_everything()

    assert [call[-1] for call in library.calls()] == ["chain", "chord", "ledger"]
    assert (library.state(result.parent), "LedgerUnavailable" in library.worker.logs()) == ("SUCCESS", False)


def test_a_url_stays_guarded_and_a_pickle_apps_arguments_arrive_unchanged(stack, library, make_library, files):  # noqa: F811
    address = files.offer("/book.pdf", stack.document().read_bytes())
    for guarded in (library.convert().clone([Url(address)]), library.echo.s(Url(address)) | library.convert()):
        with pytest.raises(InvalidRequest, match="private or loopback"):
            guarded.delay().get(PATIENCE)
    assert files.requests == []
    assert library.convert().delay(Url(address, allow_private=True)).get(PATIENCE)["name"] == "book.pdf"

    pickling = make_library(task_serializer="pickle", accept_content=["pickle", "json"])
    arguments, named = (
        ({1: (2, 3)}, {4}, [b"\xff"], {"docferry_pickle": "text"}, {"subtask_type": 1}),
        {"where": Path("books")},
    )
    tail = pickling.app.tasks["describe"].s(*arguments, **named)
    for workflow in (pickling.convert("a.pdf") | tail.clone(), chord([pickling.convert("a.pdf")], tail.clone())):
        assert workflow.delay().get(PATIENCE) == repr((arguments, named))
    with pytest.raises(InvalidRequest, match=r"task describe .* of type dict"):
        stack.submit(on_done=pickling.echo.s().set(serializer="yaml", link=tail))


@pytest.mark.parametrize(
    "error", [InvalidDocument("A $5 scan.", code="encrypted", field="source"), WaitTimeout("Late.")]
)
def test_an_error_is_the_same_when_rebuilt_from_its_arguments_or_a_pickle(error):
    for again in (type(error)(*json.loads(json.dumps(error.args))), pickle.loads(pickle.dumps(error))):
        assert (type(again), again.to_dict(), str(again)) == (type(error), error.to_dict(), error.message)
