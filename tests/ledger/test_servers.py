"""Redis as people run it: with users, with TLS, shared with others, and set up wrongly."""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

import pytest
from celery import Celery
from kombu.exceptions import OperationalError

from docferry import Client
from docferry.errors import ConfigurationError, LedgerUnavailable
from docferry.ledger.address import RedisAddress
from docferry.local.embedded import services
from docferry.settings import Settings
from docferry.workers.celery_app import App
from tests.support.processes import free_port
from tests.support.stack import REDIS_PASSWORD, all_delivered, delivered
from tests.support.waiting import until

AWKWARD_PASSWORD = f"{REDIS_PASSWORD} p@ss:/?#;,%41+&=[é]"
# As docs/operations.md gives them.
ACL_RULES = ("~docferry:*", "allchannels", "+@all", "-@dangerous", "+info")

APPLICATION = """
import os, pathlib, celery
app = celery.Celery(broker=os.environ["CELERY_BROKER_URL"])
@app.task(name="touch")
def touch(path):
    pathlib.Path(path).touch()
app.worker_main(["worker", "--pool=solo", "--hostname=application", "--without-mingle", "--without-gossip"])
"""


@pytest.fixture
def short_folder():
    """A socket's path holds about 100 bytes, which `tmp_path` can exceed."""
    with TemporaryDirectory(prefix="é 张;%41?#+ ", dir="/tmp") as folder:
        yield Path(folder)


def test_a_confined_user_with_an_awkward_password_works_over_tls(embedded, new_redis, tls_options, tls_query):
    server = new_redis("--tls-port", port := free_port(), *tls_options)
    server.client.execute_command("ACL", "SETUSER", "ferry@work", "on", f">{AWKWARD_PASSWORD}", *ACL_RULES)
    login = f"{quote('ferry@work')}:{quote(AWKWARD_PASSWORD, safe='')}"
    embedded.env["DOCFERRY_REDIS_URL"] = f"rediss://{login}@127.0.0.1:{port}/3?{tls_query}"
    embedded.add_worker()

    all_delivered(embedded.submit_many(4))

    assert embedded.report("doctor")["ok"]
    assert server.client.acl_log() == []
    assert list(server.client.info("keyspace")) == ["db3"]


@pytest.mark.parametrize(
    ("host", "authority", "complaint"),
    [
        ("127.0.0.1", "other-ca.pem", "certificate verify failed"),
        ("127.0.0.1", None, "certificate verify failed"),
        ("localhost", "ca.pem", "Hostname mismatch"),
    ],
)
def test_client_and_broker_refuse_a_wrong_certificate(new_redis, certificates, tls_options, host, authority, complaint):
    new_redis("--tls-port", port := free_port(), *tls_options, "--tls-auth-clients", "no")
    query = f"?ssl_ca_certs={certificates / authority}" if authority else ""
    settings = Settings.load(redis_url=f"rediss://:{REDIS_PASSWORD}@{host}:{port}{query}")

    with Client(settings=settings) as client, pytest.raises(LedgerUnavailable, match=complaint):
        client.status()
    with App(settings).connection_for_read() as broker, pytest.raises(OperationalError, match=complaint):
        broker.ensure_connection(max_retries=0)


def test_client_and_broker_reach_a_socket_as_a_user_without_a_password(new_redis, short_folder):
    socket = short_folder / "socket"
    server = new_redis("--unixsocket", socket, "--user", "ferry", "on", "nopass", *ACL_RULES)
    settings = Settings.load(redis_url=f"unix://ferry@{quote(str(socket))}?db=2")

    with Client(settings=settings) as client, App(settings).connection_for_write() as broker:
        assert client.status() == []
        broker.SimpleQueue("letters", no_ack=True).put("hello")
    assert list(server.client.info("keyspace")) == ["db2"]


@pytest.mark.parametrize(
    "url",
    [
        "redis://:1234#secret@host",
        "redis://:1234?secret@host",
        "redis://:1234/secret@host",
        "redis://:secret@host:port",
        "redis://:secret@one,two",
        "redis://:secret@host/-1",
        "redis://:secret@host?ssl_ca_certs=ca.pem",
        "rediss://:secret@host?ssl_cert_reqs=none",
        "rediss://:secret@host?ssl_check_hostname=false",
        "rediss://:secret@host?ssl_ca_certs=missing.pem",
        "sentinel://:secret@host",
        "unix://:secret@relative/socket",
        "http://:secret@host",
        "secret",
    ],
)
def test_a_wrong_url_is_refused_without_being_quoted(url):
    with pytest.raises(ConfigurationError, match="DOCFERRY_REDIS_URL") as refusal:
        RedisAddress.of(Settings.load(redis_url=url))
    assert "secret" not in str(refusal.value)


