"""All that docferry uses of OpenTelemetry. Only `tracing` loads this, and only where OpenTelemetry is in use."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from docferry.conversion import Trouble
from docferry.errors import ConfigurationError, DocferryError

_FLUSH_MILLISECONDS = 2000
_W3C = TraceContextTextMapPropagator()
_exporters: list[Any] = []


def current() -> dict[str, str] | None:
    headers: dict[str, str] = {}
    _W3C.inject(headers)
    return headers or None


@contextmanager
def span(name: str, parent: Mapping[str, str], attributes: Mapping[str, str]) -> Iterator[dict[str, str] | None]:
    tracer, context = _provider(os.getpid()).get_tracer("docferry"), _W3C.extract(parent, Context())
    # An exception's words can name a document, so only its code is recorded.
    with tracer.start_as_current_span(
        name, context, trace.SpanKind.CONSUMER, attributes, record_exception=False, set_status_on_exception=False
    ):
        try:
            yield current()
        except BaseException as raised:
            error = raised.error if isinstance(raised, Trouble) else raised
            mark_failed(error.code if isinstance(error, DocferryError) else type(error).__name__)
            raise


def mark_failed(code: str) -> None:
    trace.get_current_span().set_attribute("error.type", code)
    trace.get_current_span().set_status(trace.StatusCode.ERROR)


def export_to(names: Sequence[str]) -> None:
    import_module("opentelemetry.sdk.trace.export")
    _exporters[:] = map(_exporter_named, names)


def flush() -> None:
    _provider(os.getpid()).force_flush(_FLUSH_MILLISECONDS)


def _exporter_named(name: str) -> Any:
    # gRPC, the other form of OTLP, doesn't survive a fork.
    name = "otlp_proto_http" if name == "otlp" else name
    for entry in entry_points(group="opentelemetry_traces_exporter", name=name):
        return entry.load()
    raise ConfigurationError(
        f"OTEL_TRACES_EXPORTER asks for {name}, which isn't installed. "
        "For otlp, install opentelemetry-exporter-otlp-proto-http.",
        field="OTEL_TRACES_EXPORTER",
    )


@cache
def _provider(pid: int) -> Any:
    """Each process has its own, since an exporter's connections can't be shared across a fork."""
    if not _exporters:
        return trace.get_tracer_provider()
    sdk, export = import_module("opentelemetry.sdk.trace"), import_module("opentelemetry.sdk.trace.export")
    provider = sdk.TracerProvider()
    for exporter in _exporters:
        provider.add_span_processor(export.BatchSpanProcessor(exporter()))
    return provider
