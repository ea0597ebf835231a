"""Erasing at each awkward moment: no name stays, no slot leaks, and nothing in flight is paid twice."""

import json

import pytest

from docferry.conversion import RemoteTask
from docferry.ledger.outbox import Attempt
from docferry.model.filters import JobFilter
from docferry.model.tenants import tenant_id
from docferry.settings import Settings
from docferry.tasks import chain
from docferry.workers.celery_app import App
from tests.ledger.stand_ins import FAILURE
from tests.ledger.test_stored_format import dump

SECRET = {
    "name": "secret.pdf",
    "place": "digest",
    "tenant": "secret-co",
    "metadata": {"who": "secret"},
    "webhooks": ["https://secret"],
}


def forget(bench, *jobs):
    return bench.clockwork.ledger.erasures.erase(jobs, None if jobs else tenant_id("secret-co"))


def settle(bench):
    for _ in range(4):
        bench.run(6000)
        bench.end_tasks()
    bench.clockwork.ledger.jobs.sweep(30)


def running(bench, job):
    bench.run()


def abandoned(bench, job):
    bench.run()
    bench.control("abandon", job)


def downloading(bench, job):
    bench.run()
    bench.end_tasks()
    bench.clockwork.advance(3000)
    bench.lease_for("download")


MOMENTS = {
    "queued": (lambda bench, job: None, 0),
    "uploading": (lambda bench, job: bench.lease_for("upload"), 0),
    "about to launch": (lambda bench, job: bench.lease_for("launch"), 0),
    "launch in doubt": (lambda bench, job: bench.launch_unheard(), 1),
    "running": (running, 1),
    "abandoned": (abandoned, 1),
    "downloading": (downloading, 1),
    "delivered": (lambda bench, job: settle(bench), 1),
}


@pytest.mark.parametrize("moment", MOMENTS)
def test_a_tenant_is_erased_at_any_moment(bench, moment):
    ledger, (reach, charges) = bench.clockwork.ledger, MOMENTS[moment]
    ledger.jobs.set_budget("pages", 10)
    reach(bench, bench.submit(**SECRET, budget="pages"))
    kept = dict(bench.store.kept)

    assert forget(bench).jobs == 1

    assert "secret" not in json.dumps(dump(bench.clockwork.redis))
    assert bench.tokens == len(bench.vendor.living("running"))
    settle(bench)
    assert (bench.vendor.charges.total(), bench.tokens, bench.store.kept) == (charges, 0, kept)
    assert bench.clockwork.redis.keys("docferry:job:*") + bench.clockwork.redis.keys("docferry:tenant:*") == []
    assert tenant_id("secret-co") not in json.dumps(dump(bench.clockwork.redis))
    assert [(each.group, each.charged_pages) for each in ledger.spending.usage("tenant", JobFilter())] == [
        (None, 1)
    ] * charges
    assert [(budget.held, budget.spent) for budget in ledger.spending.budgets()] == [(0, charges)]
    assert forget(bench).jobs == 0


@pytest.mark.parametrize("moment", ["launch in doubt", "running", "abandoned"])
def test_the_same_job_again_shares_the_task_that_is_still_in_flight(bench, moment):
    job = bench.submit(**SECRET)
    MOMENTS[moment][0](bench, job)

    assert forget(bench, job).running == 1
    assert bench.submit(**SECRET) == job
    settle(bench)

    assert (bench.job(job).status, bench.job(job).charged, bench.vendor.charges.total()) == ("succeeded", 0, 1)


def test_a_sharer_that_is_still_queued_gets_the_result_that_an_erased_job_paid_for(bench):
    payer, sharer = bench.submit("a", content="same"), bench.submit("b", content="same")
    bench.control("pause", sharer)
    settle(bench)

    forget(bench, payer)
    bench.control("resume", sharer)
    settle(bench)

    assert (bench.job(sharer).status, bench.vendor.charges.total()) == ("succeeded", 1)
    assert not any(files.generation for files in bench.clockwork.ledger.erasures.files())


def test_reconciling_does_not_bring_an_erased_result_back(bench):
    job = bench.submit("a")
    settle(bench)
    forget(bench, job)
    bench.lose_copies()
    bench.clockwork.run += 1

    bench.submit("a")
    settle(bench)

    assert (bench.job(job).remote_id, bench.job(job).charged) == ("task-1", 1)


def test_an_erased_jobs_failure_is_still_refunded(bench):
    job = bench.submit("a")
    bench.run()
    forget(bench, job)
    bench.clockwork.advance(130_000)
    bench.lease_for("poll").observed(RemoteTask("task-0", "failed", FAILURE, refund="available"))
    ledger = bench.clockwork.ledger
    ledger.jobs.sweep(30)

    (refund,), _ = ledger.outbox.take({f"refund:{bench.account.id}": 9}, [])
    ledger.outbox.done(refund, Attempt("delivered", "Asked for."))

    (usage,) = ledger.spending.usage("month", JobFilter())
    assert (usage.charged_pages, usage.failed_pages, usage.refunded_pages) == (1, 1, 1)


