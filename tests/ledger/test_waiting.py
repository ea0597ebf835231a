"""A blocker holds its own scope and no more, and a job that waits says why."""

import pytest

from docferry.client.batch import Batch, find_batch
from docferry.client.job import Job
from docferry.model.steps import FAILURES_IN_A_ROW
from docferry.model.store import StoreReport
from docferry.model.text import digest
from docferry.model.wording import RemoteWording
from tests.ledger.model import code_of, trouble
from tests.ledger.test_order import Shelf

HOUR = 3_600_000


@pytest.fixture
def shelf(bench):
    return Shelf(bench)


def job(shelf, name):
    return Job(shelf.bench.clockwork.ledger, shelf.bench.job(shelf.ids[name])).reload()


def batch(shelf, name):
    return Batch(ledger := shelf.bench.clockwork.ledger, find_batch(ledger, name))


def record(shelf, batch_id, names, sealed=False):
    entries = [shelf.entry(name, batch=batch_id) for name in names]
    shelf.jobs.submit(shelf.bench.account, entries, {"id": batch_id, "sealed": sealed})


def work(shelf, seconds, failing=()):
    """The tasks of the documents whose names start so fail, and all others succeed."""
    for _ in range(seconds):
        for task in shelf.bench.vendor.living("running").values():
            task.state = "failed" if shelf.names[task.tag[0]].startswith(failing) else "succeeded"
        shelf.bench.run(1000)


@pytest.mark.parametrize("bad", ["a tenant's single jobs", "a tenant's batches", "a batch of the same tenant"])
def test_failing_documents_hold_back_only_their_own_tenant_or_batch(shelf, bad):
    for number in range(30):
        if bad == "a tenant's single jobs":
            shelf.submit(f"bad{number}", tenant="careless")
        elif bad == "a tenant's batches":
            shelf.batch(f"bad{number}-", [1], tenant="careless")
    if bad == "a batch of the same tenant":
        shelf.batch("bad", [1] * 30, tenant="careful")
    work(shelf, 5, failing="bad")
    held = len(shelf.launched)
    assert FAILURES_IN_A_ROW <= held < FAILURES_IN_A_ROW + shelf.bench.account.slots

    shelf.batch("good", [1] * 9, tenant="careful")
    work(shelf, 5, failing="bad")

    assert (batch(shelf, "good").summary.counts, len(shelf.launched)) == ({"delivered": 9}, held + 9)
    last = job(shelf, list(shelf.ids)[29])
    assert (last.trouble.code, shelf.bench.causes) == ("tasks_failing", ["tasks_failing"])
    assert "Unreadable" not in last.trouble.message


def test_an_outage_stops_everyones_spending_and_one_success_starts_it_again(shelf):
    shelf.batch("first", [1] * 20, tenant="first")
    work(shelf, 4, failing="")
    for number in range(10):
        shelf.batch(f"later{number}-", [1] * 5, tenant=f"later{number}")
    work(shelf, 6, failing="")
    assert len(shelf.launched) <= FAILURES_IN_A_ROW + 2 + 2 * shelf.bench.account.slots
    assert "Launches of this account are held back" in job(shelf, "later9-4").trouble.message

    work(shelf, 90)

    assert (shelf.bench.status.unfinished, shelf.bench.causes) == (0, [])


def test_requests_that_fail_for_one_tenant_keep_no_other_from_being_uploaded(shelf):
    for number in range(20):
        shelf.submit(f"bad{number}", tenant="careless", out_id=str(number))
        shelf.bench.fail_step("create", "service", job=shelf.ids[f"bad{number}"])
    shelf.bench.run(20_000)

    shelf.batch("good", [1] * 3, tenant="careful")
    shelf.bench.run()

    assert shelf.launched == ["good0", "good1", "good2"]


