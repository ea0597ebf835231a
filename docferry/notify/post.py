"""One request to a host that isn't trusted: to a checked address, and within a time limit."""

import asyncio
import socket
from collections.abc import AsyncIterator, Coroutine, Mapping
from contextlib import aclosing, asynccontextmanager
from typing import Any

import httpx

from docferry.notify.targets import HOW_TO_ALLOW, is_public
from docferry.providers.http import tls_context

_CONNECT_SECONDS = 5


class Unreachable(Exception):
    """No answer, this time."""


class Forbidden(Exception):
    """Nothing was sent, and another attempt would change nothing."""


def post(url: str, headers: Mapping[str, str], body: bytes, *, seconds: float, allow_private: bool) -> httpx.Response:
    """Reads only the head of the answer."""

    async def head() -> httpx.Response:
        async with answer("POST", url, headers, body, allow_private=allow_private) as response:
            return response

    return within(seconds, head())


def within[Result](seconds: float, exchange: Coroutine[Any, Any, Result]) -> Result:
    try:
        # httpx's own timeouts are for each read, so a receiver that drips its answer would never meet one.
        return asyncio.run(asyncio.wait_for(exchange, seconds))
    except TimeoutError:
        raise Unreachable(f"No answer within {seconds:g} s.") from None
    except httpx.ConnectError as error:
        raise Unreachable(f"Couldn't connect: {error or 'the connection was closed'}.") from None
    except (httpx.HTTPError, OSError) as error:
        # The message could quote what the receiver sent.
        raise Unreachable(f"No answer ({type(error).__name__}).") from None


def _resolve(host: str) -> list[str]:
    try:
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except OSError:
        raise Unreachable(f"The name {host} couldn't be resolved.") from None
    return list(dict.fromkeys(str(address[0]) for *_, address in found))


@asynccontextmanager
async def answer(
    method: str, url: str, headers: Mapping[str, str], body: bytes | None = None, *, allow_private: bool
) -> AsyncIterator[httpx.Response]:
    """The response, with its body still to be read."""
    try:
        request = httpx.Request(method, url, headers=headers, content=body)
        addresses = _resolve(request.url.raw_host.decode())
    except httpx.InvalidURL, UnicodeError:
        raise Forbidden("The URL isn't valid.") from None
    addresses = [address for address in addresses if allow_private or is_public(address)]
    if not addresses:
        raise Forbidden(f"{request.url.host} is private or loopback. {HOW_TO_ALLOW}")
    if request.url.userinfo:
        request = next(httpx.BasicAuth(request.url.username, request.url.password).auth_flow(request))
    # The name stays in the Host header and the certificate check, and is never looked up a second time.
    request.extensions = {"sni_hostname": request.url.raw_host.decode(), "timeout": {"connect": _CONNECT_SECONDS}}
    # A bare transport follows no redirect, logs no URL, and knows nothing of proxies, netrc or cookies.
    async with httpx.AsyncHTTPTransport(verify=tls_context()) as transport:
        while True:
            request.url = request.url.copy_with(host=addresses.pop(0))
            try:
                response = await transport.handle_async_request(request)
            except httpx.ConnectError, httpx.ConnectTimeout:
                if not addresses:
                    raise
            else:
                async with aclosing(response):
                    yield response
                return
