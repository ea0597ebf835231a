from contextlib import ExitStack, closing
from uuid import uuid4

import pytest

from docferry.sandbox import Options, Sandbox
from tests.sandbox.customer import Customer


@pytest.fixture(scope="session")
def shared_sandbox(tmp_path_factory):
    with Sandbox(tmp_path_factory.mktemp("sandbox")) as sandbox:
        yield sandbox


@pytest.fixture
def sandbox(shared_sandbox):
    """The shared server, holding its tasks, with a user whom no other test has. Its score runs on."""
    user = uuid4().hex
    shared_sandbox.configure(**Options(keys={user: user}, hold=True).model_dump())
    yield shared_sandbox
    shared_sandbox.clear_faults()
    shared_sandbox.open_gates()
    shared_sandbox.finish()


@pytest.fixture
def customer_of():
    with ExitStack() as stack:
        yield lambda *arguments: stack.enter_context(closing(Customer(*arguments)))


@pytest.fixture
def customer(sandbox, customer_of):
    return customer_of(sandbox)


@pytest.fixture
def own_sandbox(tmp_path):
    """A server for tests that read the score or end the process."""
    with Sandbox(tmp_path / "sandbox", hold=True) as sandbox:
        yield sandbox
