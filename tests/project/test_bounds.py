"""docferry beside an application's older packages. ops/test runs this a second time, at the lowest bounds."""

import os
import sys
from importlib.metadata import requires, version

import httpx
import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from tests.support.processes import WORKER_PYTHON
from tests.support.stack import address_of, delivered
from tests.support.waiting import PATIENCE

BOUNDS = {each.name: each.specifier for each in map(Requirement, requires("docferry")) if not each.marker}

pytestmark = pytest.mark.skipif(sys.executable == WORKER_PYTHON, reason="not at the lowest bounds")


def test_each_package_is_at_its_lower_bound():
    lowest = {name: Version(each.version) for name in BOUNDS for each in BOUNDS[name] if each.operator == ">="}
    assert {name: Version(version(name)) for name in BOUNDS} == lowest
    for name, promised in {"celery": "5.5", "redis": "5.2", "httpx": "0.28", "fastapi": "0.115"}.items():
        assert lowest[name] <= Version(promised)


@pytest.mark.parametrize("command", [("docferry", "worker"), ("celery", "-A", "docferry.workers", "worker")])
def test_a_worker_says_what_it_needs(stack, command):
    worker = stack.spawn(sys.executable, "-m", *command)
    assert worker.wait() != os.EX_OK
    assert "A worker needs celery 5.7 or newer (this is 5.5.0)" in " ".join(worker.logs().split())
    assert "Traceback" not in worker.logs()


def test_each_server_starts_and_answers(live):
    job = delivered(live.submit())
    paths = {
        "serve": ("/healthz", "/openapi.json", f"/v1/jobs/{job.id}", f"/v1/jobs/{job.id}/result"),
        "flower": ("/conversions", f"/conversions/job/{job.id}", "/tasks", "/api/tasks", "/metrics"),
        "sandbox": ("/v1/pcc-api/transforms/running/",),
    }
    servers = {command: live.start(command, "--port", "0") for command in paths}

    for command, server in servers.items():
        with httpx.Client(
            base_url=address_of(server), headers={"Authorization": "Bearer sandbox"}, trust_env=False
        ) as http:
            answers = {path: http.get(path, timeout=PATIENCE).status_code for path in paths[command]}
        assert answers == dict.fromkeys(answers, 200), server.logs()
