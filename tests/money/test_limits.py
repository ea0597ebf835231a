"""Budgets, tenants' limits, usage and invoices are sums of the same payments."""

import csv
import io

import pytest

from docferry import BudgetExceeded, NotFound
from docferry.ledger.outbox import Attempt
from docferry.model.filters import JobFilter
from tests.support.stack import delivered, failed, reaches
from tests.support.waiting import until

DAY = 86_400_000
COLUMNS = ("charged_pages", "failed_pages", "refunded_pages", "billable_pages")


def fail(stack, job, refund):
    stack.sandbox.fail(reaches(job, "running").record.remote_id, code="BAD_SCAN", refund=refund)
    return failed(job, "BAD_SCAN")


def test_a_charge_counts_until_it_is_refunded(live):
    live.sandbox.configure(hold=True)
    live.client.set_budget("small", 5)
    refunded, kept, refused = live.documents(3, pages=5)

    fail(live, live.submit(refunded, budget="small"), "available")
    until(lambda: live.client.budget("small")["left"] == 5)
    fail(live, live.submit(kept, budget="small"), "not_required")

    with pytest.raises(BudgetExceeded, match="has 0 left"):
        live.submit(refused, budget="small")
    assert (live.charges, live.sandbox.stats().refunds) == (2, 1)


def test_a_tenants_spending_usage_and_payments_are_one_figure(live):
    client = live.client
    good = delivered(live.submit(live.document("good.pdf", pages=1), tenant="acme"))
    delivered(live.submit(live.document("other.pdf", pages=16), tenant="zeta"))
    live.sandbox.configure(hold=True)
    bad = fail(live, live.submit(live.document("bad.pdf", pages=2), tenant="acme"), "not_required")
    running = reaches(live.submit(live.document("running.pdf", pages=4), tenant="acme"), "running")
    refunded = fail(live, live.submit(live.document("refunded.pdf", pages=8), tenant="acme"), "available")
    until(lambda: refunded.reload().record.refund == "submitted")

    payments = client.payments(tenant="acme")

    assert [(each["job"], each["tenant"]) for each in payments] == [
        (job.id, "acme") for job in (good, bad, running, refunded)
    ]
    assert [(each["name"], each["held"], each["spent"]) for each in client.tenants()] == [
        ("acme", 0, 7),
        ("zeta", 0, 16),
    ]
    (usage,) = client.usage(by="tenant", tenant="acme")
    assert [usage[column] for column in COLUMNS] == [15, 10, 8, 5]
    times = [None, *(each["paid_at"] for each in payments)]
    for period in ({"since": start, "until": end} for start in times for end in times):
        lines, totals = client.payments(tenant="acme", **period), client.usage(tenant="acme", **period)
        for column in COLUMNS:
            assert sum(line[column] for line in lines) == sum(total[column] for total in totals)
    assert client.payments(tenant="acme", after=payments[0]["id"], limit=2) == payments[1:3]
    with pytest.raises(NotFound):
        client.payments(after="none")
    printed = live.run("usage", "--payments", "--tenant", "acme", "--csv").stdout.lstrip("\ufeff")
    assert [row["billable_pages"] for row in csv.DictReader(io.StringIO(printed))] == ["1", "0", "4", "0"]

    client.forget(tenant="zeta")
    assert [each["name"] for each in client.tenants()] == ["acme"]
    assert [(each["tenant"], each["job"]) for each in client.payments() if each["charged_pages"] == 16] == [
        (None, None)
    ]


def test_a_rehearsal_meets_the_limits_and_uses_up_none(embedded):
    embedded.documents(3, pages=2)
    embedded.run("budget", "set", "arch", "4")
    embedded.run("tenant", "set", "acme", "--monthly-pages", "4")
    convert = ("convert", "in", "--to", "epub", "--out", "out", "--budget", "arch", "--tenant", "acme")

    def spent(*flags):
        budget, tenant = embedded.report("budget", "show", *flags)[0], embedded.report("tenant", "show", "acme", *flags)
        return budget["spent"], tenant["spent"]

    assert embedded.report(*convert, "--sandbox")["summary"]["counts"] == {"delivered": 2, "refused": 1}
    assert (spent(), spent("--sandbox")) == ((0, 0), (4, 4))
    assert embedded.report(*convert)["summary"]["counts"] == {"delivered": 2, "refused": 1}
    assert (spent(), embedded.sandbox.stats().pages_charged) == ((4, 4), 4)


@pytest.mark.parametrize("limit", [{"budget": "b"}, {"tenant": "acme"}], ids=["budget", "tenant"])
def test_a_refusal_names_the_batch_that_holds_the_pages(stack, limit):
    stack.client.set_budget("b", 6)
    stack.client.set_tenant("acme", monthly_pages=6)
    stack.submit_many(stack.documents(1, "small"), **limit)
    old = stack.submit_many(stack.documents(5, "old"), **limit)
    release = f"To release them: docferry cancel {old.id}"

    with pytest.raises(BudgetExceeded, match=f"Batch {old.id} holds 5 pages .* {release}"):
        stack.submit("new.pdf", **limit)
    assert (release in stack.run("budget", "show").stdout) == ("budget" in limit)

    old.cancel()
    assert stack.submit("new.pdf", **limit).status == "queued"


def test_a_refusal_names_no_batch_of_another_tenant(stack):
    stack.client.set_budget("shared", 1)
    stack.submit_many(1, budget="shared", tenant="other")

    with pytest.raises(BudgetExceeded, match=r"has 0 left\.$"):
        stack.submit(budget="shared", tenant="acme")


@pytest.mark.parametrize("key", [None, "order-17"])
def test_a_job_that_timed_out_unpaid_starts_again_with_a_longer_timeout(live, key):
    live.client.pause()
    job = failed(live.submit(start_timeout=0.1, idempotency_key=key), "start_timeout")
    live.client.resume()

    assert live.submit(start_timeout=0.1, idempotency_key=key).status == "failed"
    assert delivered(live.submit(start_timeout=60, idempotency_key=key)).id == job.id
    assert live.charges == 1


def test_a_refund_gives_back_only_to_the_month_and_the_budget_that_paid(bench):
    ledger, bench.vendor.refundable = bench.clockwork.ledger, {"task-0"}
    ledger.jobs.set_budget("team", 100)
    bench.submit("failing", pages=1, budget="team", tenant="acme")
    bench.run(2000)
    bench.end_tasks("failed")
    bench.run(15_000)
    bench.clockwork.advance(40 * DAY)
    for pages in (None, 100):
        ledger.jobs.set_budget("team", pages)
    bench.submit("later", pages=2, budget="team", tenant="acme")
    bench.run(2000)

    (refund,), _ = ledger.outbox.take({f"refund:{bench.account.id}": 9}, [])
    ledger.outbox.done(refund, Attempt("delivered", "Accepted."))

    for _ in ("as counted", "as rebuilt after a restart"):
        assert (ledger.spending.budgets()[0].spent, ledger.spending.tenant("acme").spent) == (2, 2)
        assert [each.refunded_pages for each in ledger.spending.usage("month", JobFilter())] == [1, 0]
        bench.clockwork.run += 1
        bench.clockwork.advance(1)
