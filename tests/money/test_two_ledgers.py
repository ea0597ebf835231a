"""Two ledgers that share an output folder pay once, and two that share a store delete only their own files."""

import io
import os

import pytest

from docferry.files import sources
from docferry.files.results.launches import Launch
from docferry.files.store import Store
from docferry.sandbox.samples import make_pdf
from docferry.workers.housekeeping import sweep_orphans, tidy_results
from tests.files.conftest import out  # noqa: F401
from tests.files.deliveries import destination
from tests.money.test_charged import charged, release
from tests.support.s3 import bucket  # noqa: F401
from tests.support.stack import delivered, failed, reaches
from tests.support.waiting import until

OTHER = {"DOCFERRY_PREFIX": "other"}


@pytest.fixture
def second(stack):
    """Another computer's client. Its worker has read the service's lists, and so knows nothing that follows."""
    own = OTHER | {"DOCFERRY_HOME": stack.folder / "other-home"}
    stack.add_worker(**own)
    client = stack.new_client(**own)
    delivered(client.submit(make_pdf("warm-up"), to="epub"))
    return client


def convert(client, stack):
    return client.submit(stack.document(), to="markdown", out=stack.out)


@pytest.mark.parametrize(
    "second_run", [("in", "--out", "out"), ("in/shelf", "--out", "out/shelf")], ids=["same", "below"]
)
def test_two_computers_convert_one_folder_at_once(embedded, second_run):
    embedded.sandbox.configure(slots=6)
    embedded.documents(30, "shelf/doc")
    first = embedded.start("convert", "in", "--out", "out", "--to", "markdown")
    second = embedded.start("convert", *second_run, "--to", "markdown", DOCFERRY_HOME=embedded.folder / "other")

    assert (first.wait(120), second.wait(120)) == (0, 0)

    assert (embedded.charges, sum(charged(first.logs(), second.logs()))) == (30, 30)
    assert sorted(path.name for path in (embedded.out / "shelf").glob("doc*")) == [f"doc-{n:04}" for n in range(30)]


def test_the_second_follows_a_running_task_and_delivers_it_when_the_first_has_gone(live, second):
    live.sandbox.configure(hold=True)
    first = reaches(convert(live.client, live), "running")
    live.worker.kill()

    job = reaches(convert(second, live), "running")
    release(live)

    assert (delivered(job).record.remote_id, job.charged_pages, live.charges) == (first.record.remote_id, 0, 2)
    live.expire_results()
    live.add_worker()
    assert delivered(convert(live.client, live)).output == job.output


def test_the_second_launches_the_very_task_that_a_frozen_first_may_yet_launch(live, second):
    live.sandbox.inject("launch", "gate")
    first = convert(live.client, live)
    (held,) = until(live.sandbox.gated)
    live.worker.freeze()

    job = convert(second, live)
    until(lambda: job.reload().trouble and job.trouble.code == "launch_announced")
    assert (delivered(job).record.remote_id, job.charged_pages) == (held.uuid, 1)

    live.sandbox.open_gates()
    live.worker.thaw()
    assert (delivered(first).output, live.charges) == (job.output, 2)


def test_a_launch_that_was_refused_keeps_nobody_from_buying(live, second):
    live.sandbox.configure(credit=0)
    first = convert(live.client, live)
    live.wait_for_cause("no_credit")
    until(first.cancel)
    live.sandbox.configure(credit=None)
    live.sandbox.expire(first.record.remote_id)

    assert delivered(convert(second, live)).charged_pages == 1


def test_a_task_that_the_first_paid_for_and_never_fetched_is_not_bought_again_unasked(live, second):
    live.sandbox.configure(hold=True)
    first = reaches(convert(live.client, live), "running")
    live.worker.kill()
    live.sandbox.configure(hold=False)
    live.sandbox.expire(first.record.remote_id)

    job = failed(live.miss_for_minutes(convert(second, live), "other"), "result_expired")

    assert live.charges == 2
    assert delivered(job.retry(pay=True)).charged_pages == 1


def test_a_retry_finds_what_another_ledger_has_paid_for_meanwhile(live, second):
    live.client.pause()
    cancelled = convert(live.client, live)
    cancelled.cancel()
    delivered(convert(second, live))

    assert delivered(cancelled.retry()).already_there
    assert live.charges == 2


def test_one_ledger_announces_a_launch_and_only_it_withdraws_it(out):  # noqa: F811
    to = destination(out)
    launches, first, other = to.folder.launches("book", to._receipt), Launch("a", "task-1", 1), Launch("b", "task-2", 2)

    assert [launches.announce(each) for each in (first, other, first)] == [True, False, True]
    launches.withdraw(other)
    assert launches.read() == first
    launches.withdraw(first)
    assert (launches.read(), launches.announce(other)) == (None, True)


def test_a_ledger_deletes_only_its_own_files_from_a_shared_store(live):
    live.add_worker(**OTHER)
    one, other, store = live.client, live.new_client(**OTHER), Store(live.client.settings)
    erased, dropped = (make_pdf(text) for text in ("erased", "dropped"))
    ones = [delivered(one.submit(each, to="markdown")) for each in (erased, dropped)]
    others = [delivered(other.submit(each, to="markdown")) for each in (erased, dropped)]
    other.pause()
    waiting = other.submit(make_pdf("waiting"), to="markdown")
    orphan = sources.put_in_store(store.location, one.ledger.stores.ledger_id(), io.BytesIO(b"x"))
    for path in (waiting.record.source, orphan):
        os.utime(path, (0, 0))

    ones[0].delete()
    until(lambda: one.ledger.jobs.sweep(1e-9) or not (one.jobs() or ones[1].output.exists()))
    store.limit = 0
    tidy_results(store, one.ledger)
    sweep_orphans(store, one.ledger)

    assert [job.read_text() != "" for job in others] == [True, True]
    assert [list(kept.users) for kept in store.results()] == [[other.ledger.stores.ledger_id()]] * 2
    assert (os.path.exists(waiting.record.source), os.path.exists(orphan), live.charges) == (True, False, 2)


@pytest.mark.parametrize("key", [None, "order-17"])
def test_a_repeat_finds_its_stored_result_although_the_ledgers_id_has_changed(live, key):
    job = delivered(live.client.submit(make_pdf("text"), to="markdown", idempotency_key=key))
    live.redis.client.set("docferry:id", "0123abcd")

    again = live.client.submit(make_pdf("text"), to="markdown", idempotency_key=key)

    assert (again.id, again.already_there, again.output) == (job.id, True, job.output)
