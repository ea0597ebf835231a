"""Carries a submitter's OpenTelemetry trace through a job. Those who don't use OpenTelemetry never load it."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from docferry.errors import ConfigurationError

# The W3C headers `traceparent` and `tracestate`. Baggage is left out: it has no bounds, and can name a customer.
Trace = Mapping[str, str]


def current() -> Trace | None:
    """The caller's active trace. A program that hasn't imported OpenTelemetry has none."""
    return _spans().current() if "opentelemetry.trace" in sys.modules else None


def prepare() -> None:
    """For a worker that starts. Raises if it is told to export spans and can't."""
    if names := _exporters():
        try:
            _spans().export_to(names)
        except ImportError as error:
            message = f"OTEL_TRACES_EXPORTER is set, but {error.name} is missing. Install opentelemetry-sdk."
            raise ConfigurationError(message, field="OTEL_TRACES_EXPORTER") from None


@contextmanager
def span(name: str, parent: Trace | None, attributes: Mapping[str, str]) -> Iterator[Trace | None]:
    """Yields the trace to pass on: the new span's, or the parent's where no spans are recorded."""
    if parent and "opentelemetry.trace" in sys.modules:
        with _spans().span(name, parent, attributes) as own:
            yield own
    else:
        yield parent


def mark_failed(trace: Trace | None, code: str) -> None:
    """Inside the `span` that yielded `trace`, for a failure that is no exception."""
    if trace and "opentelemetry.trace" in sys.modules:
        _spans().mark_failed(code)


def flush() -> None:
    """For a pool process that ends, since it runs no exit handlers."""
    if _exporters():
        _spans().flush()


def _exporters() -> list[str]:
    names = map(str.strip, os.environ.get("OTEL_TRACES_EXPORTER", "").split(","))
    return [name for name in names if name not in ("", "none")]


def _spans() -> Any:
    return import_module("docferry.monitoring.spans")
