"""Gets Celery's messages through a Redis that is full, since paid results are collected by way of them.

A full Redis refuses any transaction and any command that adds data, unless a script with `allow-oom` gives it. That
can't fill it much further: the ledger sends a job's message again only when the last seems lost.
"""

from functools import partial
from typing import Any

import kombu
import redis
from kombu.connection import ConnectionPool, PooledConnection
from kombu.transport import redis as transport

_ALLOW = "#!lua flags=allow-oom\n"
_ADDING = ("LPUSH", "RPUSH", "SADD")


class _Insistent(transport.GlobalKeyPrefixMixin):
    connection_pool: Any
    response_callbacks: Any
    global_keyprefix: str

    def _prefix_args(self, args: Any) -> list[Any]:
        command, *rest = super()._prefix_args(args)
        if command not in _ADDING:
            return [command, *rest]
        return ["EVAL", f"{_ALLOW}return redis.call('{command}', KEYS[1], unpack(ARGV))", 1, *rest]

    def pipeline(self, transaction: bool = True, shard_hint: Any = None) -> Any:
        # kombu needs transactions only to emulate acknowledgements, which docferry turns off.
        prefix = self.global_keyprefix
        return _Pipeline(self.connection_pool, self.response_callbacks, False, shard_hint, global_keyprefix=prefix)


class _Pipeline(_Insistent, transport.PrefixedRedisPipeline):
    pass


class _Client(_Insistent, transport.PrefixedStrictRedis):
    def register_script(self, script: Any) -> Any:
        return super().register_script(_ALLOW + script)


class _Channel(transport.Channel):
    def _get_client(self) -> Any:
        return partial(_Client, global_keyprefix=self.global_keyprefix)

    def _connparams(self, asynchronous: bool = False) -> Any:
        # When Redis dies, kombu may leave channels open on a closed connection, whose AttributeError ends a worker.
        if not (self.connection and self.connection.client):
            raise redis.ConnectionError("The broker's connection has been closed.")
        return super()._connparams(asynchronous)  # type: ignore[misc]


class _SentinelChannel(_Channel, transport.SentinelChannel):
    pass


class _Transport(transport.Transport):
    Channel = _Channel


class _SentinelTransport(transport.SentinelTransport):
    Channel = _SentinelChannel


class BrokerConnection(kombu.Connection):
    def get_transport_cls(self) -> Any:
        return _SentinelTransport if super().get_transport_cls() is transport.SentinelTransport else _Transport

    def Pool(self, limit: int | None = None, **options: Any) -> Any:  # noqa: N802
        return _Pool(self, limit, **options)


class _PooledConnection(BrokerConnection, PooledConnection):
    pass


class _Pool(ConnectionPool):
    def new(self) -> Any:
        return _PooledConnection(self, **dict(self.connection._info(resolve=False)))  # type: ignore[arg-type]
