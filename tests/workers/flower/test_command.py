"""Starting and stopping Flower, and who gets in."""

import socket
import subprocess
import sys
from contextlib import suppress

import httpx
import psutil
import pytest

from docferry.errors import ConfigurationError
from docferry.settings import Settings
from docferry.workers import flower as flower_package
from tests.support.waiting import PATIENCE, until

GUARDED = ("/broker", "/conversions", "/conversions/jobs", "/tasks", "/api/tasks", "/metrics", "/static/js/flower.js")


def ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def test_without_a_password_only_this_machines_own_pages_get_in(embedded, start_flower):
    flower = start_flower(embedded)
    (child,) = flower.process.descendants()
    assert {each.laddr.ip for each in child.net_connections() if each.status == "LISTEN"} == {"127.0.0.1"}
    job = embedded.submit(embedded.document("caf\udce9\x1b.pdf"))
    assert r"caf\xe9\x1b.pdf" in flower.get("/conversions").text

    for path in GUARDED:
        answer = flower.get(path, headers={"Host": "localhost:1"})
        assert (answer.status_code, answer.headers.get("Access-Control-Allow-Origin")) == (200, None)
        assert "frame-ancestors 'none'" in answer.headers["Content-Security-Policy"]
        for host in ("rebound.example", "127.0.0.1.rebound.example"):
            assert flower.get(path, headers={"Host": host}).status_code == 403
    assert flower.get("/conversions", headers={"Host": "[::1]:1"}).status_code == 200
    for headers in ({"Origin": "http://localhost:1"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}):
        for path in (f"/conversions/job/{job.id}/cancel", "/api/task/send-task/docferry.launch"):
            assert flower.post(path, headers=headers).json()["error"]["code"] == "forbidden"
    assert flower.get(f"/conversions/job/{job.id}/cancel").status_code == 200
    assert job.reload().status == "queued"

    assert flower.get("/conversions/job/nothing").status_code == 404
    assert flower.get("/conversions?status=lost").status_code == 400
    for path in ("batch/nothing", "batch/nothing/pause", "account/nobody/resume", "job/nothing/retry"):
        assert flower.get(f"/conversions/{path}").status_code == 404
    assert flower.post(f"/conversions/job/{job.id}/retry", data={"seen": "-1"}).status_code == 400
    assert flower.post(f"/conversions/job/{job.id}/cancel", headers={"Origin": flower.address}).status_code == 303
    assert job.reload().status == "cancelled"

    assert flower.process.terminate() == 0
    assert ended(child)
    assert not (embedded.home / "redis" / "socket").exists()
    assert "Traceback" not in flower.process.logs()


def test_a_password_guards_everything_but_the_health_check(stack, start_flower):
    flower = start_flower(stack, DOCFERRY_FLOWER_PASSWORD="open:sesame, please")
    for path in GUARDED:
        assert flower.get(path).headers["WWW-Authenticate"].startswith("Basic")
        assert flower.get(path, auth=("me", "open")).status_code == 401
        assert flower.get(path, headers={"Authorization": "Basic %"}).status_code == 401
        behind_proxy = flower.get(path, auth=("me", "open:sesame, please"), headers={"Host": "flower.example"})
        assert behind_proxy.status_code == 200

    flower.auth = ("me", "open:sesame, please")
    stack.redis.freeze()
    with pytest.raises(httpx.ReadTimeout):
        flower.get("/conversions", timeout=0.5)
    # Well within the ten seconds for which that request waits on Redis.
    assert flower.get("/healthcheck", timeout=8).text == "OK"
    stack.redis.kill()
    assert flower.get("/metrics").status_code == 503

    (child,) = flower.process.descendants()
    flower.process.process.kill()
    until(lambda: ended(child))


def test_a_taken_port_and_an_open_address_are_refused(stack):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        refused = stack.run("flower", "--port", port)
        assert (refused.returncode, f"Can't listen on port {port}" in refused.stderr) == (2, True)
        refused = stack.run("flower", "--host", "0.0.0.0", "--port", port)
        assert (refused.returncode, "Set DOCFERRY_FLOWER_PASSWORD" in refused.stderr) == (2, True)
        refused = stack.run("flower", "--port", port, "--url-prefix", "/a(b")
        assert (refused.returncode, "--url-prefix must be a path" in refused.stderr) == (2, True)


def test_running_moves_off_the_default_port_but_not_off_a_chosen_one(stack, monkeypatch):
    settings = Settings.load(redis_url=stack.redis.url)
    job = stack.submit()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(ConfigurationError, match="Can't listen"), flower_package.running(settings, port):
            pass
        monkeypatch.setattr(flower_package, "FLOWER_PORT", port)
        with flower_package.running(settings, port) as address:
            assert job.id in httpx.get(f"{address}/conversions", timeout=PATIENCE, trust_env=False).text
            (child,) = [each for each in psutil.Process().children() if "docferry.workers.flower" in each.cmdline()]
    assert ended(child)


def test_the_launcher_is_light_to_import():
    check = "import sys, docferry.workers.flower; assert not {'celery', 'flower', 'tornado'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
