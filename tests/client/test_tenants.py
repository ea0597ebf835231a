"""Finding, usage, erasure and limits, as an application and an operator use them."""

import asyncio
import csv
import io
import json
from datetime import UTC, datetime, timedelta

import pytest

from docferry import AsyncClient, BudgetExceeded, DocferryError, InvalidRequest, NotFound
from docferry.local.embedded import services
from docferry.sandbox.samples import make_pdf
from docferry.settings import Settings
from tests.ledger.test_stored_format import dump
from tests.support.stack import delivered, reaches
from tests.support.waiting import until


def upload(stack, name, folder=None, **options):
    """With its result in the store."""
    out = stack.home / "store" / "results" / (folder or name.encode().hex())
    return stack.submit(make_pdf("text", pages=len(name) % 3 + 1), name=name, out=out, temporary_out=True, **options)


def traces(stack, word):
    """The Redis keys and the store's files whose names or contents hold the word."""
    keys = [key for key, value in dump(stack.redis.client).items() if word in key + json.dumps(value)]
    paths = (stack.home / "store").rglob("*")
    return keys + [
        path for path in paths if word in path.name or (path.is_file() and word.encode() in path.read_bytes())
    ]


def stored(stack, folder):
    return [path for path in (stack.home / "store" / folder).rglob("*") if path.is_file() and "from-" not in path.name]


def test_jobs_are_found_by_their_labels_and_times(stack):
    client = stack.client
    first = stack.submit("a.pdf", tenant="acme", metadata={"order": "42", "plan": "pro"})
    other = stack.submit("b.pdf", tenant="zeta", metadata={"plan": "pro"})
    batch = stack.submit_many(2, tenant="acme")

    def ids(**filters):
        return [job.id for job in client.jobs(**filters)]

    batched = [job.id for job in reversed(batch.jobs)]
    assert (first.tenant, first.metadata, first.budget) == ("acme", {"order": "42", "plan": "pro"}, None)
    assert abs(first.created_at - datetime.now(UTC)) < timedelta(minutes=5)
    assert ids(tenant="acme") == [*batched, first.id]
    assert ids(tenant="acme", after=batched[0], limit=1) == batched[1:]
    assert ids(metadata={"plan": "pro"}) == [other.id, first.id]
    assert ids(batch=batch.id) == batched
    assert ids(since=first.created_at, until="2999-01", tenant="zeta") == [other.id]
    assert ids(until=first.created_at) == ids(tenant="nobody") == []
    assert [job["id"] for job in stack.report("jobs", "--tenant", "acme", "--metadata", "plan=pro")] == [first.id]
    for bad in ({"tenant": ""}, {"since": "yesterday"}, {"until": 5}, {"metadata": {"order": 42}}):
        with pytest.raises(InvalidRequest) as refusal:
            client.jobs(**bad)
        assert [refusal.value.field] == list(bad)
    with pytest.raises(TypeError, match="customer"):
        client.jobs(customer="acme")
    with pytest.raises(NotFound):
        client.jobs(batch="")


def test_a_repeat_adds_metadata_and_is_refused_if_it_would_change_any(stack):
    source = stack.document()
    job = stack.submit(source, metadata={"order": "42"})

    assert stack.submit(source, metadata={"plan": "pro"}).metadata == {"order": "42", "plan": "pro"}
    assert [found.id for found in stack.client.jobs(metadata={"plan": "pro"})] == [job.id]
    for metadata in ({"order": "43"}, {f"key{number}": "" for number in range(15)}):
        with pytest.raises(DocferryError) as refusal:
            stack.submit(source, metadata=metadata)
        assert (refusal.value.code, refusal.value.field) == ("metadata_conflict", "metadata")
    assert stack.submit(source).metadata == {"order": "42", "plan": "pro"}


