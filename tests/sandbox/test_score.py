import hashlib

import pytest

from docferry.sandbox import Options
from docferry.sandbox.pdfcraft.runner import duration
from docferry.sandbox.pdfcraft.score import idle_slot_seconds
from docferry.sandbox.pdfcraft.task import Task
from docferry.sandbox.samples import make_pdf
from tests.sandbox.customer import wait_until


def test_the_score_counts_launches_and_tells_a_second_payment(own_sandbox, customer_of):
    customer, book = customer_of(own_sandbox), make_pdf("A book", pages=5)
    own_sandbox.occupy(1)
    first = customer.convert(book)
    customer.convert(book, output_format="epub")
    customer.launch(first)
    customer.launch(first, output_format="epub")
    assert own_sandbox.stats().charged_twice == 0

    customer.convert(book, notification_email="reader@example.com")
    stats = own_sandbox.stats()
    assert (stats.charges, stats.pages_charged, stats.charged_twice) == (3, 15, 1)
    assert stats.charges_by_sha256 == {hashlib.sha256(book).hexdigest(): 3}
    assert (stats.max_running, stats.conflicts_409) == (2, 1)
    assert (stats.requests["launch"], stats.requests["upload"], stats.api_requests) == (5, 3, 11)


def test_idle_time_is_counted_between_the_first_launch_and_the_last():
    spans = [(10, 14), (11, 20), (17, None)]
    tasks = [Task("user", "pdf", launched_at=start, finished_at=end) for start, end in spans]
    assert idle_slot_seconds(tasks, slots=2) == 1 + 3
    stranger = Task("user", "pdf", stranger=True, launched_at=1, finished_at=15)
    assert idle_slot_seconds([*tasks, stranger], slots=2) == 2


def test_times_follow_pages_and_content():
    def times(**options):
        return [duration(Task("user", "pdf", sha256=str(n), pages=10), Options(**options)) for n in range(50)]

    assert times(base_seconds=1, seconds_per_page=2) == [21] * 50
    jittered = times(base_seconds=10, jitter=0.2)
    assert jittered == times(base_seconds=10, jitter=0.2) != times(base_seconds=10, jitter=0.2, seed=1)
    assert 8 <= min(jittered) < 9 < 11 < max(jittered) <= 12
    assert all(3 <= seconds <= 4 for seconds in times(seconds_per_page=9, random_seconds=(3, 4)))


def test_a_task_takes_its_time_and_a_hold_outlasts_that(sandbox, customer):
    sandbox.configure(base_seconds=0)
    held = customer.start()
    sandbox.configure(base_seconds=0.1)
    timed = customer.start()
    assert customer.status(held) == "running"
    sandbox.configure(hold=False)
    wait_until(lambda: not customer.listed("running"))
    task = next(task for task in sandbox.tasks() if task.uuid == timed)
    assert task.finished_at - task.launched_at > 0.099


@pytest.mark.parametrize(("option", "operation"), [("latency", "launch"), ("upload_seconds", "upload")])
def test_the_log_shows_the_time_that_requests_are_given(sandbox, customer, option, operation):
    sandbox.configure(**{option: 0.05})
    uuid = customer.start()
    request = sandbox.requests(operation)[-1]
    assert (request.uuid, request.status) == (uuid, 200)
    assert request.answered_at - request.received_at > 0.049
    assert sandbox.requests()[-1].task_status == "running"


def test_a_download_takes_its_time(sandbox, customer):
    sandbox.configure(download_seconds=0.05)
    assert customer.storage.get(customer.result_url(customer.convert())).elapsed.total_seconds() > 0.049
