"""Filters, usage, limits and erasure over HTTP."""

from tests.support.stack import delivered
from tests.web.calls import ok, refused


def test_a_tenant_is_limited_listed_totalled_and_erased(live, serve):
    api, tenant = serve(), "/v1/tenants/eu/acme"
    assert ok(api.get(tenant))["max_running"] is None
    ok(api.patch(tenant, json={"max_running": 1, "monthly_pages": 50}))
    assert ok(api.patch(tenant, json={"max_running": None}))["monthly_pages"] == 50
    refused(api.patch(tenant, json={"max_running": 0}), 422, "invalid_request", "max_running")
    refused(api.patch(tenant, json={"pages": 1}), 422, "invalid_request", "pages")
    job = delivered(live.submit(live.document(pages=2), tenant="eu/acme", metadata={"order": "a=b"}))
    upload = api.ended(ok(api.submit("other.pdf"), 201))

    for query in ("tenant=eu/acme", "metadata=order=a=b", "tenant=eu/acme&status=succeeded&since=2020-01"):
        (found,) = ok(api.get(f"/v1/jobs?{query}"))["items"]
        assert (found["id"], found["tenant"], found["charged_pages"]) == (job.id, "eu/acme", 2)
    refused(api.get("/v1/jobs?metadata=order"), 422, "invalid_request", "metadata")
    refused(api.get("/v1/usage?since=soon"), 422, "invalid_request", "since")
    (total,) = ok(api.get("/v1/usage?by=tenant&tenant=eu/acme"))["items"]
    assert (total["group"], total["charged_pages"], ok(api.get(tenant))["spent"]) == ("eu/acme", 2, 2)
    assert ok(api.get("/v1/tenants"))["items"] == [ok(api.get(tenant))]
    page = ok(api.get("/v1/payments?limit=1"))
    assert page["items"] == ok(api.get("/v1/payments?tenant=eu/acme"))["items"] == live.client.payments(limit=1)
    assert (page["items"][0]["job"], page["items"][0]["billable_pages"], total["billable_pages"]) == (job.id, 2, 2)
    page = ok(api.get(f"/v1/payments?limit=1&cursor={page['next_cursor']}"))
    assert ([each["job"] for each in page["items"]], page["next_cursor"]) == ([upload["id"]], None)

    assert [ok(api.delete(tenant))["jobs"] for _ in range(2)] == [1, 0]
    assert [ok(api.delete(f"/v1/jobs/{upload['id']}"))["jobs"] for _ in range(2)] == [1, 0]
    refused(api.get(upload["result_url"]), 404, "not_found")
    assert ok(api.get("/v1/jobs"))["items"] == []
    assert [total["group"] for total in ok(api.get("/v1/usage?by=tenant"))["items"]] == [None]
    refused(api.delete("/v1/tenants/"), 422, "invalid_request", "tenant")

    ok(api.put("/v1/budgets/team", json={"pages": 5}))
    assert [api.delete("/v1/budgets/team").status_code for _ in range(2)] == [204, 404]


def test_every_route_refuses_a_parameter_that_it_does_not_know(stack, serve):
    api = serve()
    for path, methods in ok(api.get("/openapi.json"))["paths"].items():
        for method in methods:
            answer = api.request(method, path.replace("{", "").replace("}", ""), params={"customer": "x"})
            refused(answer, 422, "invalid_request", "customer")
