"""Under Sentinel, workers give no password away, and refuse a master that a split would leave paying."""

import json

import pytest

from docferry.errors import ConfigurationError
from docferry.workers.celery_app import App
from docferry.workers.doctor import examine
from docferry.workers.preflight import check_server
from tests.ledger.test_sentinel import SENTINEL_PASSWORD, Group, assert_paid_once, pause_in_mid_batch
from tests.support.stack import REDIS_PASSWORD
from tests.support.waiting import until


@pytest.fixture
def group(embedded, new_redis):
    group = Group(embedded, new_redis)
    del embedded.env["DOCFERRY_ALLOW_SENTINEL_SPLIT"]
    return group


def as_documented(group):
    group.master.client.config_set("min-replicas-to-write", 1, "min-replicas-max-lag", 10)
    group.sentinel.sentinel_set("main", "down-after-milliseconds", 30000)


def test_a_workers_statistics_and_configuration_hold_no_password(embedded, group):
    as_documented(group)
    embedded.add_worker("--only", "control")
    with App(embedded.client.settings) as app:
        inspect = app.control.inspect(limit=1)
        said = json.dumps([until(inspect.stats), until(inspect.conf), until(inspect.report)])
    assert "master_name" in said
    assert [secret for secret in (SENTINEL_PASSWORD, REDIS_PASSWORD) if secret in said] == []


@pytest.mark.parametrize("config", ["allowed", "refused"])
def test_workers_refuse_a_master_that_would_take_writes_alone(embedded, group, config):
    master = group.master.client
    master.execute_command("ACL", "SETUSER", "ferry", "on", f">{REDIS_PASSWORD}", "~*", "allchannels", "+@all")
    if config == "refused":
        master.execute_command("ACL", "SETUSER", "ferry", "-@dangerous", "+info")
    embedded.env["DOCFERRY_REDIS_URL"] = group.url.replace("://:", "://ferry:")
    settings = embedded.client.settings

    result = embedded.run("worker")
    assert (result.returncode, "Set min-replicas-to-write 1" in result.stderr) == (2, True)
    assert [each.level for each in examine(settings, 0) if each.check == "sentinel"] == ["failed"]
    [warning] = check_server(embedded.new_client(DOCFERRY_ALLOW_SENTINEL_SPLIT=1).settings)
    assert "could pay for one job" in warning

    # A lag of 0 turns the other setting off.
    master.config_set("min-replicas-to-write", 1, "min-replicas-max-lag", 0)
    with pytest.raises(ConfigurationError, match="min-replicas-max-lag 10"):
        check_server(settings)

    # This Sentinel replaces a master after 2 s.
    master.config_set("min-replicas-max-lag", 10)
    if config == "refused":
        assert "is taken to be 10" in check_server(settings)[0]
    else:
        with pytest.raises(ConfigurationError, match="down-after-milliseconds to 12000"):
            check_server(settings)

    as_documented(group)
    assert check_server(settings) == []


def test_nothing_is_paid_through_a_master_that_has_lost_its_replica_and_work_resumes_with_it(embedded, group):
    as_documented(group)
    batch = pause_in_mid_batch(embedded)
    group.replica.client.config_set("masterauth", "wrong")
    group.master.client.client_kill_filter(_type="replica")
    embedded.sandbox.configure(hold=False)

    until(lambda: "NOREPLICAS" in embedded.processes[-1].logs())
    until(lambda: all(task.status != "running" for task in embedded.sandbox.tasks()))
    assert embedded.charges == 3

    group.replica.client.config_set("masterauth", REDIS_PASSWORD)
    assert_paid_once(embedded, batch)
