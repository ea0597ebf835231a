"""docferry beside an application's older packages. ops/test runs this a second time, at the lowest bounds."""

import os
import sys
from importlib.metadata import requires, version

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from tests.support.processes import WORKER_PYTHON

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
