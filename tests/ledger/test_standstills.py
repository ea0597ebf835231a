"""Work that doesn't advance is reported within a minute, and work that only takes long is not."""

import pytest

from docferry.conversion import Trouble
from docferry.files.locations import hanging
from docferry.model.steps import FAILURES_IN_A_ROW

MINUTE, HOUR = 60_000, 3_600_000


def submit_many(bench, count, prefix="doc", **fields):
    return [bench.submit(f"{prefix}-{number}", **fields) for number in range(count)]


@pytest.mark.parametrize(("step", "pool"), [("upload", "transfers"), ("download", "transfers"), ("poll", "control")])
def test_a_queue_that_nobody_serves_is_named(bench, step, pool):
    job = bench.submit()
    bench.run(1000, unserved=[step])
    bench.end_tasks()

    bench.run(30_000, unserved=[step])
    assert bench.causes == []
    bench.run(30_000, unserved=[step])
    (cause,) = bench.status.causes
    assert (cause.code, bench.status.stalled) == ("queue_unserved", True)
    assert f"{step} step" in cause.message
    assert f"--only {pool}" in cause.action

    bench.run(5000)
    bench.end_tasks()
    bench.run(15_000)
    assert (bench.job(job).status, bench.causes) == ("succeeded", [])


def test_long_books_a_long_transfer_and_a_new_start_are_no_standstill(bench):
    submit_many(bench, 8, pages=300)
    bench.clockwork.advance(HOUR)
    bench.dispatch()
    assert bench.causes == []
    for _ in range(5):
        bench.run(MINUTE)
        assert bench.causes == []

    bench.end_tasks()
    download = bench.lease_for("download")
    for _ in range(30):
        assert download.renew(progressed=True)
        bench.run(3000, unserved=["download", "upload"])
        assert bench.causes == []


def test_a_step_that_keeps_its_lease_and_gets_nowhere_is_named_among_others_that_do(bench):
    stuck = bench.submit("stuck.pdf")
    lease = bench.lease_for("upload")
    for number in range(20):
        lease.renew()
        bench.submit(f"other-{number}")
        bench.end_tasks()
        bench.run(3000)

    (cause,) = bench.status.causes
    assert cause.message.startswith("The upload step of stuck.pdf has not moved for ")
    assert f"docferry show {stuck}" in cause.action


def test_a_cause_that_nobody_listed_is_reported_too(bench):
    bench.clockwork.ledger.jobs.pause_account(bench.account, True)
    bench.submit()
    redis = bench.clockwork.redis
    redis.delete(*redis.keys(bench.clockwork.key("share*")))
    bench.clockwork.ledger.jobs.pause_account(bench.account, False)

    bench.run(MINUTE)

    assert (bench.causes, bench.status.stalled) == (["no_progress"], True)


def test_tasks_that_never_end_are_reported_within_hours_with_no_timings(bench):
    submit_many(bench, 3, pages=300)
    bench.run(1000)
    for hours, expected in [(2, []), (1, ["slot_overdue"] * 3)]:
        bench.clockwork.advance(hours * HOUR)
        bench.run(2000)
        assert bench.causes == expected


def fail_everything(bench, milliseconds):
    for _ in range(milliseconds // 2000):
        bench.end_tasks("failed")
        bench.run(2000)


def test_a_service_that_fails_every_task_gets_only_probes_until_one_succeeds(bench):
    jobs = submit_many(bench, 40)
    fail_everything(bench, 10_000)
    assert FAILURES_IN_A_ROW <= bench.vendor.charges.total() < FAILURES_IN_A_ROW + bench.account.slots
    assert "tasks in a row have failed: Unreadable (BAD_SCAN)" in bench.status.causes[0].message

    burst = bench.vendor.charges.total()
    fail_everything(bench, 4 * MINUTE)
    assert 2 <= bench.vendor.charges.total() - burst <= 4
    assert (bench.causes, bench.status.stalled) == (["tasks_failing"], True)

    failed = bench.status.counts["failed"]
    while bench.status.unfinished:
        bench.end_tasks()
        bench.run(2000)
    assert (bench.status.counts["succeeded"], bench.causes) == (len(jobs) - failed, [])


def test_one_bad_document_holds_nothing_back_and_a_resume_ends_the_probing(bench):
    bad = bench.submit("bad")
    for _ in range(2 * FAILURES_IN_A_ROW):
        fail_everything(bench, 6000)
        assert bench.job(bad).status == "failed"
        bench.control("retry", bad, pay=True)

    submit_many(bench, 20)
    fail_everything(bench, 8000)
    assert (bench.causes, bench.tokens) == (["tasks_failing"], 0)
    bench.clockwork.ledger.jobs.pause_account(bench.account, False)
    bench.run()
    assert bench.tokens == bench.account.slots


def test_one_step_at_a_time_tries_a_folder_that_hangs(bench):
    hung = submit_many(bench, 3, out="/dead", out_id="dead")
    bench.lease_for("create").record_failure(Trouble(hanging("/dead"), "hang"))
    bench.clockwork.advance(1000)
    probe = bench.lease_for("create")
    others = submit_many(bench, 3, "other")

    for _ in range(10):
        probe.renew()
        bench.run(3000)
    assert [bench.job(job).status for job in others] == ["running"] * 3
    assert [bench.job(job).remote_id for job in hung] == [None] * 3
    assert "can't use /dead: it doesn't answer" in bench.status.causes[0].message

    probe.created(bench.vendor.create((probe.conversion.id, 1)))
    bench.end_tasks()
    bench.run(35_000)
    assert [bench.job(job).status for job in hung] == ["running"] * 3
