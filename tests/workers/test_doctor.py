"""`docferry doctor`, against real servers and workers."""

import json
import signal

import psutil
import pytest

from docferry.ledger.checks import judge
from docferry.workers.doctor import examine, examine_host
from tests.support.processes import free_port
from tests.support.stack import API_KEY
from tests.support.waiting import PATIENCE, until


def faults(stack, examination=examine, patience=PATIENCE, **env):
    """What isn't ok, by check."""
    findings = examination(stack.new_client(**env).settings, patience)
    assert all(finding.fix for finding in findings if finding.level != "ok")
    return {finding.check: f"{finding.level}: {finding}" for finding in findings if finding.level != "ok"}


def test_a_sound_fleet_passes_and_each_fault_names_its_fix(live):
    live.wait_for_workers()
    result = live.run("doctor", PDFCRAFT_API_KEY=None)
    assert result.returncode == 0, result.stdout
    checks = [line.split()[:2] for line in result.stdout.splitlines()]
    assert checks == [
        ["ok", check] for check in ("version", "eviction", "persistence", "workers", "key", "store", "room")
    ]
    assert (live.sandbox.tasks(), list((live.home / "store").iterdir())) == ([], [])

    # Each process has a memory:// of its own, as each host has its own disk.
    assert "doesn't see the file" in faults(live, DOCFERRY_STORE="memory://store")["store"]
    assert "Set DOCFERRY_STORE" in faults(live, DOCFERRY_STORE=live.document() / "store")["store"]

    live.sandbox.inject("list_running", "status", times=None, status=503)
    assert "Check PDFCRAFT_BASE_URL" in faults(live)["key"]
    live.sandbox.clear_faults()

    live.sandbox.inject("list_running", "gate", times=None, when="before")
    until(lambda: "still waiting" in faults(live, patience=1, PDFCRAFT_API_KEY=None).get("workers", ""))
    live.sandbox.clear_faults()
    live.sandbox.open_gates()

    live.sandbox.configure(keys={"a-new-key": "user"})
    live.redis.client.config_set("maxmemory-policy", "allkeys-lru", "appendonly", "no")
    result = live.run("doctor", "--json", PDFCRAFT_API_KEY=None)
    report = json.loads(result.stdout)
    assert (result.returncode, report["ok"], API_KEY in result.stdout) == (1, False, False)
    assert {each["check"]: (each["level"], each["fix"]) for each in report["findings"] if each["fix"]} == {
        "eviction": ("failed", "Set it to noeviction."),
        "persistence": ("warning", "Set appendonly yes."),
        "key": ("failed", "Mend PDFCRAFT_API_KEY there."),
    }


def test_the_health_check_follows_this_hosts_worker_and_asks_nothing_of_the_service(live, monkeypatch):
    live.wait_for_workers()
    assert live.run("doctor", "--local").returncode == 0

    with monkeypatch.context() as elsewhere:
        elsewhere.setattr("docferry.workers.doctor.gethostname", lambda: "elsewhere")
        assert "No worker is alive on elsewhere" in faults(live, examine_host)["workers"]

    (control,) = live.status.workers
    (transfers,) = (each for each in psutil.Process(live.worker.pid).children() if each.pid != control.pid)
    transfers.send_signal(signal.SIGSTOP)
    assert "doesn't answer" in faults(live, examine_host, patience=1)["workers"]

    live.redis.kill()
    assert faults(live, examine_host)["redis"].startswith("failed")
    assert live.sandbox.stats().api_requests == 0


def test_a_missing_worker_or_half_of_one_is_named(stack):
    found = faults(stack, PDFCRAFT_API_KEY=None)
    assert "failed: No worker is alive" in found["workers"]
    assert "Set PDFCRAFT_API_KEY" in found["key"]

    stack.submit()
    assert "1 unfinished job and no worker" in faults(stack)["workers"]

    stack.add_worker("--only", "control")
    stack.wait_for_workers()
    assert "docferry worker --only transfers" in faults(stack)["workers"]
    assert faults(stack, examine_host) == {}


def test_each_cause_that_status_names_is_reported_and_a_stall_fails(live):
    live.wait_for_workers()
    assert live.run("pause").returncode == 0
    assert faults(live)["work"].startswith("warning: ")

    live.sandbox.configure(credit=0)
    live.submit()
    assert live.run("resume").returncode == 0
    live.wait_for_cause("no_credit")
    assert live.run("pause").returncode == 0
    result = live.run("doctor", "--json")

    found = [each for each in json.loads(result.stdout)["findings"] if each["fix"]]
    causes = [(f"Account {live.status.id}: {cause.message}", cause.action) for cause in live.status.causes]
    assert len(causes) >= 2
    assert [(each["message"], each["fix"]) for each in found] == causes
    assert (result.returncode, {each["level"] for each in found}) == (1, {"failed"})


def test_a_key_that_no_answer_proves_isnt_called_good(stack):
    account = {"PROVIDER": "refabric", "API_KEY": "any", "BASE_URL": stack.sandbox.base_url}
    stack.env |= {f"DOCFERRY_ACCOUNTS__IMAGES__{name}": value for name, value in account.items()}
    assert "Set DOCFERRY_ACCOUNTS__IMAGES__AUTH_HEADER" in faults(stack)["key"]
    assert "No free request proved" in faults(stack, DOCFERRY_ACCOUNTS__IMAGES__AUTH_HEADER="X-Key")["key"]


def test_key_and_store_are_still_checked_without_redis(stack):
    found = faults(stack, DOCFERRY_REDIS_URL=f"redis://127.0.0.1:{free_port()}", PDFCRAFT_API_KEY="wrong")
    assert list(found) == ["redis", "key", "store"]


def test_a_new_installation_with_a_good_key_passes(embedded):
    result = embedded.run("doctor")
    assert (result.returncode, "docferry up" in result.stdout) == (0, True)
    assert embedded.run("doctor", "--local").returncode == 1


def test_a_replica_is_refused(stack, new_redis):
    replica = new_redis("--replicaof", "127.0.0.1", stack.redis.port)
    assert "is a replica" in faults(stack, DOCFERRY_REDIS_URL=replica.url)["redis"]


@pytest.mark.parametrize(
    ("change", "check", "level"),
    [
        ({"redis_version": "6.2.14"}, "version", "failed"),
        ({"maxmemory": 100, "used_memory": 95}, "eviction", "warning"),
        ({"aof_last_write_status": "err"}, "persistence", "failed"),
    ],
)
def test_what_else_redis_can_say_of_itself(new_redis, change, check, level):
    findings = judge(new_redis().client.info() | change)
    assert [(each.check, each.level) for each in findings if each.fix] == [(check, level)]
