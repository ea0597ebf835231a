"""What a generated client relies on."""

from openapi_spec_validator import validate

from docferry.sandbox.samples import make_pdf
from tests.support.waiting import until
from tests.web.calls import ok, refused


def test_paging_goes_on_after_the_last_of_a_page_is_erased(serve):
    api = serve()
    for tenant in "abc":
        ok(api.submit_many([("book.pdf", make_pdf(tenant))], tenant=tenant), 201)
    listed = {path: ok(api.get(path))["items"] for path in ("/v1/jobs", "/v1/batches")}
    cursors = {path: ok(api.get(path, params={"limit": 2}))["next_cursor"] for path in listed}

    ok(api.delete("/v1/tenants/b"))

    for path, items in listed.items():
        page = ok(api.get(path, params={"cursor": cursors[path]}))
        assert ([each["id"] for each in page["items"]], page["next_cursor"]) == ([items[2]["id"]], None)


def test_the_openapi_file_declares_what_is_answered_and_a_job_has_one_shape(stack, serve, receiver):
    api = serve()
    stack.add_worker()
    described = ok(api.get("/openapi.json"))
    validate(described)
    schemas, paths = described["components"]["schemas"], described["paths"]
    created = api.submit(webhook=receiver.url, metadata='{"order": "1"}')
    job = api.ended(ok(created, 201))

    assert until(lambda: receiver.events)[0][1]["data"] == job
    assert job.keys() == stack.client.get(job["id"]).to_dict().keys() == schemas["Job"]["properties"].keys()
    assert schemas["JobEvent"]["properties"]["data"] == {"$ref": "#/components/schemas/Job"}

    conflict = api.submit(metadata='{"order": "2"}')
    assert "idempotency key of its own" in refused(conflict, 409, "metadata_conflict", "metadata")
    own_key = api.ended(ok(api.submit(metadata='{"order": "2"}', headers={"Idempotency-Key": "2"}), 201))
    assert (own_key["status"], stack.charges) == ("succeeded", 1)

    submit, result = paths["/v1/jobs"]["post"]["responses"], paths["/v1/jobs/{job_id}/result"]["get"]["responses"]
    assert "Location" in submit["201"]["headers"].keys() & submit["200"]["headers"].keys()
    assert "metadata_conflict" in submit["409"]["description"]
    assert {"metadata_conflict", "not_a_document", "result_gone"} < set(schemas["ErrorCode"]["enum"])
    for status in ("200", "206"):
        assert result[status]["content"]["application/zip"]["schema"] == {"type": "string", "format": "binary"}
    statuses = {status for methods in paths.values() for each in methods.values() for status in each["responses"]}
    assert all(status.isdigit() for status in statuses)
