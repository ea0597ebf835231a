"""Every error as an HTTP answer: its status, and the one shape."""

import logging
from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from docferry.errors import ConfigurationError, DocferryError, InvalidDocument, InvalidRequest
from docferry.model.text import printable
from docferry.web.shapes import Problem

log = logging.getLogger("docferry")

type Responses = dict[int | str, dict[str, Any]]

_REFUSED_DOCUMENT = (
    "source_missing source_unreadable source_empty source_too_large batch_too_large source_too_complex not_a_document "
    "source_damaged source_nonstandard password_required no_content content_embedded source_incomplete "
    "check_unavailable"
)
# An error of Starlette's gets the first code of its status.
CODES = {
    400: "invalid_request",
    401: "unauthorized",
    402: "budget_exceeded payment_required",
    403: "forbidden",
    404: "not_found",
    405: "method_not_allowed",
    408: "request_timeout",
    409: "idempotency_conflict metadata_conflict output_conflict already_redone "
    "no_api_key not_finished result_elsewhere",
    410: "result_gone",
    413: "request_too_large",
    416: "range_not_satisfiable",
    422: f"invalid_request unknown_budget unknown_account {_REFUSED_DOCUMENT}",
    500: "internal_error",
    503: "ledger_unavailable ledger_full storage_unavailable configuration",
}
_STATUS_BY_CODE = {code: status for status, codes in CODES.items() for code in codes.split()}
_HEADERS_BY_STATUS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "5"}}


def problems(*statuses: int) -> Responses:
    return {each: {"model": Problem, "description": f"Codes: {', '.join(CODES[each].split())}."} for each in statuses}


PROBLEMS, WITH_BODY = problems(401, 403, 404, 422, 500, 503), problems(400, 408, 413)


def describe_codes(schemas: dict[str, Any]) -> None:
    schemas["ErrorCode"] = {"type": "string", "title": "ErrorCode", "enum": list(_STATUS_BY_CODE)}
    schemas["Error"]["properties"]["code"] = {
        "anyOf": [{"$ref": "#/components/schemas/ErrorCode"}, {"type": "string"}],
        "description": "A job's error may have another code, such as the service's own. Its result then gets 409.",
    }


def _status_of(error: DocferryError) -> int:
    if isinstance(error, InvalidRequest | InvalidDocument):
        return 422
    # As a job's error, a document's fault or an outage is no fault of this request or this moment.
    if error.code in _STATUS_BY_CODE and error.code not in f"{_REFUSED_DOCUMENT} {CODES[503]}".split():
        return _STATUS_BY_CODE[error.code]
    return 503 if error.retryable or isinstance(error, ConfigurationError) else 409


def _answer(error: DocferryError, status: int, headers: Mapping[str, str] | None = None) -> JSONResponse:
    problem = Problem.of({"error": error})
    return JSONResponse(problem.model_dump(), status, headers or _HEADERS_BY_STATUS.get(status))


def answer_errors(app: FastAPI) -> None:
    @app.exception_handler(DocferryError)
    async def refused(request: Request, error: DocferryError) -> JSONResponse:
        status = _status_of(error)
        if status >= 500:
            log.warning("A request failed: %s", error)
        return _answer(error, status)

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> JSONResponse:
        first = error.errors()[0]
        field = printable(next((part for part in first["loc"][1:] if isinstance(part, str)), "body"))[:64]
        return _answer(InvalidRequest(f"{field}: {first['msg'].removeprefix('Value error, ')}.", field=field), 422)

    @app.exception_handler(HTTPException)
    async def unfit(request: Request, error: HTTPException) -> JSONResponse:
        code = CODES.get(error.status_code, CODES[400]).split()[0]
        problem = DocferryError(f"{error.detail.rstrip('.')}.", code=code, retryable=error.status_code == 408)
        return _answer(problem, error.status_code, error.headers)

    @app.exception_handler(Exception)
    async def crashed(request: Request, error: Exception) -> JSONResponse:
        # Starlette raises the error again afterwards, and the server logs it.
        return _answer(DocferryError("The server met a fault. Its log has the details.", code="internal_error"), 500)
