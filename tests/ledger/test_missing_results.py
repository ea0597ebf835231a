"""A 404 can be wrong, so it is believed late, and never for good."""

import pytest

from tests.ledger.model import code_of, trouble

MINUTE = 60_000


def hidden(bench, step):
    """A paid job whose task has stopped answering before that step."""
    job = bench.submit()
    bench.run()
    bench.end_tasks()
    if step == "download":
        bench.clockwork.advance(3000)
        bench.lease_for("download").record_failure(trouble("job"))
    bench.expire_tasks()
    return job


def show_again(bench):
    bench.vendor.tasks["task-0"].expired = False


@pytest.mark.parametrize("step", ["poll", "download"])
def test_a_result_that_was_never_fetched_outlasts_two_minutes_of_404s_and_holds_no_slot(bench, step):
    job = hidden(bench, step)
    bench.run(2 * MINUTE)
    assert (code_of(bench.job(job).trouble), bench.tokens) == ("result_missing", 0)

    show_again(bench)
    bench.run(MINUTE)

    assert bench.job(job).status == "succeeded"


def test_two_404s_far_apart_are_not_steady(bench):
    job = hidden(bench, "download")
    bench.run(1000)
    bench.clockwork.advance(60 * MINUTE)
    bench.run(1000)

    assert bench.job(job).status == "downloading"


@pytest.mark.parametrize("pay", [False, True])
@pytest.mark.parametrize("step", ["poll", "download"])
def test_a_retry_asks_again_before_it_pays(bench, step, pay):
    job = hidden(bench, step)
    bench.run(4 * MINUTE)
    assert code_of(bench.job(job).error) == "result_expired"
    show_again(bench)

    assert bench.control("retry", job, pay=pay).error is None
    bench.run(10_000)

    assert (bench.job(job).status, bench.vendor.charges.total()) == ("succeeded", 1)
    assert len(list(bench.clockwork.ledger.spending.payments())) == 1


@pytest.mark.parametrize("step", ["poll", "download"])
def test_a_result_that_was_given_up_is_reported_at_once_and_bought_only_with_pay(bench, step):
    job = hidden(bench, step)
    bench.run(4 * MINUTE)

    bench.control("retry", job)
    bench.run(6000)
    assert (code_of(bench.job(job).error), bench.vendor.charges.total()) == ("result_expired", 1)

    bench.control("retry", job, pay=True)
    bench.run(6000)
    assert (bench.job(job).status, bench.vendor.charges.total()) == ("running", 2)


def test_a_retry_with_pay_buys_once_even_if_that_result_expires_too(bench):
    job = hidden(bench, "download")
    bench.run(4 * MINUTE)
    bench.control("retry", job, pay=True)
    bench.run(6000)
    assert (bench.job(job).status, bench.vendor.charges.total()) == ("running", 2)

    bench.end_tasks()
    bench.expire_tasks()
    bench.run(4 * MINUTE)

    assert (bench.vendor.charges.total(), code_of(bench.job(job).error)) == (2, "result_expired")


def test_launches_stop_while_many_paid_results_cannot_be_fetched(bench):
    bench.fail_step("download", "job")
    for number in range(30):
        bench.submit(f"doc-{number}", out_id=f"folder-{number}")
    for _ in range(20):
        bench.run(3000)
        bench.end_tasks()

    assert 6 <= bench.vendor.charges.total() <= 9
