"""The date at which the service drops an unlaunched task."""

import pytest

from docferry.providers.pdfcraft.wire import task_of
from tests.support.stack import all_delivered
from tests.support.waiting import until


def test_a_task_that_expires_while_it_waits_is_replaced_before_its_turn(stack):
    sandbox = stack.sandbox
    sandbox.configure(hold=True)
    stack.add_worker()
    running = stack.submit_many(3)
    until(lambda: stack.charges == 3)
    sandbox.configure(upload_deadline=5)
    waiting = stack.submit("waiting.pdf")
    first = until(lambda: waiting.reload().status == "ready" and waiting.record.remote_id)
    sandbox.configure(upload_deadline=3600)

    until(lambda: waiting.reload().status == "ready" and waiting.record.remote_id != first)
    assert stack.charges == 3
    sandbox.configure(hold=False)
    all_delivered(running)
    assert (waiting.wait(60).status, stack.charges) == ("succeeded", 4)
    assert [request.status for request in sandbox.requests("launch")] == [200] * 4


@pytest.mark.parametrize(
    ("date", "expires"),
    [
        ("1970-01-01T00:00:02Z", 2000),
        ("1970-01-01T01:00:02.500000000+01:00", 2500),
        *((unreadable, None) for unreadable in ("2030-01-01T00:00:00", "tomorrow", "", 1800000000, None, {})),
    ],
)
def test_a_date_that_cannot_be_read_counts_as_absent(date, expires):
    assert task_of({"uuid": "u", "status": "waiting_for_upload", "expires_at": date}, str).expires == expires
