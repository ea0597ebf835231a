"""Scripts learn which run of Redis they are in without asking it, and no change of that goes unnoticed."""

import select
import socket
import threading
from contextlib import closing, suppress

import pytest

from docferry.ledger.address import RedisAddress
from docferry.ledger.runs import ScriptSender
from docferry.ledger.scripts import LUA
from tests.support.processes import RedisServer

# Also notes each id that it is run with.
ECHO = "redis.call('RPUSH', 'told', ARGV[1]) return ARGV[1]"


class Proxy:
    """Keeps its one client's connection open when the server behind it changes, as a managed service may."""

    def __init__(self, server):
        self.server, self.round_trips = server, 0
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self):
        behind = {}
        with self._listener, self._listener.accept()[0] as client, suppress(OSError):
            while data := (ready := select.select([client, *behind.values()], [], [])[0][0]).recv(1 << 16):
                if ready is not client:
                    client.sendall(data)
                    continue
                if (port := self.server.port) not in behind:
                    behind[port] = socket.create_connection(("127.0.0.1", port))
                self.round_trips += 1
                behind[port].sendall(data)
        for each in behind.values():
            each.close()


@pytest.fixture
def servers(tmp_path):
    both = [RedisServer(tmp_path / name, "--appendonly", "no") for name in ("one", "two")]
    yield both
    for server in both:
        server.teardown()


def client_of(server):
    return closing(RedisAddress(hosts=(("127.0.0.1", server.port),)).client())


def run_id(server):
    return server.client.info("server")["run_id"]


def test_no_script_calls_info():
    assert [path.name for path in LUA.rglob("*.lua") if "'INFO'" in path.read_text().upper()] == []


def test_after_a_restart_no_script_runs_under_the_old_id(servers):
    server = servers[0]
    with client_of(server) as client:
        sender = ScriptSender(client)
        assert sender.send(ECHO) == run_id(server)
        server.restart()
        # Another client was quicker, so the script isn't missed.
        server.client.connection_pool.disconnect()
        server.client.script_load(ECHO)

        assert [sender.send(ECHO)] == server.client.lrange("told", 0, -1) == [run_id(server)]


@pytest.mark.parametrize("has_script", [False, True])
def test_a_failover_behind_a_proxy_is_noticed_at_once_and_a_script_takes_one_round_trip(servers, has_script):
    old, new = servers
    with client_of(proxy := Proxy(old)) as client:
        sender = ScriptSender(client)
        sender.send(ECHO)
        before = proxy.round_trips
        assert (sender.send(ECHO), proxy.round_trips) == (run_id(old), before + 1)
        if has_script:
            new.client.script_load(ECHO)

        proxy.server = new

        assert sender.send(ECHO) == run_id(new)
        assert has_script or new.client.lrange("told", 0, -1) == [run_id(new)]
