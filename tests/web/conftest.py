from contextlib import ExitStack

import httpx
import pytest

from tests.support.stack import address_of
from tests.support.waiting import PATIENCE
from tests.web.calls import WEBHOOK_SECRET, Api, Receiver


@pytest.fixture
def serve(stack):
    """Starts `docferry serve` on a free port, with further settings, and gives a client for it."""
    stack.env |= {"DOCFERRY_WEBHOOK_SECRET": WEBHOOK_SECRET, "DOCFERRY_ALLOW_PRIVATE_URLS": "1"}

    def start(**env):
        process = stack.start("serve", "--port", "0", **env)
        api = Api(base_url=address_of(process), timeout=httpx.Timeout(2 * PATIENCE), trust_env=False)
        api.process, api.private = process, [str(stack.folder), f"127.0.0.1:{stack.redis.port}"]
        return cleanup.enter_context(api)

    with ExitStack() as cleanup:
        yield start


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver
