from contextlib import closing

import pytest

from tests.notify.receiver import SECRET, Receiver


@pytest.fixture
def receiver(stack):
    stack.env |= {"DOCFERRY_WEBHOOK_SECRET": SECRET, "DOCFERRY_ALLOW_PRIVATE_URLS": "1"}
    with closing(Receiver()) as receiver:
        yield receiver