def test_a_pause_holds_the_files_that_a_submit_has_yet_to_record(shelf):
    shelf.submit("earlier", paused=True)
    shelf.bench.control("resume", shelf.ids["earlier"])
    record(shelf, "b", ["a", "b"])
    batch(shelf, "b").pause()
    record(shelf, "b", ["earlier", "c", "d"], sealed=True)
    shelf.submit("another")
    work(shelf, 5)

    assert (shelf.launched, batch(shelf, "b").record.paused) == (["another"], True)
    assert {(each.paused, each.trouble.code, each.position) for each in batch(shelf, "b").jobs} == {
        (True, "jobs_paused", None)
    }
    batch(shelf, "b").resume()
    work(shelf, 5)
    assert batch(shelf, "b").summary.counts == {"delivered": 5}


def test_a_cancel_takes_in_the_files_that_a_submit_has_yet_to_record(shelf):
    record(shelf, "b", ["a", "b"])
    batch(shelf, "b").cancel()
    record(shelf, "b", ["c", "d"], sealed=True)
    work(shelf, 3)

    assert (shelf.launched, batch(shelf, "b").summary.counts) == ([], {"cancelled": 4})


def test_one_job_of_a_paused_batch_can_go_on_and_the_rest_stay_paused(shelf):
    shelf.batch("b", [1] * 10)
    batch(shelf, "b").pause()
    job(shelf, "b7").resume()
    job(shelf, "b8").resume()
    assert [each.paused for each in batch(shelf, "b").jobs] == [True] * 7 + [False, False, True]
    job(shelf, "b8").pause()
    work(shelf, 3)

    assert (shelf.launched, batch(shelf, "b").record.paused) == (["b7"], True)
    job(shelf, "b9").resume()
    batch(shelf, "b").pause()
    work(shelf, 3)
    assert shelf.launched == ["b7"]
    batch(shelf, "b").resume()
    work(shelf, 5)
    assert (len(shelf.launched), shelf.bench.clockwork.redis.keys("*blocker*")) == (10, [])


def test_a_capped_tenants_urgent_job_passes_its_own_that_was_uploaded_ahead(shelf):
    shelf.jobs.set_tenant("capped", {"max_running": 1})
    for number in range(3):
        shelf.submit(f"running{number}")
    shelf.submit("low", priority=2, tenant="capped")
    shelf.bench.run(1000)
    shelf.batch("backlog", [1] * 30)
    shelf.bench.run(1000)
    assert job(shelf, "low").status == "ready"

    shelf.submit("urgent", priority=0, tenant="capped")

    assert shelf.next(1) == ["urgent"]


def test_a_capped_tenants_launch_in_doubt_goes_on_for_the_job_that_follows_it(shelf):
    shelf.jobs.set_tenant("t", {"max_running": 1})
    shelf.submit("leader", content="same", tenant="t", priority=2)
    shelf.submit("follower", content="same", tenant="t")
    lease = shelf.bench.lease_for("launch")
    lease.intend_launch()
    job(shelf, "leader").pause()
    job(shelf, "follower").pause()
    lease.record_failure(trouble("service"))
    shelf.bench.run(7000)

    shelf.submit("third", content="same", tenant="t", priority=2)
    shelf.bench.run(7000)

    assert (job(shelf, "third").status, shelf.bench.vendor.charges.total()) == ("running", 1)


def test_a_capped_tenants_queued_twin_of_its_staged_job_shows_the_limit_that_holds_its_queue(shelf):
    shelf.jobs.set_tenant("t", {"max_running": 1})
    shelf.submit("staged", content="same", tenant="t")
    shelf.bench.lease_for("upload")
    shelf.submit("first in line", tenant="t")
    shelf.submit("twin", content="same", tenant="t")

    assert (job(shelf, "twin").status, job(shelf, "twin").trouble.code) == ("queued", "tenant_limit")


def cap_tenant(shelf):
    shelf.jobs.set_tenant("t", {"max_running": 1})
    shelf.submit("first", tenant="t")
    shelf.bench.run()


def fill_store(shelf):
    report = StoreReport("host", "/store", 1, trouble="The store is at its limit.")
    shelf.bench.clockwork.ledger.stores.report("store", report, [shelf.bench.account.id])