def test_a_wrong_password_is_named(stack):
    with pytest.raises(ConfigurationError, match="refused the password"):
        stack.new_client(DOCFERRY_REDIS_URL=stack.redis.url.replace(REDIS_PASSWORD, "wrong")).status()


def test_a_long_home_with_spaces_and_letters_carries_a_conversion(embedded):
    home = embedded.folder / "Données de 张三; 100%" / ("deep " * 40).strip()
    result = embedded.run("convert", embedded.document(), "--to", "epub", "--out", "out", DOCFERRY_HOME=home)

    assert result.returncode == 0, result.stderr
    assert (embedded.out / "book.epub").exists()


def test_a_short_home_with_spaces_and_letters_is_reached_directly(short_folder):
    settings = Settings.load(home=short_folder)
    assert str(RedisAddress.of(settings)) == f"{short_folder}/redis/socket"

    with services(settings), Client(settings=settings) as client, App(settings).connection_for_write() as broker:
        broker.SimpleQueue("letters", no_ack=True).put("hello")
        with client.ledger.connection.redis() as redis:
            assert redis.llen("docferry:broker:letters") == 1


def test_a_cluster_is_refused_by_worker_and_client(embedded, new_redis):
    server = new_redis("--cluster-enabled", "yes", "--cluster-port", free_port())
    server.client.execute_command("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
    until(lambda: server.client.execute_command("CLUSTER INFO")["cluster_state"] == "ok")
    embedded.env["DOCFERRY_REDIS_URL"] = server.url

    worker = embedded.run("worker")
    assert (worker.returncode, "Redis Cluster" in worker.stderr) == (2, True)
    with pytest.raises(ConfigurationError, match="Redis Cluster"):
        embedded.submit()


def test_a_worker_refuses_eviction_of_lasting_keys_and_warns_of_no_persistence(stack):
    stack.redis.client.config_set("maxmemory-policy", "allkeys-lru", "appendonly", "no")
    refused = stack.run("worker")
    assert (refused.returncode, "Set it to noeviction" in refused.stderr) == (2, True)

    stack.redis.client.config_set("maxmemory-policy", "volatile-lru")
    worker = stack.add_worker("--only", "control", "--log-level", "warning")
    until(lambda: "LOSES EVERY JOB" in worker.logs())


def test_an_application_and_two_prefixes_share_one_redis(stack):
    stack.env |= {"CELERY_BROKER_URL": stack.redis.url, "DOCFERRY_PREFIX": "one"}
    redis, other = stack.redis.client, stack.new_client(DOCFERRY_PREFIX="two")
    application = Celery(broker=stack.redis.url, set_as_current=False)
    application.send_task("touch", [os.fspath(touched := stack.folder / "touched")])
    before = set(redis.keys())
    waiting = other.submit(stack.document("other.pdf"), to="epub", out=stack.out)
    stack.add_worker()

    job = delivered(stack.submit())

    assert [each.id for each in stack.client.jobs()] == [job.id]
    assert [(each.id, each.status) for each in other.jobs()] == [(waiting.id, "queued")]
    assert other.status()[0].workers == []
    assert {key for key in redis.scan_iter() if not key.startswith(("one:", "two:"))} == before
    assert redis.llen("celery") == 1

    stack.spawn(sys.executable, "-c", APPLICATION)
    until(touched.exists)
    assert until(application.control.ping) == [{"celery@application": {"ok": "pong"}}]
    application.control.purge()
    application.control.shutdown()
    until(lambda: stack.processes[-1].status == "exited")
    delivered(stack.submit("later.pdf"))
    assert "Got shutdown" not in stack.processes[0].logs()
    application.close()


def test_scripts_declare_no_keys_and_the_manual_says_what_that_excludes(stack):
    with stack.redis.client.monitor() as monitor:
        stack.submit()
        sent = next(each["command"] for each in monitor.listen() if "book.pdf" in each["command"]).split()

    assert (sent[0], sent[2]) == ("EVALSHA", "0")
    manual = " ".join((Path(__file__).parents[2] / "docs" / "operations.md").read_text().split())
    assert "work out their keys' names" in manual
    assert "Redis Cluster, proxies that route by key" in manual
