"""The one door to Redis: runs scripts, and turns redis-py's errors into docferry's."""

import json
import logging
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import redis
from pydantic import TypeAdapter

from docferry.errors import ConfigurationError, DocferryError, LedgerUnavailable
from docferry.ledger.address import RedisAddress
from docferry.ledger.checks import NO_CLUSTER, judge
from docferry.ledger.migration import migrate
from docferry.ledger.runs import ScriptSender
from docferry.ledger.scripts import LUA, locate, script_source
from docferry.model.blockers import MAKE_ROOM

log = logging.getLogger("docferry.ledger")

_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def decode[Record](kind: type[Record], stored: Any) -> Record:
    """The one place where the ledger's JSON becomes typed records."""
    return _adapter(kind).validate_python(stored)  # type: ignore[no-any-return]


def prepare(kinds: Sequence[type], scripts: str) -> None:
    """Builds the decoders of those records, and the scripts in that folder."""
    for kind in kinds:
        _adapter(kind)
    for path in (LUA / scripts).iterdir():
        script_source(f"{scripts}/{path.stem}")


def _without_nulls(value: Any) -> Any:
    # Lua would take JSON's null for a true value.
    if type(value) is dict:
        return {name: _without_nulls(item) for name, item in value.items() if item is not None}
    if type(value) is list:
        return [_without_nulls(item) for item in value]
    return value


class _NotReady(LedgerUnavailable):
    """No script runs until the ledger has been migrated and mended."""


class _ScriptFailed(LedgerUnavailable):
    """If it had begun to write, the ledger now counts as damaged."""


def _from_script(script: str, error: redis.ResponseError) -> Exception:
    """Any error that isn't the script's own is returned as it is."""
    if str(error).startswith("NEWER_FORMAT"):
        return ConfigurationError("The ledger was written by a newer docferry. Upgrade this one.")
    if str(error).startswith(("OLDER_FORMAT", "DAMAGED")):
        return _NotReady("The ledger must be migrated or mended first.")
    if type(error) is not redis.ResponseError or "user_script:" not in str(error):
        return error
    message = re.sub(r"@?user_script:(\d+)", lambda line: locate(script, int(line[1])), str(error))
    return _ScriptFailed(f"The ledger's script {script} failed: {message.partition(' script: ')[0]}")


class Connection:
    def __init__(self, address: RedisAddress, prefix: str) -> None:
        self.address = address
        self.prefix = f"{prefix}:"
        self._redis = address.client()
        self._scripts = ScriptSender(self._redis)

    @contextmanager
    def redis(self) -> Iterator[Any]:
        try:
            yield self._redis
        except (redis.RedisError, OSError) as error:
            raise self._translate(error) from None

    def run(self, script: str, **arguments: Any) -> Any:
        try:
            return self._evaluate(script, arguments)
        except _NotReady:
            self._migrate_and_mend()
        except _ScriptFailed as error:
            log.warning("%s", error)
            self._migrate_and_mend()
        return self._evaluate(script, arguments)

    def make_ready(self) -> int:
        """Migrates and mends the ledger if need be, and returns its time. Call it before reading an index directly."""
        return int(self.run("client/ready")["now"])

    def _migrate_and_mend(self) -> None:
        migrate(self.redis, self.prefix, lambda part: self._evaluate("scheduler/migrate", {"migrating": True, **part}))
        if self._evaluate("scheduler/mend", {"mending": True}):
            log.warning("The ledger's indexes are being rebuilt from its records.")
        while self._evaluate("scheduler/mend", {"mending": True}):
            pass

    def _evaluate(self, script: str, arguments: dict[str, Any]) -> Any:
        encoded = json.dumps(_without_nulls(arguments), ensure_ascii=False, separators=(",", ":"))
        with self.redis():
            try:
                return json.loads(self._scripts.send(self.source_of(script), self.prefix, encoded))
            except redis.ResponseError as error:
                raise _from_script(script, error) from None

    def source_of(self, script: str) -> str:
        return script_source(script)

    def records[Record](self, kind: type[Record], name: str, ids: Sequence[str]) -> list[Record | None]:
        with self.redis() as client:
            texts = client.mget([f"{self.prefix}{name}:{each}" for each in ids]) if ids else []
        return [decode(kind, json.loads(text)) if text else None for text in texts]

    def members(self, key: str) -> list[str]:
        """Of an index that is a set."""
        self.make_ready()
        with self.redis() as client:
            return sorted(client.smembers(self.prefix + key))

    def is_up(self) -> bool:
        with suppress(LedgerUnavailable), self.redis() as client:
            return bool(client.ping())
        return False

    def check_server(self) -> list[str]:
        """Refuses a Redis that can't keep the promises, and returns warnings about one that keeps them less well."""
        with self.redis() as client:
            checks = list(judge(client.info()))
        if failures := [str(check) for check in checks if check.level == "failed"]:
            raise ConfigurationError(" ".join(failures))
        return [str(check) for check in checks if check.level == "warning"]

    def is_full(self) -> bool:
        """Whether Redis has reached its maxmemory, by its own reckoning. Nothing is written."""
        with self.redis() as client:
            try:
                client.set(f"{self.prefix}room", "", xx=True)
            except redis.ResponseError as refusal:
                return isinstance(refusal, redis.exceptions.OutOfMemoryError)
        return False

    def close(self) -> None:
        self._redis.close()

    def _translate(self, error: Exception) -> DocferryError:
        if isinstance(error, redis.exceptions.OutOfMemoryError):
            return LedgerUnavailable(f"Redis is full, so it takes no new work. {MAKE_ROOM}", code="ledger_full")
        if isinstance(error, redis.AuthenticationError):
            return ConfigurationError(f"Redis at {self.address} refused the password in DOCFERRY_REDIS_URL.")
        if isinstance(error, redis.exceptions.NoPermissionError):
            return ConfigurationError(f"The Redis user in DOCFERRY_REDIS_URL lacks a permission: {error}")
        redirected = isinstance(error, redis.exceptions.ClusterError | redis.exceptions.AskError)
        if redirected or (isinstance(error, redis.ResponseError) and "cluster" in str(error).lower()):
            return ConfigurationError(str(NO_CLUSTER))
        if self.address.embedded and isinstance(error, redis.ConnectionError):
            return LedgerUnavailable("No Redis is set or running. Run `docferry up`, or set DOCFERRY_REDIS_URL.")
        return LedgerUnavailable(f"Redis at {self.address} can't be used: {error}")


class WakeUp:
    """Wakes a sleeping loop when a script has made work due. A missed one costs one sleep, no more."""

    def __init__(self, connection: Connection, name: str) -> None:
        self._connection = connection
        self._channel = f"{connection.prefix}wake:{name}"
        self._subscription: Any = None

    def wait(self, seconds: float) -> None:
        try:
            with self._connection.redis() as client:
                if self._subscription is None:
                    self._subscription = client.pubsub()
                    self._subscription.subscribe(self._channel)
                while self._subscription.get_message(timeout=seconds):
                    seconds = 0
        except DocferryError:
            self._subscription = None
            time.sleep(seconds)

    def ring(self) -> None:
        with suppress(DocferryError), self._connection.redis() as client:
            client.publish(self._channel, "")
