"""Jobs that share a conversion never cost or hold up each other."""

from docferry.conversion import RemoteTask
from docferry.ledger.work import Intent
from tests.ledger.model import message_of, trouble

DAY = 86_400_000


def test_a_sharers_404_under_another_key_loses_no_paid_result(bench):
    payer, sharer = bench.submit("a", content="same"), bench.submit("b", content="same")
    bench.run()
    bench.end_tasks()
    bench.clockwork.advance(3000)
    bench.lease_for("poll").observed(RemoteTask("task-0", "succeeded"))
    bench.use_key("another user's")
    bench.clockwork.advance(9000)
    for lease in [bench.lease_for("download"), bench.lease_for("download")]:
        lease.gone()

    bench.use_key("key")
    bench.run(40_000)

    assert [bench.job(job).error for job in (payer, sharer)] == [None, None]
    assert bench.job(payer).status == "succeeded"


def test_an_unwatched_launch_that_expired_is_not_paid_again_by_a_sharer(bench):
    bench.submit("a", content="same", start_timeout=60_000)
    bench.submit("b", content="same")
    bench.launch_unheard()
    bench.end_tasks()
    bench.expire_tasks()
    bench.clockwork.advance(3 * DAY)
    bench.run(240_000)

    assert bench.vendor.charges.total() == 1


def test_a_leader_with_a_broken_destination_holds_up_no_sharer(bench):
    broken = bench.submit("a", content="same", out="/gone", out_id="gone")
    healthy = bench.submit("b", content="same")
    bench.fail_step("create", "job", job=broken)
    bench.run(120_000)

    assert bench.job(healthy).status == "running"


def test_a_paid_job_is_not_called_unpaid_when_a_sharer_renews_its_conversion(bench):
    payer = bench.submit("a", content="same", start_timeout=2000)
    bench.run()
    bench.end_tasks()
    bench.clockwork.advance(3000)
    bench.lease_for("download").record_failure(trouble("job"))
    bench.expire_tasks()
    bench.submit("b", content="same")
    bench.run(5000)
    bench.end_tasks()
    bench.run(5000)

    assert "Nothing was paid" not in (message_of(bench.job(payer).error) or "")


def test_a_paid_retry_takes_the_good_result_that_a_sharer_has_just_bought(bench):
    first, second = bench.submit("a", content="same"), bench.submit("b", content="same")
    bench.run()
    bench.end_tasks()
    bench.clockwork.advance(3000)
    for lease in [bench.lease_for("download"), bench.lease_for("download")]:
        lease.record_failure(trouble("final", code="result_unusable"))

    for job in (first, second):
        bench.control("retry", job, pay=True)
        bench.run(1000)
        bench.end_tasks()
        bench.run(5000)
        assert bench.job(job).status == "succeeded"

    assert bench.vendor.charges.total() == 2


def test_a_paused_leader_in_doubt_holds_up_no_sharer(bench):
    leader, sharer = bench.submit("a", content="same"), bench.submit("b", content="same")
    assert isinstance(bench.lease_for("launch").intend_launch(), Intent)
    bench.control("pause", leader)

    bench.run(120_000)

    assert bench.job(sharer).status == "running"
