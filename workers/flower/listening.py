"""Flower's socket. Left to itself, Flower would listen on every interface, with no password."""

import ipaddress
import socket
from typing import TYPE_CHECKING

from docferry.errors import ConfigurationError

if TYPE_CHECKING:
    from docferry.settings import Settings

LOOPBACK = "127.0.0.1"


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def listen(host: str, port: int, settings: "Settings") -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if not settings.flower_password and not is_loopback(str(address[0])):
            raise ConfigurationError(
                f"Whoever reaches {host} could read your jobs and spend your credit. Set DOCFERRY_FLOWER_PASSWORD.",
                field="DOCFERRY_FLOWER_PASSWORD",
            )
        return socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        raise ConfigurationError(
            f"Flower can't listen on port {port} of {host}: {error}. Choose another port or host."
        ) from None


def url_of(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
