"""A job in parts keeps every promise that a whole one does."""

import pytest

from docferry.client.job import Job
from docferry.conversion import Trouble
from docferry.errors import PaymentRequired
from docferry.files.locations import hanging
from tests.ledger.model import code_of

PAGES = 300


def submit(bench, name="book", **fields):
    return bench.submit(name, **{"content": "book", "pages": PAGES, "split": True} | fields)


def job(bench, job_id):
    return Job(bench.clockwork.ledger, bench.job(job_id)).reload()


def work(bench, seconds=10):
    for _ in range(seconds):
        bench.end_tasks()
        bench.run(1000)


def paid(bench):
    """The vendor's charges, and the pages of the ledger's payments."""
    return bench.vendor.charges.total(), sum(each.pages for each in bench.clockwork.ledger.spending.payments())


def test_one_book_takes_every_slot_and_is_one_job(bench):
    book = submit(bench)
    bench.run(1000)
    assert (bench.tokens, bench.status.counts["running"], bench.status.unfinished) == (3, 1, 1)
    assert [part.status for part in job(bench, book).parts] == ["running"] * 3 + ["queued"] * 3
    work(bench, 3)
    assert job(bench, book).progress.pages_done in (150, PAGES)

    work(bench)

    assert (job(bench, book).status, job(bench, book).charged_pages, paid(bench)) == ("succeeded", PAGES, (6, PAGES))
    assert {each.job for each in bench.clockwork.ledger.spending.payments()} == {book}
    assert (bench.status.counts["succeeded"], list(bench.folders.results)) == (1, ["/out/book"])


def test_only_the_part_that_failed_is_bought_again_and_held_in_the_budget(bench):
    ledger = bench.clockwork.ledger
    ledger.jobs.set_budget("b", PAGES + 50)
    book = submit(bench, budget="b")
    bench.run(1000)
    next(iter(bench.vendor.living("running").values())).state = "failed"
    work(bench)
    failed = job(bench, book)
    assert (failed.error.code, failed.progress.pages_done) == ("BAD_SCAN", 250)
    assert "parts with pages 1-50 are missing: Unreadable. The other 250 pages are kept" in failed.error.message

    error = bench.control("retry", book).error
    assert (type(error), "would pay for 50 pages" in error.message) == (PaymentRequired, True)
    assert bench.control("retry", book, pay=True).error is None
    work(bench)

    (budget,) = ledger.spending.budgets()
    assert (bench.job(book).status, paid(bench), budget.held, budget.left) == ("succeeded", (7, PAGES + 50), 0, 0)


def test_a_cancel_stops_the_unlaunched_parts_and_the_whole_book_then_buys_only_those(bench):
    book = submit(bench)
    bench.run(1000)
    bench.cancel(book)
    assert job(bench, book).why_not_cancelled.code == "cancel_pending"
    work(bench)
    assert (bench.job(book).status, paid(bench)) == ("cancelled", (3, 150))

    bench.expire_tasks()
    whole = submit(bench, "whole", split=None)
    work(bench)

    assert (bench.job(whole).status, paid(bench)) == ("succeeded", (6, PAGES))


def test_a_split_that_cost_nothing_does_not_split_a_later_job(bench):
    book = submit(bench)
    bench.run(1000, unserved=["upload"])
    assert job(bench, book).parts
    bench.cancel(book)
    assert "Nothing was paid" in job(bench, book).error.message

    whole = submit(bench, "whole", split=None)
    work(bench)

    assert (job(bench, whole).status, job(bench, whole).parts, paid(bench)) == ("succeeded", [], (1, PAGES))


@pytest.mark.parametrize(("first", "second", "charges"), [(True, None, 6), (None, True, 1), (True, True, 6)])
@pytest.mark.parametrize("meanwhile", ["nothing", "it ends", "a wipe", "a torn log"])
def test_a_book_is_paid_for_once_whole_or_in_parts(bench, first, second, charges, meanwhile):
    submit(bench, split=first)
    bench.run(1000)
    {"it ends": lambda: work(bench), "a wipe": bench.clockwork.wipe, "a torn log": bench.clockwork.tear_log}.get(
        meanwhile, tuple
    )()

    again = submit(bench, "again", split=second, out="/other")
    work(bench, 15)

    assert (bench.job(again).status, bench.vendor.charges.total()) == ("succeeded", charges)


def test_a_pause_holds_the_unlaunched_parts_and_says_so(bench):
    book = submit(bench)
    bench.run(1000)
    bench.control("pause", book)
    work(bench)
    assert (job(bench, book).trouble.code, paid(bench), bench.causes) == ("jobs_paused", (3, 150), ["jobs_paused"])

    bench.control("resume", book)
    work(bench)

    assert bench.job(book).status == "succeeded"


def test_a_start_timeout_counts_until_the_first_part_is_launched(bench):
    begun = submit(bench, start_timeout=3000)
    bench.run(1000)
    late = submit(bench, "late", content="late", start_timeout=3000)
    bench.run(5000)
    work(bench)

    assert [code_of(bench.job(each).error) for each in (begun, late)] == [None, "start_timeout"]
    assert paid(bench) == (6, PAGES)


def test_an_erased_job_leaves_no_name_and_its_running_parts_keep_their_slots(bench):
    book = submit(bench, "secret")
    bench.run(1000)

    bench.clockwork.ledger.erasures.erase([book])

    redis = bench.clockwork.redis
    records = redis.mget([key for key in redis.keys("docferry:*") if redis.type(key) == "string"])
    assert (bench.tokens, [each for each in records if "secret" in each]) == (3, [])
    work(bench)
    assert (bench.tokens, paid(bench)) == (0, (3, 150))


def test_the_parts_of_an_erased_job_are_kept_for_a_twin_that_is_still_queued(bench):
    bench.clockwork.ledger.jobs.set_tenant("t", {"max_running": 1})
    book = submit(bench, tenant="t")
    work(bench, 3)
    twin = submit(bench, "twin", tenant="t")
    bench.control("pause", twin)

    bench.clockwork.ledger.erasures.erase([book])
    work(bench)
    bench.clockwork.ledger.jobs.sweep(30)
    bench.control("resume", twin)
    work(bench, 15)

    assert (bench.job(twin).status, paid(bench)) == ("succeeded", (6, PAGES))


def test_books_on_a_mount_that_hangs_are_looked_at_one_at_a_time(bench):
    for number in range(4):
        submit(bench, f"book-{number}", content=str(number), source=f"/mount/{number}.pdf", split=None)
    lease = bench.lease_for("create")
    lease.record_failure(Trouble(hanging(lease.job.source), "hang"))

    assert [bench.work.claim(bench.account, *message) for message in bench.messages] == [None] * 3


def test_an_uploads_parts_are_forgotten_with_it(bench):
    submit(bench, upload=True)
    work(bench)
    bench.expire_tasks()
    bench.lose_copies()
    bench.clockwork.advance(31 * 86_400_000)
    for _ in range(2):
        bench.clockwork.ledger.jobs.sweep(30)

    assert bench.clockwork.redis.keys(bench.clockwork.key("conversion:*")) == []
