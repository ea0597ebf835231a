"""Sends a script together with the id of the run of Redis that executes it, which the script can't ask for itself.

A restart or a failover closes every connection, so each connection asks once. Behind a proxy it may stay open. Then the
new server lacks the script, which is a reason to ask again. In case even that fails, an INFO follows each script in the
same round trip, and no answer is believed that was given under the wrong id.
"""

import hashlib
import re
from functools import cache, partial
from typing import Any
from weakref import WeakKeyDictionary

import redis

from docferry.errors import ConfigurationError
from docferry.ledger.checks import NO_CLUSTER

_INFO = ("INFO", "server")
# redis-py 5.2 demands a command's name for each connection, and later ones warn of it.
_COMMAND_NAME = ("EVALSHA",) if redis.VERSION < (5, 3) else ()


@cache
def _sha(source: str) -> str:
    return hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest()


def _run_id(info: str | redis.ResponseError) -> str:
    if isinstance(info, redis.ResponseError):
        raise info
    if re.search(r"^(redis|server)_mode:cluster", info, re.MULTILINE):
        raise ConfigurationError(str(NO_CLUSTER))
    if not (found := re.search(r"^run_id:(\w+)", info, re.MULTILINE)):
        raise ConfigurationError("This Redis has no run_id in its INFO, so a loss of writes would go unnoticed.")
    return found[1]


def _exchange(connection: Any, *commands: tuple[Any, ...]) -> list[Any]:
    """One round trip. A refusal is returned in its answer's place."""
    connection.send_packed_command(connection.pack_commands(commands), check_health=False)
    answers = []
    for _ in commands:
        try:
            answers.append(connection.read_response())
        except redis.ResponseError as refusal:
            answers.append(refusal)
    return answers


class ScriptSender:
    def __init__(self, client: redis.Redis) -> None:
        self._pool: Any = client.connection_pool
        self._run_ids: WeakKeyDictionary[Any, str] = WeakKeyDictionary()

    def send(self, source: str, *arguments: str) -> str:
        connection = self._pool.get_connection(*_COMMAND_NAME)
        try:
            attempt = partial(self._attempt, connection, source, arguments)
            answer = connection.retry.call_with_retry(attempt, lambda error: connection.disconnect())
        except BaseException:
            # An answer may be left unread.
            connection.disconnect()
            raise
        finally:
            self._pool.release(connection)
        if isinstance(answer, redis.ResponseError):
            raise answer
        return str(answer)

    def _attempt(self, connection: Any, source: str, arguments: tuple[str, ...]) -> Any:
        connection.register_connect_callback(self._forget)
        connection.connect()
        if connection not in self._run_ids:
            self._run_ids[connection] = _run_id(*_exchange(connection, _INFO))
        script = ("EVALSHA", _sha(source))
        while True:
            assumed = self._run_ids[connection]
            answer, info = _exchange(connection, (*script, 0, *arguments, assumed), _INFO)
            self._run_ids[connection] = _run_id(info)
            if isinstance(answer, redis.exceptions.NoScriptError):
                script = ("EVAL", source)
            elif self._run_ids[connection] == assumed:
                return answer

    def _forget(self, connection: Any) -> None:
        self._run_ids.pop(connection, None)
