"""Run by test_testing.py, in order. Each test finds the stack empty, and leaves another kind of mess."""

import os
import time
from pathlib import Path

import pytest

from docferry import Client
from docferry.sandbox.samples import make_pdf

seen = []


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture
def stack(docferry_stack):
    client, sandbox = docferry_stack.client, docferry_stack.sandbox
    assert (client.jobs(), client.batches(), client.budgets()) == ([], [], [])
    assert (sandbox.tasks(), sandbox.refabric_jobs(), sandbox.requests(), sandbox.gated()) == ([], [], [], [])
    assert sandbox.stats().charges == 0
    assert not [path for path in Path(client.settings.store_location).rglob("*") if path.is_file()]
    assert not docferry_stack.out.exists()
    assert "job=" not in docferry_stack.log.read_text()
    return docferry_stack


def submit(stack, text="The same in every test"):
    return Client().submit(make_pdf(text), to="markdown", out=stack.out, idempotency_key=text)


def convert(stack):
    job = submit(stack).wait(60)
    assert (job.status, stack.sandbox.stats().charges, len(stack.sandbox.tasks())) == ("succeeded", 1, 1)
    assert not any(request.fault for request in stack.sandbox.requests())
    return stack.client.status()[0].workers[0].pid


@pytest.mark.parametrize("mess", ["launch", "upload", "download", "many", "cancelled", "settings", "stopped", "none"])
def test_one_stack_serves_them_all(stack, mess):
    seen.append(convert(stack))
    assert len(set(seen)) == 1
    if mess in ("launch", "upload", "download"):
        stack.sandbox.inject(mess, "gate" if mess == "launch" else "stall", times=None)
        submit(stack, "Stuck")
        until(stack.sandbox.gated)
    elif mess == "many":
        for number in range(20):
            submit(stack, f"Document {number}")
    elif mess == "cancelled":
        stack.sandbox.inject("upload", "gate")
        job = submit(stack, "Cancelled")
        until(stack.sandbox.gated)
        job.cancel()
    elif mess == "settings":
        stack.client.set_budget("month", 1)
        stack.client.pause()
        stack.sandbox.configure(hold=True, credit=0)
        stack.sandbox.occupy(3)
        stack.sandbox.inject("api", "drop", times=None)
    elif mess == "stopped":
        stack.sandbox.kill()


@pytest.mark.docferry(keys={"another": "user"})
def test_another_key_reaches_the_worker(stack):
    assert os.environ["PDFCRAFT_API_KEY"] == "another"
    assert convert(stack) not in seen
