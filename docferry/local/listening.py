"""Sockets for Flower and the job API. Both can spend money, so neither listens beyond loopback unguarded."""

import ipaddress
import re
import socket

from docferry.errors import ConfigurationError

LOOPBACK = "127.0.0.1"
FLOWER_PORT = 5555


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def listen(host: str, port: int, *, guard: str, guarded: bool) -> socket.socket:
    """`guard` names the setting that protects the server, and `guarded` says whether it is set."""
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if not guarded and not is_loopback(str(address[0])):
            message = f"Whoever reaches {host} could read your jobs and spend your credit. Set {guard}."
            raise ConfigurationError(message, field=guard)
        listener = socket.create_server(address, family=family)
        # asyncio sets this only on sockets of its own making. Without it, each answer waits 40 ms for an ACK.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return listener
    except (OSError, UnicodeError) as error:
        raise ConfigurationError(
            f"Can't listen on port {port} of {host}: {error}. Choose another port or host."
        ) from None


def clean_url_prefix(text: str) -> str:
    """`docferry/` becomes `/docferry`, and `/` becomes no prefix."""
    prefix = f"/{text.strip('/')}".rstrip("/")
    if not re.fullmatch(r"(/[\w~-][\w.~-]*)*", prefix, re.ASCII):
        raise ConfigurationError("--url-prefix must be a path of letters, digits and - . _ ~, such as /docferry.")
    return prefix


def url_of(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
