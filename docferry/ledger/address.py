"""Where Redis is: one reading of the URL, for the ledger and for Celery's broker alike."""

import os
import ssl
import stat
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self
from urllib.parse import parse_qsl, quote, unquote, urlsplit

import redis
from redis.backoff import ExponentialBackoff
from redis.retry import Retry
from redis.sentinel import SentinelConnectionPool

from docferry.errors import ConfigurationError
from docferry.model.text import digest
from docferry.settings import Settings

TIMEOUT = 10
_TLS_FILES = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")
_FORMS = (
    "redis://[[USER]:PASSWORD@]HOST[:PORT][/DB], rediss://..., unix:///PATH, "
    "sentinel://[[USER]:PASSWORD@]HOST:PORT,HOST:PORT/MASTER[/DB] or sentinels://..."
)


def embedded_socket(home: Path) -> str:
    """Socket paths hold about 100 bytes, and kombu wants UTF-8. Other homes are reached through a private link."""
    socket = home / "redis" / "socket"
    if len(os.fsencode(socket)) < 100 and str(socket).isprintable():
        return str(socket)
    private = Path(f"/tmp/docferry-{os.getuid()}")
    private.mkdir(mode=0o700, exist_ok=True)
    status = private.lstat()
    if status.st_uid != os.getuid() or status.st_mode != stat.S_IFDIR | 0o700:
        raise ConfigurationError(f"{private} isn't private to this user. Remove it, or choose a shorter DOCFERRY_HOME.")
    link = private / digest(str(home), length=16)
    if not link.is_symlink():
        draft = link.with_suffix(f".{os.urandom(4).hex()}")
        draft.symlink_to(socket.parent)
        draft.replace(link)
    return str(link / socket.name)


class _MasterPool(SentinelConnectionPool):
    """Asks Sentinel before every command.

    After a planned failover the old master accepts writes for several seconds more. Workers that kept their
    connections would go on launching from it, while others paid for the same jobs from the new one.
    """

    def get_connection(self, *arguments: Any, **options: Any) -> Any:
        self.get_master_address()  # type: ignore[no-untyped-call]
        return super().get_connection(*arguments, **options)


