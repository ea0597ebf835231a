"""What the OpenAPI file says beyond the routes, above all the webhooks that workers send."""

from functools import cache
from typing import Any, Literal

from fastapi import FastAPI
from pydantic import Field

from docferry.model.reports import BatchReport, Report, SummaryReport, Time
from docferry.web.problems import describe_codes
from docferry.web.shapes import Job

_HEADERS = {
    "webhook-id": "The same for every attempt. Use it to drop repeats.",
    "webhook-timestamp": "When this attempt was made, in Unix seconds.",
    "webhook-signature": "As Standard Webhooks specifies, with DOCFERRY_WEBHOOK_SECRET.",
}


class JobEvent(Report):
    """A job has ended."""

    type: Literal["job.succeeded", "job.failed", "job.cancelled"]
    timestamp: Time
    data: Job


class EndedBatchSummary(SummaryReport):
    warnings_omitted: int = Field(description="Missing outputs beyond those that `warnings` lists.")


class EndedBatch(BatchReport):
    summary: EndedBatchSummary


class BatchEvent(Report):
    """A batch has ended."""

    type: Literal["batch.succeeded", "batch.failed"]
    timestamp: Time
    data: EndedBatch


def describe_in(app: FastAPI) -> None:
    """FastAPI's own `webhooks` would describe what these reports are read from, and not what is sent."""
    of_routes = app.openapi

    @cache
    def openapi() -> dict[str, Any]:
        document = of_routes()
        schemas = document["components"]["schemas"]
        for name, event in {"job": JobEvent, "batch": BatchEvent}.items():
            schema = event.model_json_schema(mode="serialization", ref_template="#/components/schemas/{model}")
            for title, each in (schema.pop("$defs") | {event.__name__: schema}).items():
                schemas.setdefault(title, each)
            document.setdefault("webhooks", {})[name] = {"post": _operation(name, event)}
        describe_codes(schemas)
        # Generators of clients know a file by its format, which FastAPI leaves out.
        schemas["JobForm"]["properties"]["file"]["anyOf"][0]["format"] = "binary"
        schemas["BatchForm"]["properties"]["file"]["items"]["format"] = "binary"
        return document

    app.openapi = openapi  # type: ignore[method-assign]


def _operation(name: str, event: type[Report]) -> dict[str, Any]:
    body = {"application/json": {"schema": {"$ref": f"#/components/schemas/{event.__name__}"}}}
    return {
        "operationId": f"{name}_ended",
        "summary": event.__doc__,
        "parameters": [
            {"name": header, "in": "header", "required": True, "description": meaning, "schema": {"type": "string"}}
            for header, meaning in _HEADERS.items()
        ],
        "requestBody": {"required": True, "content": body},
        "responses": {"2XX": {"description": "Delivered. After 408, 429 or 5xx it is sent again."}},
    }
