"""Who goes next: priorities, tenants' shares and limits, short documents, and the end of a batch."""

from datetime import UTC, datetime

import pytest


@pytest.fixture
def shelf(bench):
    return Shelf(bench)


class Shelf:
    def __init__(self, bench):
        self.bench, self.jobs, self.names = bench, bench.clockwork.ledger.jobs, {}
        self.ids = {}
        bench.run()

    def entry(self, name, pages=1, **fields):
        entry = self.bench.clockwork.entry(name, pages=pages, **fields)
        self.names[entry["job"]["conversion"]] = name
        self.ids[name] = entry["job"]["id"]
        return entry

    def submit(self, name, pages=1, **fields):
        return self.jobs.submit(self.bench.account, [self.entry(name, pages, **fields)])[0]

    def batch(self, name, sizes, **fields):
        entries = [self.entry(f"{name}{number}", pages, batch=name, **fields) for number, pages in enumerate(sizes)]
        self.jobs.submit(self.bench.account, entries, {"id": name, "offset": 0, "sealed": True})

    def forecasts(self):
        return dict(
            zip(self.ids, self.bench.clockwork.ledger.reports.outlooks([*self.ids.values()], True), strict=True)
        )

    @property
    def launched(self):
        return [self.names[conversion] for conversion, _ in self.bench.vendor.charges]

    def next(self, count):
        """The next launches, as the tasks end one by one."""
        self.bench.run(1000)
        start = len(self.launched)
        for _ in range(count):
            task = next(iter(self.bench.vendor.living("running").values()))
            task.state = "succeeded"
            while any(slot.name == self.names[task.tag[0]] for slot in self.bench.status.holders):
                self.bench.clockwork.advance(4000)
                self.bench.run(1)
        return self.launched[start:]


def test_a_tenants_document_takes_one_of_the_next_two_slots_behind_anothers_backlog(shelf):
    shelf.batch("batch", [10] * 150, tenant="big")
    for number in range(50):
        shelf.submit(f"single{number}", 10, tenant="big")
    shelf.next(7)
    shelf.submit("mine", 10, tenant="small")
    assert "mine" in shelf.next(2)


def test_tenants_share_in_pages_however_many_batches_each_has(shelf):
    for name in "abcd":
        shelf.batch(name, [10] * 20, tenant="many")
    shelf.batch("z", [40] * 20, tenant="one")
    shelf.next(4)
    launched = shelf.next(20)
    assert sum(name[0] == "z" for name in launched) == 4
    assert [sum(name[0] == batch for name in launched) for batch in "abcd"] == [4] * 4


@pytest.mark.parametrize(("pages", "uploaded"), [(1, 8), (300, 3)])
def test_short_documents_that_pass_a_book_are_all_uploaded_in_time_and_long_ones_one_for_each_slot(
    shelf, pages, uploaded
):
    shelf.batch("book", [300] * 15)
    shelf.bench.run(1000)
    shelf.batch("urgent", [pages] * 8, priority=0)
    shelf.bench.run(1000)
    jobs = shelf.bench.clockwork.ledger.reports.jobs([shelf.ids[f"urgent{number}"] for number in range(8)])
    assert [job.status for job in jobs].count("ready") == uploaded


def test_short_documents_pass_books_that_are_already_uploaded_and_keep_their_own_order(shelf):
    shelf.batch("book", [300] * 15)
    shelf.bench.run(1000)
    for number in range(8):
        shelf.submit(f"page{number}")
    assert shelf.next(9) == [*(f"page{number}" for number in range(8)), "book3"]


@pytest.mark.parametrize("own_tenants", [False, True])
def test_a_books_turn_comes_while_short_documents_keep_arriving(shelf, own_tenants):
    launched = []
    for number in range(40):
        shelf.submit(f"short{number}", 10, tenant=f"t{number}" if own_tenants else None)
        if number == 5:
            shelf.submit("book", 50)
        launched += shelf.next(1) if number > 5 else []
    assert 3 < launched.index("book") < 30


def test_priority_comes_before_size(shelf):
    shelf.batch("normal", [1] * 12)
    shelf.bench.run(1000)
    shelf.submit("low", 1, priority=2)
    shelf.submit("urgent", 1000, priority=0, tenant="t")
    launched = shelf.next(11)
    assert (launched[0], launched[-1]) == ("urgent", "low")


def test_a_batch_keeps_its_order_until_its_longest_book_must_start(shelf):
    shelf.batch("b", [100] * 13 + [300])
    shelf.next(11)
    assert shelf.launched == [f"b{number}" for number in (*range(7), 13, *range(7, 13))]


def test_ever_shorter_arrivals_do_not_get_the_whole_backlog_uploaded(shelf):
    for pages in range(100, 0, -1):
        shelf.submit(f"doc{pages}", pages)
    assert shelf.bench.status.counts["staging"] <= 4 * shelf.bench.account.slots
    assert shelf.next(20) == [f"doc{pages}" for pages in range(4, 24)]


