"""What the scripts do as time passes, on a clock that the test moves."""

import pytest

from docferry.conversion import RemoteTask
from docferry.ledger.work import Intent
from tests.ledger.model import code_of, trouble


def test_a_dead_workers_step_runs_again_after_five_seconds_and_a_live_ones_never(bench):
    job = bench.submit()
    lease = bench.lease_for("upload")
    for _ in range(10):
        bench.run(4000)
        assert lease.renew()
    bench.run(4900)
    assert bench.job(job).status == "staging"

    bench.run(200)

    assert bench.job(job).status == "running"
    assert (lease.renew(), lease.uploaded().status) == (False, None)


def test_a_token_never_comes_back_on_a_timer(bench):
    job = bench.submit()
    bench.run()
    bench.clockwork.advance(365 * 86_400_000)
    bench.run()

    assert (bench.job(job).status, bench.tokens) == ("running", 1)


def test_the_deadline_is_checked_again_as_the_launch_is_about_to_be_sent(bench):
    job = bench.submit(start_timeout=1000)
    lease = bench.lease_for("launch")
    bench.clockwork.advance(1000)

    assert lease.intend_launch().status == "failed"
    assert (code_of(bench.job(job).error), bench.tokens) == ("start_timeout", 0)


def test_a_refusal_clears_only_its_own_launch(bench):
    job = bench.submit(start_timeout=8000)
    frozen = bench.lease_for("launch")
    assert isinstance(frozen.intend_launch(), Intent)
    bench.clockwork.advance(5000)
    second = bench.lease_for("launch")
    assert second.conversion.in_doubt
    assert isinstance(second.intend_launch(), Intent)
    bench.clockwork.advance(3000)

    second.record_failure(trouble("slots", refused=True))
    bench.run(200_000)
    assert (bench.job(job).status, bench.vendor.charges) == ("ready", {})

    frozen.record_failure(trouble("slots", refused=True))
    bench.run(6000)
    assert code_of(bench.job(job).error) == "start_timeout"


def test_a_cancel_waits_a_minute_for_a_launch_that_got_no_answer(bench):
    job = bench.submit()
    lease = bench.lease_for("launch")
    lease.intend_launch()
    bench.cancel(job)
    lease.record_failure(trouble("service"))

    bench.run(59_000)
    assert (bench.job(job).status, bench.tokens) == ("ready", 0)
    bench.run(7000)
    assert (bench.job(job).status, bench.vendor.charges) == ("cancelled", {})


@pytest.mark.parametrize(("answered", "status"), [(True, "running"), (False, "failed")])
def test_a_404_means_a_fresh_task_only_if_no_launch_can_have_been_accepted(bench, answered, status):
    job = bench.submit()
    lease = bench.lease_for("launch")
    lease.intend_launch()
    bench.vendor.tasks[lease.conversion.remote_id].expired = True

    lease.gone() if answered else lease.record_failure(trouble("service"))
    bench.run(2000 if answered else 240_000)

    assert bench.job(job).status == status
    assert answered or code_of(bench.job(job).error) == "result_expired"


def test_a_paid_job_outlasts_any_number_of_failures(bench):
    job = bench.submit()
    bench.run()
    bench.vendor.tasks["task-0"].state = "succeeded"
    bench.clockwork.advance(1000)
    for step, scope in [("poll", "final"), ("poll", "service"), ("download", "job")]:
        for _ in range(50):
            bench.lease_for(step).record_failure(trouble(scope))
            bench.clockwork.advance(30_000)

    bench.run()
    assert bench.job(job).status == "succeeded"


def test_a_script_that_runs_twice_acts_once(bench):
    ledger, entries = bench.clockwork.ledger, [bench.clockwork.entry(name, budget="b") for name in "xyzuvw"]
    ledger.jobs.set_budget("b", 10)
    for _ in range(2):
        assert not ledger.jobs.submit(bench.account, entries[:1])[0].repeated
        ledger.jobs.submit(bench.account, entries[1:], {"id": "batch", "offset": 0, "sealed": True})
    assert (ledger.reports.batches(["batch"])[0].total, ledger.spending.budgets()[0].held) == (5, 6)
    bench.run()
    bench.vendor.tasks["task-0"].state = "succeeded"
    bench.clockwork.advance(1000)
    lease = bench.lease_for("poll")

    replies = [lease.observed(RemoteTask("task-0", "succeeded")).status for _ in range(2)]

    assert (replies, bench.tokens) == (["downloading", None], 3)


def test_an_urgent_job_is_staged_at_once_behind_a_long_backlog(bench):
    for start in range(0, 5000, 200):
        entries = [bench.clockwork.entry(f"doc-{number}") for number in range(start, start + 200)]
        bench.clockwork.ledger.jobs.submit(bench.account, entries)
    bench.run()
    urgent = bench.submit("urgent", priority=0)
    bench.run()
    assert (bench.job(urgent).status, len(bench.vendor.tasks)) == ("ready", 7)

    bench.vendor.tasks["task-0"].state = "succeeded"
    bench.run(1000)

    assert bench.job(urgent).status == "running"


def test_an_outage_does_not_churn_through_the_backlog(bench):
    for number in range(300):
        bench.submit(f"doc-{number}", out_id=f"folder-{number}")
    tried = bench.fail_step("create", "service")
    bench.run(300_000)

    assert 6 <= len(tried) < 60


def test_a_backlog_of_identical_files_joins_its_conversion_a_part_at_a_time(bench):
    entries = [bench.clockwork.entry(f"copy-{number}", "same") for number in range(800)]
    bench.clockwork.ledger.jobs.submit(bench.account, entries)
    bench.run()
    assert bench.clockwork.redis.zcard(bench.clockwork.key("jobs:queued")) > 200

    bench.vendor.tasks["task-0"].state = "succeeded"
    bench.run(2000)

    assert bench.clockwork.redis.zcard(bench.clockwork.key("jobs:succeeded")) == 800
    assert len(bench.vendor.tasks) == 1
