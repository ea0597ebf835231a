from uuid import uuid4

import pytest

from docferry.sandbox import Options, Sandbox


@pytest.fixture(scope="session")
def providers_sandbox(tmp_path_factory):
    with Sandbox(tmp_path_factory.mktemp("sandbox")) as sandbox:
        yield sandbox


@pytest.fixture
def sandbox(providers_sandbox):
    """For tests without a worker: a shared server that holds its tasks, with a user whom no other test has."""
    user = uuid4().hex
    providers_sandbox.configure(**Options(keys={user: user}, hold=True, convert=False).model_dump())
    yield providers_sandbox
    providers_sandbox.clear_faults()
    providers_sandbox.open_gates()
    providers_sandbox.finish()