@dataclass(frozen=True, slots=True)
class RedisAddress:
    hosts: tuple[tuple[str, int], ...] = ()
    socket: str | None = None
    master: str | None = None
    db: int = 0
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    sentinel_username: str | None = None
    sentinel_password: str | None = field(default=None, repr=False)
    tls: dict[str, Any] | None = None
    embedded: bool = False

    @classmethod
    def of(cls, settings: Settings) -> Self:
        if settings.redis_url is None:
            return cls(socket=embedded_socket(settings.home), embedded=True)
        try:
            return cls._parse(settings.redis_url.get_secret_value())
        except ValueError:
            # The parser's own message could quote a password.
            raise ConfigurationError(
                f"DOCFERRY_REDIS_URL must look like {_FORMS}. Percent-encode a password's special characters. The "
                f"options are {', '.join(_TLS_FILES)}, sentinel_username, sentinel_password and db. "
                "Certificates are always checked.",
                field="DOCFERRY_REDIS_URL",
            ) from None

    @classmethod
    def _parse(cls, url: str) -> Self:
        parts = urlsplit(url)
        # These are signs of a bare #, ? or / in a password, whose first part would pass for the host and port.
        if "#" in url or "@" in parts.query or (parts.scheme != "unix" and "@" in parts.path):
            raise ValueError
        options = dict(parse_qsl(parts.query.replace("+", "%2B"), strict_parsing=True))
        if options.get("ssl_cert_reqs", "").lower() in ("required", "cert_required"):
            del options["ssl_cert_reqs"]
        path = [unquote(part) for part in parts.path.split("/") if part]
        servers = [urlsplit(f"//{server}") for server in parts.netloc.rpartition("@")[2].split(",")]
        socket = master = None
        tls: dict[str, Any] | None = None
        if parts.scheme == "unix" and path and not parts.hostname:
            socket, path, servers = unquote(parts.path), [], []
        elif parts.scheme in ("sentinel", "sentinels") and path:
            master = path.pop(0)
        elif parts.scheme not in ("redis", "rediss") or len(servers) > 1:
            raise ValueError
        if parts.scheme in ("rediss", "sentinels"):
            tls = {name: _readable(name, options.pop(name)) for name in _TLS_FILES if name in options}
            tls |= {"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True}
        address = cls(
            hosts=tuple((each.hostname or "localhost", each.port or (26379 if master else 6379)) for each in servers),
            socket=socket,
            master=master,
            db=int(path.pop() if path else options.pop("db", 0)),
            username=unquote(parts.username or "") or None,
            password=unquote(parts.password or "") or None,
            sentinel_username=options.pop("sentinel_username", None) if master else None,
            sentinel_password=options.pop("sentinel_password", None) if master else None,
            tls=tls,
        )
        if path or options or address.db < 0:
            raise ValueError
        return address

    def __str__(self) -> str:
        return self.socket or ",".join(f"{host}:{port}" for host, port in self.hosts)

    def client(self) -> redis.Redis:
        options: dict[str, Any] = {
            "db": self.db,
            "username": self.username,
            "password": self.password,
            # File names that aren't UTF-8 pass through unchanged.
            "decode_responses": True,
            "encoding_errors": "surrogateescape",
            "protocol": 2,
            "retry": Retry(ExponentialBackoff(cap=0.4, base=0.05), 3),
            # The default limit would refuse a server's 101st thread.
            "max_connections": 10_000,
            **self._transport(),
        }
        if self.master:
            sentinel = redis.Sentinel(self.hosts, sentinel_kwargs=self._sentinel_options())
            master: redis.Redis = sentinel.master_for(self.master, connection_pool_class=_MasterPool, **options)
            return master
        if self.socket:
            return redis.Redis(unix_socket_path=self.socket, **options)
        return redis.Redis(*self.hosts[0], **options)

    def broker(self) -> tuple[str, dict[str, Any], dict[str, Any] | None]:
        """Kombu's URL, transport options and TLS options."""
        user, password = (quote(part or "", safe="") for part in (self.username, self.password))
        login = f"{user}:{password}@" if user or password else ""
        # No timeout applies while a worker waits for a message. Only the health check notices a server that hangs.
        options: dict[str, Any] = {"socket_timeout": TIMEOUT, "health_check_interval": TIMEOUT // 2}
        if self.socket:
            return f"redis+socket://{login}{quote(self.socket)}?virtual_host={self.db}", options, None
        options |= {"socket_connect_timeout": TIMEOUT / 2, "socket_keepalive": True}
        if self.master:
            options |= {"master_name": self.master, "sentinel_kwargs": self._sentinel_options()}
        scheme = "sentinel" if self.master else "redis"
        servers = (f"[{host}]:{port}" if ":" in host else f"{host}:{port}" for host, port in self.hosts)
        return ";".join(f"{scheme}://{login}{server}/{self.db}" for server in servers), options, self.tls

    def _transport(self) -> dict[str, Any]:
        tls = {"ssl": True, **self.tls} if self.tls else {}
        return {"socket_timeout": TIMEOUT, "socket_connect_timeout": TIMEOUT / 2, **tls}

    def _sentinel_options(self) -> dict[str, Any]:
        login = {"username": self.sentinel_username, "password": self.sentinel_password}
        return {**self._transport(), **login, "socket_timeout": 2, "socket_connect_timeout": 2}


def _readable(option: str, path: str) -> str:
    # redis-py would report a missing file as a failure to connect.
    if not os.access(path, os.R_OK):
        raise ConfigurationError(f"DOCFERRY_REDIS_URL's {option} can't be read: {path}", field="DOCFERRY_REDIS_URL")
    return path