def test_usage_adds_up_what_was_charged(live):
    client, source = live.client, live.document(pages=3)
    client.set_budget("team", 100)
    payer = delivered(live.submit(source, tenant="=acme", budget="team"))
    sharer = delivered(live.submit(source, tenant="=acme", out=live.folder / "other"))
    plain = delivered(live.submit(live.document("plain.pdf", pages=2)))

    def pages(**options):
        return [(total["group"], total["charged_pages"]) for total in client.usage(**options)]

    assert [job.charged_pages for job in (payer, sharer, plain)] == [3, 0, 2]
    assert pages(by="tenant") == [("=acme", 3), (None, 2)]
    assert pages(by="budget") == [("team", 3), (None, 2)]
    assert pages(by="budget", since=plain.created_at) == [(None, 2)]
    assert pages(by="budget", until=plain.created_at) == pages(by="budget", tenant="=acme") == [("team", 3)]
    for by, form in (("day", "%Y-%m-%d"), ("month", "%Y-%m")):
        assert pages(by=by)[0][0] in {job.created_at.strftime(form) for job in (payer, sharer)}
        assert sum(count for _, count in pages(by=by)) == live.sandbox.stats().pages_charged
    run = live.run("usage", "--by", "tenant", "--csv")
    rows = list(csv.DictReader(io.StringIO(run.stdout.lstrip("\ufeff"))))
    assert [(row["tenant"], row["charged_pages"]) for row in rows] == [("'=acme", "3"), ("", "2")]
    assert "translated" in run.stderr
    assert live.run("usage", "--by", "year").returncode == 2


def test_forgetting_a_tenant_leaves_no_name_and_spares_the_others(live):
    client = live.client
    client.set_tenant("secret-co", max_running=1)
    spared = delivered(upload(live, "kept.pdf", tenant="other"))
    delivered(upload(live, "secret-1.pdf", tenant="secret-co", metadata={"who": "secret"}))
    own = delivered(live.submit("secret-2.pdf", tenant="secret-co"))
    live.sandbox.configure(hold=True)
    reaches(upload(live, "secret-33.pdf", tenant="secret-co"), "running")
    upload(live, "secret-444.pdf", tenant="secret-co")
    live.submit_many([("secret-broken.pdf", b"no PDF")], tenant="secret-co")

    erasure = live.report("forget", "--tenant", "secret-co")

    assert (erasure["jobs"], erasure["running"], erasure["pending"]) == (4, 1, 0)
    assert erasure["folders"] == [str(live.out)]
    assert traces(live, "secret") == stored(live, "sources") == []
    assert len(live.status.holders) == 1
    live.sandbox.finish()
    until(lambda: not live.status.unfinished)
    assert (live.status.holders, live.charges, traces(live, "secret")) == ([], 4, [])
    assert {path.parent.name for path in stored(live, "kept")} == {spared.record.conversion}
    assert [job.id for job in client.jobs()] == [spared.id]
    assert own.output.exists()
    assert spared.output.exists()
    assert [total["group"] for total in client.usage(by="tenant")] == ["other", None]
    assert sum(total["charged_pages"] for total in client.usage()) == live.sandbox.stats().pages_charged
    again = live.run("forget", "--tenant", "secret-co").stdout
    assert again.startswith("Erased 0 jobs.")
    assert "the service's copy" in again


def test_a_deleted_job_takes_only_its_own_files_and_cannot_be_restored(live):
    gone, neighbour = (delivered(upload(live, name, "shared")) for name in ("secret.pdf", "kept.pdf"))

    assert gone.delete()["jobs"] == 1

    assert traces(live, "secret") == []
    assert {path.parent.name for path in stored(live, "kept")} == {neighbour.record.conversion}
    assert neighbour.output.exists()
    assert gone.delete()["jobs"] == 0
    with pytest.raises(NotFound):
        gone.retry()
    neighbour.delete()
    assert stored(live, "results") == stored(live, "kept") == []
    assert delivered(upload(live, "secret.pdf", "shared")).charged_pages == gone.pages


def test_deleting_a_cancelled_job_spares_the_result_that_another_put_in_its_place(stack):
    cancelled = upload(stack, "book.pdf")
    cancelled.cancel()
    stack.add_worker()
    other = delivered(upload(stack, "book.pdf", tenant="other"))

    cancelled.delete()

    assert other.output.exists()


def test_files_that_the_caller_cannot_reach_are_deleted_by_a_worker(stack):
    worker = stack.add_worker()
    job = delivered(upload(stack, "secret.pdf", tenant="secret-co"))
    worker.teardown()
    elsewhere = stack.new_client(DOCFERRY_STORE=stack.folder / "another-store")

    assert elsewhere.forget(job.id)["pending"] == 1

    assert job.output.exists()
    stack.add_worker()
    until(
        lambda: not stack.redis.client.exists("docferry:erasures") and not any((stack.home / "store/kept").glob("*/*"))
    )
    assert stored(stack, "results") == []


