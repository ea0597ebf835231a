"""Sends each request directly or through a proxy, as HTTP_PROXY, HTTPS_PROXY, ALL_PROXY and NO_PROXY say.

httpx's own reading of NO_PROXY raises on `[::1]` and on IPv6 ranges, and takes an IPv4 range for one address.
"""

import re
import socket
import ssl
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from ipaddress import ip_address, ip_network
from typing import Any
from urllib.request import getproxies

import httpx
from socksio import SOCKSError

from docferry.errors import ConfigurationError

_ALWAYS_DIRECT = ("localhost", "127.0.0.1", "::1")
_EXEMPTION = re.compile(r"(?:(?P<scheme>\w+)://)?(?P<host>\[.*\](?:/\d+)?|[^:]*|.*:.*:.*)(?::(?P<port>\d+))?")


def proxy_for(url: httpx.URL, proxies: Mapping[str, str]) -> str | None:
    """`proxies` is as urllib's `getproxies` gives it."""
    kind = url.scheme if proxies.get(url.scheme) else "all"
    exemptions = [*_ALWAYS_DIRECT, *proxies.get("no", "").lower().replace(",", " ").split()]
    if not proxies.get(kind) or any(_exempts(each, url) for each in exemptions):
        return None
    # Desktops write socks:// for SOCKS 5.
    proxy = re.sub("^socks://", "socks5://", proxies[kind] if "://" in proxies[kind] else f"http://{proxies[kind]}")
    try:
        httpx.Proxy(proxy)
    except ValueError, httpx.InvalidURL:
        # httpx's message could quote a password.
        name = f"{kind.upper()}_PROXY"
        raise ConfigurationError(f"{name} must be an http, https, socks5 or socks5h URL.", field=name) from None
    return proxy


def _exempts(entry: str, url: httpx.URL) -> bool:
    parts = _EXEMPTION.fullmatch(entry)
    port = url.port or (443 if url.scheme == "https" else 80)
    if not parts or parts["scheme"] not in (None, "all", url.scheme) or parts["port"] not in (None, str(port)):
        return False
    host = re.sub(r"[\[\]]", "", parts["host"])
    with suppress(ValueError):
        return ip_address(url.host) in ip_network(host, strict=False)
    return host in ("*", url.host) or url.host.endswith("." + host.lstrip("*."))


class ProxyRouter(httpx.BaseTransport):
    def __init__(self, base_url: str, tls: ssl.SSLContext) -> None:
        self._proxies = getproxies()
        self._through = cache(lambda proxy: httpx.HTTPTransport(verify=tls, proxy=proxy))
        # A wrong setting stops a worker as it starts, and not each job.
        self._through(proxy_for(httpx.URL(base_url), self._proxies))

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        try:
            with _timed_socks_greeting(request):
                return self._through(proxy_for(request.url, self._proxies)).handle_request(request)
        except (httpx.ProxyError, SOCKSError, ConfigurationError) as error:
            # Each of these comes before the request is sent.
            raise httpx.ConnectError(f"the proxy can't be used: {error}") from None


@contextmanager
def _timed_socks_greeting(request: httpx.Request) -> Iterator[None]:
    """httpcore would wait for ever for a SOCKS proxy that takes the connection and says nothing."""

    def hang_up(connection: socket.socket) -> None:
        with suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)

    def trace(event: str, details: Mapping[str, Any]) -> None:
        greeting.close()
        if event == "socks.setup_socks5_connection.started":
            connection = details["stream"].get_extra_info("socket")
            timer = threading.Timer(request.extensions["timeout"]["connect"], hang_up, [connection])
            greeting.callback(timer.cancel)
            timer.start()

    with ExitStack() as greeting:
        request.extensions["trace"] = trace
        yield