def pause_batch(shelf):
    record(shelf, "b", [])
    batch(shelf, "b").pause()


def run_out_of_credit(shelf):
    shelf.submit("first")
    shelf.bench.lease_for("launch").record_failure(trouble("credit", refused=True))


@pytest.mark.parametrize(
    ("hold", "code", "words", "over_http", "alerts"),
    [
        (cap_tenant, "tenant_limit", "max_running, which is 1", "max_running", False),
        (pause_batch, "jobs_paused", "docferry resume b", "POST /v1/batches/b/resume", False),
        (lambda shelf: shelf.jobs.pause_account(shelf.bench.account, True), "paused", "docferry resume", "POST", False),
        (fill_store, "store_full", "Make room in DOCFERRY_STORE", "the server's store", True),
        (run_out_of_credit, "no_credit", "Top it up", "Top it up", True),
    ],
)
def test_a_job_says_what_holds_it_and_only_a_fault_trips_an_alert(shelf, hold, code, words, over_http, alerts):
    hold(shelf)
    record(shelf, "b", [])
    shelf.jobs.submit(shelf.bench.account, [shelf.entry("doc", tenant="t", batch="b")], {"id": "b", "sealed": True})
    shelf.bench.run(2000)

    waiting, status = job(shelf, "doc"), shelf.bench.status
    assert (code_of(waiting.trouble), code_of(batch(shelf, "b").jobs[0].trouble)) == (code, code)
    assert words in waiting.trouble.message
    assert over_http in waiting.trouble.to_dict(RemoteWording())["message"]
    assert (status.stalled, status.oldest_wait > 0 and not status.paused) == (alerts, alerts)


def test_a_job_that_only_waits_for_its_turn_has_no_trouble(shelf):
    shelf.batch("b", [1] * 10)
    shelf.bench.run(1000)
    assert {each.trouble for each in batch(shelf, "b").jobs} == {None}


def submit_copies(shelf, names, **fields):
    proof = {"proof": {"state": "succeeded", "remote_id": "task", "generation": 1}}
    shelf.jobs.submit(shelf.bench.account, [shelf.entry(name, **fields) | proof for name in names])


def test_free_copies_take_their_turns_by_priority_and_tenant_and_hold_up_no_launch(shelf):
    bench = shelf.bench
    shelf.submit("first")
    bench.run()
    submit_copies(shelf, [f"many{number}" for number in range(200)], tenant="big")
    submit_copies(shelf, ["mine"], tenant="small")
    submit_copies(shelf, ["low"], priority=2)
    submit_copies(shelf, ["high"], priority=0)
    shelf.submit("new")

    sent = [message.name for message in bench.dispatch().messages]

    assert (len(sent), sent[:3]) == (1 + 2 * bench.account.slots, ["new", "high", "many0"])
    assert "mine" in sent
    bench.run_all(unserved=["download"])
    assert shelf.launched == ["first", "new"]
    assert bench.clockwork.redis.zrange(bench.clockwork.key("copies"), -1, -1) == [digest("low", length=16)]


def test_a_blocker_that_nothing_has_renewed_for_a_day_is_forgotten(shelf):
    shelf.submit("bad", tenant="t")
    work(shelf, 3, failing="bad")
    assert shelf.bench.clockwork.redis.keys("*blocker*")
    shelf.bench.clockwork.advance(25 * HOUR)
    shelf.bench.run()
    assert shelf.bench.clockwork.redis.keys("*blocker*") == []


def test_a_probe_that_no_worker_takes_is_named_beside_the_failures_that_it_is_to_probe(shelf):
    for tenant in "abc":
        shelf.batch(f"bad{tenant}", [1] * 20, tenant=tenant)
    work(shelf, 5, failing="bad")
    shelf.submit("new", priority=0)

    shelf.bench.run(120_000, unserved=["upload"])

    assert shelf.bench.causes[-2:] == ["tasks_failing", "queue_unserved"]
