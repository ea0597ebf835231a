"""After a doubt, a retry or a repeat, what the ledger says is true."""

from docferry.client.batch import Batch, find_batch
from docferry.ledger.work import Intent
from tests.ledger.model import code_of, trouble

DAY = 86_400_000


def test_an_unwatched_launch_that_expired_is_not_called_unpaid(bench):
    job = bench.submit(start_timeout=60_000)
    bench.launch_unheard()
    bench.end_tasks()
    bench.expire_tasks()
    bench.clockwork.advance(3 * DAY)
    bench.run(240_000)

    assert code_of(bench.job(job).error) == "result_expired"


def test_a_launch_that_reconciling_finds_frees_its_slot_as_soon_as_it_ends(bench):
    job = bench.submit()
    lease = bench.lease_for("launch")
    assert isinstance(lease.intend_launch(), Intent)
    bench.vendor.launch(lease.conversion.remote_id)
    lease.record_failure(trouble("service"))
    bench.clockwork.run += 1
    bench.run()
    assert bench.job(job).status == "running"
    bench.end_tasks()

    bench.run(15_000)

    assert (bench.job(job).status, bench.tokens) == ("succeeded", 0)


def test_a_batch_that_repeats_a_failed_job_follows_its_retry(bench):
    ledger = bench.clockwork.ledger
    job = bench.submit()
    bench.cancel(job)
    bench.clockwork.advance(1)
    entry = bench.clockwork.entry("doc", batch="again")
    ledger.jobs.submit(bench.account, [entry], {"id": "again", "offset": 0, "sealed": True})
    batch = Batch(ledger, find_batch(ledger, "again"))

    bench.control("retry", job, pay=True)
    assert batch.reload().status == "running"
    bench.run()
    bench.end_tasks()
    bench.run(5000)

    assert (batch.reload().status, batch.missing) == ("succeeded", 0)


def test_a_result_that_is_put_back_is_already_there(bench):
    def submit_again(found):
        bench.clockwork.advance(1)
        seen = {"found": found, "proof": {"state": "succeeded", "remote_id": "task-0", "generation": 1}}
        seen["output"] = "/out/doc" if found == "there" else None
        bench.clockwork.ledger.jobs.submit(bench.account, [bench.clockwork.entry("doc") | seen])
        bench.run(5000)

    job = bench.submit()
    bench.run()
    bench.end_tasks()
    bench.run(5000)
    bench.expire_tasks()
    bench.lose_copies()
    submit_again("gone")
    assert code_of(bench.job(job).error) == "result_expired"

    submit_again("there")

    assert (bench.job(job).status, bench.job(job).error) == ("succeeded", None)


def test_an_abandoned_launch_is_spent_once(bench):
    ledger = bench.clockwork.ledger
    ledger.jobs.set_budget("pages", 10)
    job = bench.submit(budget="pages")
    bench.launch_unheard()
    bench.control("abandon", job)
    bench.end_tasks()
    bench.control("retry", job, pay=True)
    bench.run(10_000)

    assert bench.job(job).status == "succeeded"
    assert ledger.spending.budgets()[0].spent == bench.vendor.charges.total() == 1


def test_reconciling_takes_no_forgotten_generation_for_news(bench):
    job = bench.submit()
    for _ in range(2):
        bench.run(1000)
        bench.end_tasks("failed")
        bench.run(5000)
        if bench.vendor.charges.total() == 1:
            bench.control("retry", job, pay=True)
    bench.clockwork.advance(31 * DAY)
    bench.clockwork.ledger.jobs.sweep(30)
    bench.submit(pay_again=True)
    bench.run(1000)
    assert bench.job(job).status == "running"

    bench.clockwork.run += 1
    bench.run(1000)
    bench.end_tasks()
    bench.run(5000)

    assert bench.job(job).status == "succeeded"


def test_a_refused_overwrite_cancels_nothing(bench):
    ledger = bench.clockwork.ledger
    first = bench.submit("a", place="same")
    bench.lease_for("upload")
    bench.clockwork.run += 1
    bench.clockwork.advance(1)

    (outcome,) = ledger.jobs.submit(bench.account, [bench.clockwork.entry("b", place="same", overwrite=True)])
    bench.run(10_000)

    assert outcome.error.code == "output_conflict"
    assert bench.job(first).status == "running"


def test_a_403_for_one_task_does_not_stop_the_account(bench):
    forbidden = bench.submit("forbidden")
    bench.run()
    bench.end_tasks()
    bench.fail_step("poll", "key", refused=True, job=forbidden)
    bench.run(5000)
    jobs = [bench.submit(f"doc-{number}") for number in range(20)]
    for _ in range(120):
        bench.run(1000)
        bench.end_tasks()

    assert {bench.job(job).status for job in jobs} == {"succeeded"}


def test_a_late_report_of_a_crash_does_not_keep_a_slot_from_the_watcher(bench):
    job = bench.submit()
    bench.run()
    bench.work.crashed(job, 1, "poll", "SIGSEGV")
    bench.end_tasks()

    bench.run(2000)

    assert bench.job(job).status == "succeeded"
