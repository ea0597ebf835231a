"""Who may call: the holder of a token or, where none is set, a program on this machine that isn't a web page."""

import hmac
from collections.abc import Callable, Coroutine
from typing import Annotated, Any
from urllib.parse import urlsplit

from fastapi import APIRouter, Depends, Request, Response
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer

from docferry.client.client import Client
from docferry.errors import DocferryError
from docferry.local.listening import is_loopback
from docferry.web.problems import PROBLEMS

_bearer = HTTPBearer(auto_error=False, description="DOCFERRY_API_TOKEN, if the server has one.")


async def _client(request: Request) -> Client:
    client: Client = request.app.state.client
    return client


TheClient = Annotated[Client, Depends(_client)]


def _host_of(request: Request) -> str:
    try:
        return urlsplit(f"//{request.headers.get('host', '')}").hostname or ""
    except ValueError:
        return ""


async def _admit(request: Request) -> None:
    settings = (await _client(request)).settings
    if tokens := [token.get_secret_value().encode() for token in (settings.api_token, settings.old_api_token) if token]:
        given = await _bearer(request)
        if not given or not any(hmac.compare_digest(given.credentials.encode(), token) for token in tokens):
            raise DocferryError("Send the server's token: Authorization: Bearer TOKEN.", code="unauthorized")
    elif not is_loopback(_host_of(request)):
        # A page whose own name was pointed at this machine (DNS rebinding) still sends that name.
        raise DocferryError("Call this server as localhost, or give it a DOCFERRY_API_TOKEN.", code="forbidden")
    elif "origin" in request.headers or request.headers.get("sec-fetch-site", "none") != "none":
        raise DocferryError("Web pages can't call this server. Call it from your back end.", code="forbidden")


class _GuardedRoute(APIRoute):
    """FastAPI reads the body before it runs dependencies, so one of those would let strangers fill the disk."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            await _admit(request)
            return await handle(request)

        return guarded


def guarded_router(tag: str) -> APIRouter:
    # The dependency only puts the token into the OpenAPI file.
    return APIRouter(
        prefix="/v1", tags=[tag], route_class=_GuardedRoute, dependencies=[Depends(_bearer)], responses=PROBLEMS
    )
