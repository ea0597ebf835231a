"""Customers of one application, from Python and over HTTP."""

import hashlib
import json

import jsonschema
import pytest

from docferry import OutputConflict
from docferry.sandbox.samples import make_pdf
from tests.support.traces import names_and_logs
from tests.support.waiting import until
from tests.web.calls import ok, refused

TENANTS = ("acme-canary", "globex-canary")
PDF = make_pdf("the same contract")


@pytest.mark.parametrize("key", [None, "order-1"])
@pytest.mark.parametrize("over_http", [False, True])
def test_two_customers_with_the_same_file_share_nothing(stack, serve, receiver, key, over_http):
    api = serve()
    stack.add_worker()
    headers = key and {"Idempotency-Key": key}

    def submit(tenant):
        options, metadata = {"tenant": tenant, "webhook": receiver.url}, {"order": f"№ {tenant[0]}"}
        if over_http:
            return ok(api.submit(content=PDF, headers=headers, metadata=json.dumps(metadata), **options), 201)
        job = stack.submit(PDF, name="book.pdf", out=None, idempotency_key=key, metadata=metadata, **options)
        assert (job.repeated, job.already_there, job.tenant, job.metadata) == (False, False, tenant, metadata)
        return job.to_dict()

    # The second comes when the first has its result, which would otherwise be free to share.
    jobs = [api.ended(submit(tenant)) for tenant in TENANTS]
    until(lambda: len(receiver.events) == 2)

    assert stack.charges == 2
    for tenant, job, other in zip(TENANTS, jobs, jobs[::-1], strict=True):
        (event,) = (event["data"] for _, event in receiver.events if event["data"]["id"] == job["id"])
        for shown in (job, event):
            assert (shown["status"], shown["tenant"]) == ("succeeded", tenant)
            assert shown["metadata"] == {"order": f"№ {tenant[0]}"}
        assert ok(api.submit(content=PDF, headers=headers, tenant=tenant))["id"] == job["id"]
        told = repr([job, event])
        if key:
            conflict = api.submit("other.pdf", headers=headers, tenant=tenant)
            assert job["id"] in refused(conflict, 409, "idempotency_conflict", "Idempotency-Key")
            told += conflict.text
        assert [other[field] for field in ("id", "tenant", "remote_id") if other[field] in told] == []
    assert [each["event"] for each in jobs[1]["timeline"]] == [each["event"] for each in jobs[0]["timeline"]]
    assert "-canary" not in names_and_logs(stack)


def test_a_failure_a_batch_and_a_dry_run_say_nothing_of_another_customer(stack, serve):
    api, files, key = serve(), [("book.pdf", PDF)], {"Idempotency-Key": "import"}
    first = ok(api.submit_many(files, headers=key, tenant=TENANTS[0]), 201)
    ok(api.post(f"/v1/batches/{first['id']}/cancel"))

    plans = [ok(api.submit_many(files, "/v1/plans", tenant=tenant))["rows"][0] for tenant in TENANTS]
    second = ok(api.submit_many(files, headers=key, tenant=TENANTS[1]), 201)

    assert (plans[0]["action"], plans[1]["action"], plans[1]["reason"]) == ("refuse", "convert", None)
    assert (second["rows"][0]["outcome"], second["rows"][0]["error"]) == ("queued", None)
    assert second["id"] != first["id"]
    assert "-canary" not in names_and_logs(stack)
    refused(api.submit(tenant=""), 422, "invalid_request", "tenant")
    refused(api.submit_many(files, tenant="x" * 129), 422, "invalid_request", "tenant")
    for metadata in ("order=1", "[]", '{"order": 1}', "[" * 50_000):
        refused(api.submit(metadata=metadata), 422, "invalid_request", "metadata")


def test_in_a_shared_folder_a_customer_neither_hears_of_anothers_job_nor_stops_it(stack):
    first = stack.submit(PDF, name="book.pdf", tenant=TENANTS[0])

    for content in (PDF, make_pdf("another")):
        for overwrite in (False, True):
            with pytest.raises(OutputConflict) as raised:
                stack.submit(content, name="book.pdf", tenant=TENANTS[1], overwrite=overwrite)
            assert raised.value.message == f"{stack.out}/book is taken. Choose another folder."
    assert first.reload().status == "queued"


def test_jobs_without_a_tenant_have_the_ids_of_the_first_release(stack, serve):
    def digest(*parts, length=16):
        return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:length]

    api, account, sha256 = serve(), stack.client.account().id, hashlib.sha256(PDF).hexdigest()
    wanted = '{"rendering": "source", "to": "markdown"}'

    def job_id(place):
        return digest(account, digest(sha256, wanted, str(place)))

    def in_store(*names):
        request = json.dumps([[part for name in names for part in (name, sha256)], [wanted]])
        return stack.home / "store/results" / digest(account, "request", request, length=32)

    assert stack.submit(PDF, name="book.pdf").id == job_id(stack.out / "book")
    assert ok(api.submit(content=PDF), 201)["id"] == job_id(in_store("book.pdf") / "book.zip")
    rows = ok(api.submit_many([("a.pdf", PDF), ("b.pdf", PDF)]), 201)["rows"]
    assert [row["job"] for row in rows] == [job_id(in_store("a.pdf", "b.pdf") / f"{name}.zip") for name in "ab"]
    keyed = stack.client.get(ok(api.submit(content=PDF, headers={"Idempotency-Key": "k"}), 201)["id"])
    assert keyed.id == digest(account, "key", "k")
    ledger_id = stack.client.ledger.stores.ledger_id()
    assert keyed.record.target == f"{ledger_id}-{digest(account, 'key', 'k', length=32)}/book.zip"


def test_webhooks_are_as_the_openapi_file_describes_them(stack, serve, receiver):
    api = serve()
    described = ok(api.get("/openapi.json"))
    api.submit_many([("a.pdf", PDF), ("empty.pdf", b"")], webhook=receiver.url, tenant="t", metadata='{"a": "b"}')
    stack.submit(webhook=receiver.url).cancel()
    stack.add_worker()
    until(lambda: len(receiver.events) == 3)

    assert {event["type"] for _, event in receiver.events} == {"job.succeeded", "job.cancelled", "batch.succeeded"}
    # So that a field which is sent and not described fails too.
    schemas = {
        name: each | {"additionalProperties": False} for name, each in described["components"]["schemas"].items()
    }
    for _, event in receiver.events:
        body = described["webhooks"][event["type"].partition(".")[0]]["post"]["requestBody"]
        jsonschema.validate(event, body["content"]["application/json"]["schema"] | {"components": {"schemas": schemas}})
