"""A batch goes on through a failover of real Redis servers."""

from contextlib import suppress

import pytest
import redis

from docferry.errors import LedgerUnavailable
from tests.support.processes import free_port
from tests.support.stack import REDIS_PASSWORD, all_delivered
from tests.support.waiting import until

SENTINEL_PASSWORD = "watch+man"
DOCUMENTS = 15


class Group:
    """A master, its replica and a Sentinel. With `tls`, docferry and the servers reach each other only over that."""

    def __init__(self, stack, new_redis, tls=(), query=""):
        ports = {name: free_port() for name in ("master", "replica", "sentinel")}

        def secure(name):
            return ["--tls-port", ports[name], "--tls-replication", "yes", *tls] if tls else []

        common = ["--masterauth", REDIS_PASSWORD, "--repl-diskless-sync-delay", "0"]
        self.master = new_redis(*common, *secure("master"))
        master_port = ports["master"] if tls else self.master.port
        self.replica = new_redis(*common, *secure("replica"), "--replicaof", "127.0.0.1", master_port)
        until(lambda: self.replica.client.info()["master_link_status"] == "up")

        (config := stack.folder / "sentinel.conf").write_text(
            f"sentinel monitor main 127.0.0.1 {master_port} 1\n"
            f"sentinel auth-pass main {REDIS_PASSWORD}\n"
            "sentinel down-after-milliseconds main 2000\n"
            "sentinel failover-timeout main 5000\n"
            f"user watcher on >{SENTINEL_PASSWORD} +@all allchannels\n"
        )
        port = free_port()
        options = ["--bind", "127.0.0.1", "--port", port, "--requirepass", "admin", *secure("sentinel")]
        stack.spawn(self.master.command[0], config, "--sentinel", *options)
        self.sentinel = redis.Redis("127.0.0.1", port, password="admin", retry=None)
        until(self._knows_replica)
        # The first Sentinel in the list is down.
        servers = f"127.0.0.1:{free_port()},127.0.0.1:{ports['sentinel'] if tls else port}"
        scheme, query = ("sentinels", f"&{query}") if tls else ("sentinel", "")
        login = f"sentinel_username=watcher&sentinel_password={SENTINEL_PASSWORD}"
        self.url = f"{scheme}://:{REDIS_PASSWORD}@{servers}/main/1?{login}{query}"
        stack.env["DOCFERRY_REDIS_URL"] = self.url
        # With one replica, the master that is left after a failover could otherwise take no writes.
        stack.env["DOCFERRY_ALLOW_SENTINEL_SPLIT"] = "1"

    def _knows_replica(self):
        with suppress(redis.ConnectionError):
            return any(each["master-link-status"] == "ok" for each in self.sentinel.sentinel_slaves("main"))

    def wait_for_promotion(self):
        until(lambda: self.sentinel.sentinel_master("main")["config-epoch"] > 0)
        until(lambda: self.sentinel.sentinel_master("main")["flags"] == "master")


def pause_in_mid_batch(stack):
    """A batch with three documents running until the test lets them go, and the rest to come."""
    stack.sandbox.configure(hold=True)
    stack.add_worker()
    batch = stack.submit_many(DOCUMENTS)
    until(lambda: stack.charges == 3)
    return batch


def assert_paid_once(stack, batch):
    all_delivered(batch)
    stats = stack.sandbox.stats()
    assert (stats.charges, stats.charged_twice, stats.max_running) == (DOCUMENTS, 0, 3)
    assert len(list(stack.out.glob("*/document.md"))) == DOCUMENTS


def test_the_master_is_lost_with_launches_that_its_replica_never_heard_of(embedded, new_redis):
    group = Group(embedded, new_redis)
    batch = pause_in_mid_batch(embedded)
    until(lambda: group.replica.client.info("keyspace").get("db1", {}).get("keys", 0) > DOCUMENTS)
    group.replica.client.config_set("masterauth", "wrong")
    group.master.client.client_kill_filter(_type="replica")
    embedded.sandbox.finish()
    until(lambda: embedded.charges == 6)

    group.master.kill()
    embedded.sandbox.configure(hold=False)

    assert_paid_once(embedded, batch)
    assert group.replica.client.info()["role"] == "master"


def test_after_a_planned_failover_nobody_writes_to_the_old_master(embedded, new_redis, tls_options, tls_query):
    group = Group(embedded, new_redis, tls_options, tls_query)
    # This keeps Sentinel from ever demoting it, as it otherwise does after some seconds.
    group.master.client.execute_command("ACL", "SETUSER", "default", "-slaveof", "-replicaof")
    batch = pause_in_mid_batch(embedded)

    group.sentinel.execute_command("SENTINEL", "FAILOVER", "main")
    group.wait_for_promotion()
    embedded.sandbox.configure(hold=False)

    assert_paid_once(embedded, batch)
    assert group.master.client.info()["role"] == "master"
    old = embedded.new_client(DOCFERRY_REDIS_URL=group.master.url.removesuffix("0") + "1")
    assert old.jobs(status="succeeded") == []


def test_an_unknown_master_is_named_and_no_password_is(embedded, new_redis):
    group = Group(embedded, new_redis)

    with pytest.raises(LedgerUnavailable, match="No master found for 'other'") as refusal:
        embedded.new_client(DOCFERRY_REDIS_URL=group.url.replace("/main/", "/other/")).status()
    assert SENTINEL_PASSWORD not in str(refusal.value)
    assert REDIS_PASSWORD not in str(refusal.value)