def test_status_names_an_erasure_that_no_worker_can_finish_until_the_store_is_back(live):
    live.client.pause()
    job = upload(live, "secret.pdf", tenant="secret-co")
    sources = live.home / "store" / "sources"
    unmounted = sources.rename(live.folder / "unmounted")
    assert live.client.forget(job.id)["pending"] == 1
    live.client.resume()
    assert live.status.causes == []

    for entry in live.redis.client.zrange("docferry:erasures", 0, -1):
        live.redis.client.zincrby("docferry:erasures", -45_000, entry)
    check = live.run("status", "--check")
    assert (check.returncode, str(sources) in check.stdout, "secret" in check.stdout) == (1, True, False)
    assert [cause.code for cause in live.status.causes] == ["erasures_failing"]
    assert live.status.deliveries_stuck == {"erasure"}

    unmounted.rename(sources)
    assert live.client.forget(job.id)["pending"] == 0
    assert (live.status.causes, list(sources.iterdir())) == ([], [])


def test_files_left_by_an_interrupted_erasure_go_at_the_next_but_a_new_jobs_result_stays(live):
    job = delivered(upload(live, "book.pdf"))
    live.client.ledger.erasures.erase([job.id])
    again = delivered(upload(live, "book.pdf"))

    live.client.forget("unknown")

    assert not live.redis.client.exists("docferry:erasures")
    assert again.output.exists()


def test_the_asyncio_client_erases_a_cancelled_jobs_upload(stack):
    async def use(client):
        job = await client.submit(make_pdf("text"), name="secret.pdf", to="epub", out=stack.out, tenant="acme")
        await job.cancel()
        assert len(stored(stack, "sources")) == 1
        assert (await job.delete())["jobs"] == 1
        assert await client.jobs(tenant="acme") == await client.usage() == []
        for call in (client.forget(), client.forget(job.id, tenant="acme"), client.forget(tenant="")):
            with pytest.raises(InvalidRequest):
                await call

    asyncio.run(use(AsyncClient(settings=stack.client.settings)))
    assert stored(stack, "sources") == traces(stack, "secret.pdf") == []


def test_a_tenants_limits_are_set_and_read_on_the_command_line(stack):
    assert stack.client.tenant("acme")["monthly_pages"] is None
    assert stack.redis.client.keys("docferry:tenant:*") == []
    stack.run("tenant", "set", "acme", "--max-running", "2", "--monthly-pages", "3")
    stack.submit(stack.document(pages=2), tenant="acme")
    with pytest.raises(BudgetExceeded):
        stack.submit(stack.document("more.pdf", pages=2), tenant="acme")

    assert stack.report("tenant", "set", "acme", "--max-running", "none")["max_running"] is None
    assert stack.run("tenant", "show", "acme").stdout.split("\n")[1].split() == ["acme", "none", "3", "2", "0"]
    assert stack.report("tenant", "set", "acme", "--max-running", "few")["error"]["field"] == "max_running"


def test_a_budget_can_be_deleted_while_jobs_hold_pages_in_it(stack):
    client = stack.client
    client.set_budget("team", 10)
    first, second, third = (stack.submit(source, budget="team") for source in stack.documents(3, pages=2))
    third.cancel()

    assert stack.run("budget", "delete", "team").returncode == 0

    assert client.budgets() == []
    for refused in (lambda: stack.submit("new.pdf", budget="team"), lambda: third.retry(pay=True)):
        with pytest.raises(DocferryError, match="no budget named team"):
            refused()
    first.cancel()
    assert client.set_budget("team", 5)["left"] == 3
    client.delete_budget("team")
    stack.add_worker()
    delivered(second)
    assert stack.redis.client.keys("docferry:budget*") == []
    assert [(total["group"], total["charged_pages"]) for total in client.usage(by="budget")] == [("team", 2)]
    with pytest.raises(NotFound):
        client.delete_budget("team")


def test_erasing_a_tenant_takes_it_out_of_the_embedded_redis_log(embedded):
    def files_with(word):
        return [path for path in embedded.home.rglob("*") if path.is_file() and word in path.read_bytes()]

    with services(Settings.load()):
        embedded.submit(tenant="ada-lovelace")
        assert files_with(b"ada-lovelace")
        embedded.client.forget(tenant="ada-lovelace")
        assert files_with(b"ada-lovelace") == []
