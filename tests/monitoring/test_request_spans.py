"""What FastAPI records of the job API's requests."""

import json
from contextlib import closing

import httpx
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from docferry.sandbox.samples import make_pdf
from tests.notify.receiver import Receiver
from tests.support.stack import address_of

SECRET = "canary-0123456789abcdef"
TRACE_ID = "ab" * 16


def test_no_span_holds_a_secret_or_a_name_and_a_submit_keeps_its_trace(stack):
    with closing(Receiver()) as collector:
        exporting = {"FASTAPI_OTEL_AUTO_CONFIGURE": "true", "OTEL_EXPORTER_OTLP_ENDPOINT": collector.url}
        server = stack.start("serve", "--port", "0", DOCFERRY_INBOUND_SECRET=SECRET, **exporting)
        with httpx.Client(base_url=address_of(server), trust_env=False) as api:
            form, parent = {"to": "epub", "tenant": "canary"}, {"traceparent": f"00-{TRACE_ID}-{'cd' * 8}-01"}
            job = api.post("/v1/jobs", data=form, files={"file": ("canary.pdf", make_pdf("a"))}, headers=parent).json()
            answers = [
                api.post("/v1/jobs", data=form, files={"file": ("canary.pdf", b"no PDF")}),
                api.post("/v1/jobs", data=form | {"priority": "canary"}),
                api.post(f"/hooks/refabric/{SECRET}", json={}),
                api.post(f"/hook/refabric/{SECRET}", json={}),
                api.get("/v1/tenants/canary"),
                api.get("/v1/jobs?tenant=canary"),
                api.get(f"/v1/jobs/{job['id']}/result/canary.png"),
            ]
        server.terminate()

    assert [each.status_code for each in answers[2:6]] == [204, 404, 200, 200]
    assert [each.body for each in collector.requests if b"canary" in each.body] == []
    traces = [ExportTraceServiceRequest.FromString(each.body) for each in collector.requests if "traces" in each.path]
    assert "POST /v1/jobs" in str(traces)
    assert TRACE_ID in json.dumps(stack.client.get(job["id"]).record.trace)
