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

PROBLEMS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Problem, "description": "The request is refused."},
    "5XX": {"model": Problem, "description": "The server can't answer now."},
}

_STATUS_BY_CODE = {
    "unauthorized": 401,
    "budget_exceeded": 402,
    "payment_required": 402,
    "forbidden": 403,
    "not_found": 404,
    "no_api_key": 409,
    "not_finished": 409,
    "result_gone": 410,
    "unknown_budget": 422,
    "internal_error": 500,
}
_CODE_BY_STATUS = {404: "not_found", 405: "method_not_allowed", 408: "request_timeout", 413: "request_too_large"}
_HEADERS_BY_STATUS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "5"}}


def _status_of(error: DocferryError) -> int:
    if error.code in _STATUS_BY_CODE:
        return _STATUS_BY_CODE[error.code]
    if isinstance(error, InvalidRequest | InvalidDocument):
        return 422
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
        code = _CODE_BY_STATUS.get(error.status_code, InvalidRequest.default_code)
        problem = DocferryError(f"{error.detail.rstrip('.')}.", code=code, retryable=error.status_code == 408)
        return _answer(problem, error.status_code, error.headers)

    @app.exception_handler(Exception)
    async def crashed(request: Request, error: Exception) -> JSONResponse:
        # Starlette raises the error again afterwards, and the server logs it.
        return _answer(DocferryError("The server met a fault. Its log has the details.", code="internal_error"), 500)