def test_a_step_message_that_no_worker_has_taken_is_recalled(bench, redis_server):
    bench.submit("other")
    bench.run()
    job = bench.submit(**SECRET)
    (message,) = bench.clockwork.dispatch().messages
    with App(Settings.load(redis_url=redis_server.url)) as app:
        chain.send(app, bench.account, message)
    bench.cancel(job)
    (queue,) = bench.clockwork.redis.keys(f"docferry:broker:{message.route}.*")
    assert "secret.pdf" in bench.clockwork.redis.lindex(queue, 0)
    bench.clockwork.redis.lpush(queue, *map(str, range(1000)))
    bench.clockwork.redis.rpush(queue, *map(str, range(1000)))

    forget(bench)
    bench.clockwork.ledger.erasures.recall_messages(bench.clockwork.ledger.erasures.files())

    assert bench.clockwork.redis.llen(queue) == 2000
    assert "secret" not in json.dumps(dump(bench.clockwork.redis))


def test_an_interrupted_erasure_launches_nothing_more_and_can_be_finished(bench):
    clockwork = bench.clockwork
    clockwork.ledger.jobs.submit(
        bench.account, [clockwork.entry(f"secret-{n}", tenant="secret-co", place=str(n)) for n in range(130)]
    )

    assert clockwork.ledger.connection.run("client/erase", tenant_id=tenant_id("secret-co"))["more"]
    settle(bench)

    assert (forget(bench).jobs, bench.vendor.charges.total()) == (30, 0)
    assert "secret" not in json.dumps(dump(clockwork.redis))


def test_what_has_outlived_a_tenants_jobs_is_erased_too_and_its_usage_outlives_them(bench):
    ledger = bench.clockwork.ledger
    bench.submit(**SECRET)
    settle(bench)
    bench.clockwork.advance(40 * 86_400_000)
    ledger.jobs.sweep(30)
    assert [(each.group, each.conversions) for each in ledger.spending.usage("tenant", JobFilter())] == [
        ("secret-co", 1)
    ]
    assert "secret.pdf" in json.dumps(dump(bench.clockwork.redis))

    assert forget(bench).jobs == 0

    assert "secret" not in json.dumps(dump(bench.clockwork.redis))
    assert [files.generation for files in ledger.erasures.files()] == [1]


def test_no_repeat_of_an_erased_tenants_batch_is_announced(bench):
    """A job remembers only its latest batches, and all of them wait for the part that they share."""
    clockwork = bench.clockwork
    for number in range(15):
        clockwork.advance(1)
        plan = {"id": f"b{number}", "offset": 0, "sealed": True, "webhook": "https://secret"}
        entry = clockwork.entry(**SECRET, batch=plan["id"])
        clockwork.ledger.jobs.submit(bench.account, [entry], plan | {"tenant_id": tenant_id("secret-co")})

    assert clockwork.ledger.connection.run("client/erase", tenant_id=tenant_id("secret-co"))["more"]

    assert clockwork.ledger.outbox.take({"webhook": 99}, [])[0] == []


def outlive_a_job(bench):
    """Leaves a tenant's conversion, an unsealed batch, and a webhook that is still owed."""
    clockwork = bench.clockwork
    bench.submit(**SECRET)
    settle(bench)
    clockwork.advance(40 * 86_400_000)
    clockwork.ledger.jobs.sweep(30)
    plan = {"id": "b", "offset": 0, "webhook": "https://secret", "tenant_id": tenant_id("secret-co")}
    clockwork.ledger.jobs.submit(bench.account, [], plan)
    index = f"docferry:tenant:{tenant_id('secret-co')}:records"
    assert clockwork.redis.scard(index) == 3
    return index


def test_mending_finds_what_has_outlived_a_tenants_jobs(bench):
    """As after a power cut in an erasure, when the index has been emptied and the records are not yet changed."""
    bench.clockwork.redis.delete(outlive_a_job(bench))
    bench.clockwork.tear_log()

    forget(bench)

    assert "secret" not in json.dumps(dump(bench.clockwork.redis))


def test_a_delivery_that_has_outlived_its_job_leaves_its_tenants_index_once_it_is_sent(bench):
    index, outbox = outlive_a_job(bench), bench.clockwork.ledger.outbox
    (webhook,), _ = outbox.take({"webhook": 9}, [])

    outbox.done(webhook, Attempt("delivered", "Sent."))

    assert not bench.clockwork.redis.sismember(index, f"errand:{webhook.id}")