def test_a_tenant_at_its_limit_leaves_the_other_slots_to_others(shelf):
    shelf.jobs.set_tenant("capped", {"max_running": 1})
    shelf.batch("c", [1] * 10, tenant="capped")
    shelf.bench.run(60_000)
    assert (shelf.launched, shelf.bench.causes) == (["c0"], [])

    shelf.batch("o", [500] * 20, tenant="other")
    for _ in range(8):
        shelf.next(1)
        running = [slot.name[0] for slot in shelf.bench.status.holders]
        assert (len(running), running.count("c") <= 1) == (3, True)
    assert "c2" in shelf.launched

    shelf.jobs.set_tenant("capped", {"max_running": None})
    assert [name[0] for name in shelf.next(3)] == ["c"] * 3


def test_a_lowered_limit_holds_for_jobs_that_are_already_uploaded(shelf):
    shelf.batch("c", [1] * 10, tenant="t")
    shelf.bench.run(1000)
    shelf.jobs.set_tenant("t", {"max_running": 1})
    assert shelf.next(2) == []
    assert len(shelf.next(2)) == 2
    assert shelf.bench.tokens == 1


@pytest.mark.parametrize("month", [(2027, 3), (2028, 1), (2028, 3), (2100, 3)])
def test_monthly_pages_count_what_came_before_the_limit_and_renew_with_the_month(shelf, month):
    clockwork = shelf.bench.clockwork
    clockwork.advance(int(datetime(*month, 1, tzinfo=UTC).timestamp() * 1000) - 120_000 - clockwork.now)
    shelf.submit("first", 6, tenant="t")
    shelf.next(1)
    shelf.jobs.set_tenant("t", {"pages": 10})
    cancelled = shelf.submit("held", 4, tenant="t", paused=True)

    refused = shelf.submit("second", 1, tenant="t").error
    assert (refused.code, refused.field) == ("budget_exceeded", "tenant")
    assert refused.message == "second needs 1 page, and its tenant has 0 left this month."
    assert shelf.submit("anothers", 100, tenant="u").error is None
    shelf.bench.cancel(cancelled.job.id)
    assert "has 4 left" in shelf.submit("third", 10, tenant="t").error.message

    clockwork.advance(120_000)
    assert shelf.submit("third", 10, tenant="t").error is None


def test_a_long_book_in_a_batchs_last_chunk_passes_those_that_were_uploaded_meanwhile(shelf):
    for number, pages in enumerate([100] * 8 + [400]):
        entry = shelf.entry(f"b{number}", pages, batch="b")
        shelf.jobs.submit(shelf.bench.account, [entry], {"id": "b", "offset": number})
        shelf.bench.run(100)
    shelf.jobs.submit(shelf.bench.account, [], {"id": "b", "offset": 9, "sealed": True})
    assert shelf.next(6) == [f"b{number}" for number in (8, 3, 4, 5, 6, 7)]


def test_positions_foretell_the_order_of_launches(shelf):
    shelf.batch("b", [100] * 13 + [300])
    shelf.bench.run(1000)
    shelf.submit("page")
    shelf.submit("low", priority=2)
    shelf.submit("urgent", 50, priority=0, tenant="t")
    shelf.submit("paused", paused=True)
    forecasts = shelf.forecasts()
    assert {forecast.eta for forecast in forecasts.values()} == {None}
    in_line = {name: forecast.position for name, forecast in forecasts.items() if forecast.position}
    assert in_line == {name: place for place, name in enumerate(shelf.next(14), 1)}


def test_eta_follows_the_learned_pace_and_is_unknown_while_nothing_can_be_launched(shelf):
    shelf.bench.clockwork.redis.rpush(shelf.bench.clockwork.key("samples"), 900, 1000, 5000)
    shelf.batch("b", [100] * 100)
    shelf.bench.run(1000)
    forecasts = shelf.forecasts()
    # Far back, it is right to within one book.
    for number, slack in {0: 2000, 4: 2000, 8: 2000, 50: 100_000, 99: 100_000}.items():
        assert forecasts[f"b{number}"].eta == pytest.approx(100_000 * (number // 3 + 1), abs=slack)
    shelf.jobs.pause_account(shelf.bench.account, True)
    assert (shelf.forecasts()["b99"].position, shelf.forecasts()["b99"].eta) == (97, None)


def test_nothing_is_uploaded_that_would_expire_long_before_its_turn(shelf):
    bench = shelf.bench
    bench.clockwork.redis.rpush(bench.clockwork.key("samples"), 1000)
    shelf.submit("first", 100)
    lease = bench.lease_for("create")
    lease.created(bench.vendor.create((lease.conversion.id, 1)), bench.clockwork.now + 60_000)
    shelf.batch("b", [100] * 5)
    assert (bench.status.counts["staging"], bench.status.counts["queued"]) == (3, 3)


def test_a_job_whose_launch_is_in_doubt_can_change_its_priority_while_it_waits_for_a_slot(bench, caplog):
    job = bench.submit("doubtful")
    bench.lease_for("launch").intend_launch()
    bench.control("pause", job)
    others = [bench.submit(f"other-{number}") for number in range(3)]
    bench.run(7000)
    bench.control("resume", job)
    bench.run(6000)
    assert bench.clockwork.redis.zrange(bench.clockwork.key("ready"), 0, -1) == [job]

    bench.submit("doubtful", priority=0)
    bench.control("abandon", others[0])
    bench.end_tasks()
    bench.run(6000)

    assert bench.job(job).status == "running"
    assert "The ledger's script" not in caplog.text
