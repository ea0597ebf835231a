"""A submitter's trace, followed through real workers to a collector, a webhook and a callback."""

import asyncio
import json
import subprocess
import sys
from contextlib import closing

import pytest
from celery import Celery
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider

from docferry import AsyncClient
from tests.notify.receiver import SECRET, Receiver
from tests.support.stack import delivered
from tests.support.waiting import until

TRACER = TracerProvider().get_tracer("shop")
STEPS = {f"docferry.{name}" for name in ("create", "upload", "launch", "poll", "download")}


@pytest.fixture
def receiver(stack):
    stack.env |= {"DOCFERRY_WEBHOOK_SECRET": SECRET, "DOCFERRY_ALLOW_PRIVATE_URLS": "1"}
    with closing(Receiver()) as receiver:
        yield receiver


def exported(collector):
    requests = [ExportTraceServiceRequest.FromString(each.body) for each in collector.requests]
    scopes = [scope for request in requests for resource in request.resource_spans for scope in resource.scope_spans]
    return [span for scope in scopes for span in scope.spans]


def ids(span):
    return f"{span.context.trace_id:032x}", f"{span.context.span_id:016x}"


def parent_in(headers):
    return tuple(headers["traceparent"].split("-")[1:3])


def callback(stack):
    return Celery(broker=stack.redis.url, set_as_current=False).signature("shop.done", queue="shop")


def next_callback_headers(stack):
    return json.loads(until(lambda: stack.redis.client.rpop("shop")))["headers"]


def test_a_trace_goes_through_the_steps_the_webhook_and_the_callback(stack, receiver):
    with closing(Receiver()) as collector:
        stack.add_worker(
            OTEL_TRACES_EXPORTER="otlp", OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=collector.url, OTEL_BSP_SCHEDULE_DELAY=50
        )
        delivered(stack.submit("untraced.pdf"))
        stack.sandbox.inject("launch", "status", status=503)
        receiver.answers = [503]
        with TRACER.start_as_current_span("view") as view:
            job = stack.submit("secret.pdf", webhook=receiver.url, on_done=callback(stack), tenant="secret")
        delivered(job)
        until(lambda: {each.name for each in exported(collector)} == STEPS | {"docferry.webhook", "docferry.callback"})
        until(lambda: sum(each.name == "docferry.webhook" for each in exported(collector)) == 2)
        spans = exported(collector)

    def named(name):
        return sorted((each for each in spans if each.name == name), key=lambda each: each.start_time_unix_nano)

    def own(name):
        return [(each.trace_id.hex(), each.span_id.hex()) for each in named(name)]

    assert {(each.trace_id.hex(), each.parent_span_id.hex()) for each in spans} == {ids(view)}
    assert {each.attributes[0].value.string_value for each in spans} == {job.id}
    assert [parent_in(each.headers) for each in receiver.requests] == own("docferry.webhook")
    assert [parent_in(next_callback_headers(stack))] == own("docferry.callback")
    assert [each.status.code == each.status.STATUS_CODE_ERROR for each in named("docferry.webhook")] == [True, False]
    assert not any(b"secret" in each.body for each in collector.requests)


def test_a_failed_step_has_its_errors_code_and_a_stopping_worker_sends_its_spans(stack):
    with closing(Receiver()) as collector:
        endpoint = {"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": collector.url, "OTEL_BSP_SCHEDULE_DELAY": 600_000}
        worker = stack.add_worker(OTEL_TRACES_EXPORTER="otlp", **endpoint)
        stack.sandbox.configure(credit=0)
        with TRACER.start_as_current_span("view"):
            stack.submit()
        until(lambda: "launch: OOMOL_INSUFFICIENT_CREDIT" in worker.logs())
        worker.terminate()
        launch = next(each for each in exported(collector) if each.name == "docferry.launch")
    assert {each.key: each.value.string_value for each in launch.attributes}[
        "error.type"
    ] == "OOMOL_INSUFFICIENT_CREDIT"


def test_a_worker_that_exports_nothing_passes_each_submitters_trace_on(stack, receiver):
    stack.add_worker()
    with TRACER.start_as_current_span("first") as first:
        stack.submit_many(1, webhook=receiver.url)
    assert parent_in(until(lambda: receiver.requests)[0].headers) == ids(first)

    with TRACER.start_as_current_span("repeat") as repeat:
        assert stack.submit("doc-0000.pdf", on_done=callback(stack)).repeated
    assert parent_in(next_callback_headers(stack)) == ids(repeat)

    stack.submit("doc-0000.pdf", on_done=callback(stack))
    assert "traceparent" not in next_callback_headers(stack)


def test_only_a_job_with_a_trace_grows_and_it_stays_in_its_first(stack):
    assert "trace" not in json.loads(stack.redis.client.get(f"docferry:job:{stack.submit().id}"))

    async def submit():
        async with AsyncClient(settings=stack.client.settings) as client:
            return await client.submit(stack.document(), to="markdown", out=stack.out)

    with TRACER.start_as_current_span("first") as first:
        asyncio.run(submit())
    with TRACER.start_as_current_span("second"):
        assert parent_in(stack.submit().record.trace) == ids(first)


def test_a_program_without_opentelemetry_submits_and_passes_traces_on(stack):
    program = f"""
import sys
sys.modules["opentelemetry"] = None
from docferry import Client
from docferry.monitoring import tracing
import docferry.workers.celery_app
tracing.prepare()
Client().submit({str(stack.document())!r}, to="markdown", out="out")
with tracing.span("step", {{"traceparent": "of another submitter"}}, {{}}) as trace:
    print(trace, "docferry.monitoring.spans" in sys.modules)
"""
    printed = subprocess.check_output([sys.executable, "-c", program], env=stack.environment(), text=True)
    assert printed == "{'traceparent': 'of another submitter'} False\n"


def test_a_worker_without_the_exporter_that_it_is_to_use_says_so(stack):
    worker = stack.add_worker(OTEL_TRACES_EXPORTER="pigeon")
    until(lambda: "OTEL_TRACES_EXPORTER asks for pigeon, which isn't installed" in worker.logs())
