from contextlib import closing

import pytest

from tests.ledger.bench import Bench
from tests.support.clockwork import Clockwork
from tests.support.processes import RedisServer


@pytest.fixture(scope="session")
def redis_server(tmp_path_factory):
    server = RedisServer(tmp_path_factory.mktemp("redis"), "--appendonly", "no")
    yield server
    server.teardown()


@pytest.fixture
def bench(redis_server):
    with closing(Bench(Clockwork(redis_server))) as bench:
        yield bench
