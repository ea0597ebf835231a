import os
from contextlib import closing

import pytest
from pytest_celery import CeleryTestBroker, CeleryTestWorker

from docferry.sandbox import Sandbox

pytest.register_assert_rewrite("tests.support")

from tests.support.bench_fixtures import bench, redis_server  # noqa: E402, F401
from tests.support.redis_fixtures import certificates, new_redis, tls_options, tls_query  # noqa: E402, F401
from tests.support.stack import Stack  # noqa: E402


def pytest_itemcollected(item):
    if "bucket" in item.fixturenames:
        item.add_marker("s3")
    if {"stack", "embedded"}.intersection(item.fixturenames):
        item.add_marker("processes")


@pytest.fixture(autouse=True)
def own_settings(monkeypatch, tmp_path):
    """No test sees the developer's key, Redis, data folder or .env file."""
    for name in list(os.environ):
        if name.startswith(("DOCFERRY_", "PDFCRAFT_", "CELERY_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("DOCFERRY_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def stacks_sandbox(tmp_path_factory):
    """Each stack resets it, which is much quicker than a start."""
    with Sandbox(tmp_path_factory.mktemp("sandbox")) as sandbox:
        yield sandbox


@pytest.fixture
def stack(tmp_path, stacks_sandbox):
    """Redis and the sandbox, with no worker yet."""
    with closing(Stack(tmp_path, stacks_sandbox)) as stack:
        yield stack


@pytest.fixture
def embedded(tmp_path, stacks_sandbox):
    """The sandbox alone: commands start their own Redis."""
    with closing(Stack(tmp_path, stacks_sandbox, embedded=True)) as stack:
        yield stack


@pytest.fixture
def live(stack, celery_setup):
    """The stack with one worker, `live.worker`."""
    stack.worker = celery_setup.worker.container
    return stack


# pytest-celery's own versions of these three need Docker.
@pytest.fixture
def celery_broker(stack):
    return CeleryTestBroker(stack.redis)


@pytest.fixture
def celery_worker(stack, celery_setup_app):
    return CeleryTestWorker(stack.add_worker(), celery_setup_app)


@pytest.fixture
def celery_backend_cluster():
    return None
