"""Where a webhook may go, and where a source may be fetched from."""

import re
import socket
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import urlsplit

from docferry.errors import InvalidRequest

LONGEST_URL = 2000
HOW_TO_ALLOW = "Set DOCFERRY_ALLOW_PRIVATE_URLS=1 to allow it."

_HOST_NAME = re.compile(r"([\w-]+\.)*[\w-]+\.?", re.ASCII)
_GLOBAL_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
# Python calls these global. Azure answers a machine's own platform requests on the first.
_LOCAL_IN_EFFECT = (ip_network("168.63.129.16/32"), ip_network("192.0.0.0/24"))


def is_public(address: str) -> bool:
    """An IPv6 address that stands for an IPv4 address is judged as that one."""
    ip = ip_address(address)
    if isinstance(ip, IPv6Address):
        inner = IPv4Address(ip.packed[-4:]) if ip in _NAT64 else ip.ipv4_mapped or ip.sixtofour
        return is_public(str(inner)) if inner else ip in _GLOBAL_UNICAST and ip.is_global
    return ip.is_global and not ip.is_multicast and not any(ip in network for network in _LOCAL_IN_EFFECT)


def check_url(url: object, allow_private: bool, field: str = "webhook", longest: int = LONGEST_URL) -> str:
    """Refuses what can be seen without a look-up. Whoever connects checks the address that it connects to."""
    host = _host(url) if isinstance(url, str) and len(url) <= longest else None
    if host is None:
        # The URL isn't quoted, since it may hold a password.
        message = f"{field} must be an http or https URL of at most {longest:,} characters, without spaces."
        raise InvalidRequest(message, field=field)
    if not allow_private and _is_plainly_private(host):
        raise InvalidRequest(f"The {field}'s host, {host}, is private or loopback. {HOW_TO_ALLOW}", field=field)
    return str(url)


def shown(url: str) -> str:
    """Without the parts that carry credentials."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def _host(url: str) -> str | None:
    if not url.isprintable() or " " in url or "\\" in url:
        return None
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            if ":" in parts.hostname:
                return str(IPv6Address(parts.hostname))
            host = parts.hostname.encode("idna").decode()
            return host if _HOST_NAME.fullmatch(host) else None
    return None


def _is_plainly_private(host: str) -> bool:
    host = host.removesuffix(".")
    try:
        # Like the resolver, inet_aton reads 2130706433 and 0x7f.1 as addresses.
        return not is_public(host if ":" in host else socket.inet_ntoa(socket.inet_aton(host)))
    except OSError:
        return host.rpartition(".")[2] == "localhost"
