"""examples/docling, and the same provider as if its service charged. The last test needs the real server."""

import ast
import os
import re
import shutil
import threading
from pathlib import Path

import httpx
import pytest

from tests.providers.direct import serving
from tests.providers.docling import KEY, Imitation
from tests.support.processes import free_port, is_listening
from tests.support.stack import delivered, failed, reaches
from tests.support.waiting import until

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "docling"


def use(stack, url, provider="docling_provider:Docling"):
    (stack.folder / "paid.py").write_text(
        "from docling_provider import Docling\nclass Paid(Docling):\n    free = False\n"
    )
    settings = {"PROVIDER": provider, "BASE_URL": url, "API_KEY": KEY}
    stack.env |= {f"DOCFERRY_ACCOUNTS__DOCLING__{name}": value for name, value in settings.items()}
    stack.env["PYTHONPATH"] = os.pathsep.join(map(str, (stack.folder, EXAMPLE, ROOT)))


@pytest.fixture
def server(stack):
    imitation = Imitation()
    with serving(imitation.answer) as imitation.url:
        use(stack, imitation.url)
        yield imitation


def submit(stack, source, **options):
    return stack.submit(source, account="docling", **options)


def kill_during_submit(stack, server, name):
    """The server takes the document, and the worker dies before it hears so. Another worker takes over."""
    doomed, killed = stack.add_worker(), threading.Event()

    def kill():
        doomed.kill()
        killed.set()

    server.after_submit = kill
    job = submit(stack, name)
    until(killed.is_set)
    server.after_submit = lambda: None
    stack.add_worker()
    return job


def test_free_work_is_sent_again_whatever_is_lost_and_is_never_billed(stack, server):
    stack.client.set_tenant("acme", monthly_pages=1)
    job = delivered(kill_during_submit(stack, server, "first.pdf"))
    assert server.submits == [{"pipeline": "standard", "target_type": "zip", "image_export_mode": "referenced"}] * 2
    assert (stack.out / "first" / "document.md").read_text() == "![Image](artifacts/image.png)"
    assert (stack.out / "first" / "artifacts" / "image.png").read_bytes() == Path(job.record.source).read_bytes()

    server.holding = True
    forgotten = reaches(submit(stack, "second.pdf", tenant="acme"), "running")
    server.restart()
    server.holding = False
    delivered(forgotten)
    assert len(server.submits) == 4

    server.restart()
    stack.empty_the_store()
    shutil.rmtree(stack.out / "second")
    delivered(submit(stack, "second.pdf", tenant="acme"))
    assert len(server.submits) == 5

    bad = stack.document("bad.pdf")
    bad.write_bytes(bad.read_bytes() + b"%unreadable\n")
    assert failed(submit(stack, bad), "task_failed").error.message == "Internal processing error."
    assert (stack.client.payments(), stack.client.tenants()[0]["spent"]) == ([], 0)


def test_paid_work_without_a_key_is_sent_again_only_when_told_to_pay(stack, server):
    use(stack, server.url, "paid:Paid")
    killed = failed(kill_during_submit(stack, server, "killed.pdf"), "launch_in_doubt")
    assert f"docferry retry {killed.id} --pay" in killed.error.message

    server.after_submit = lambda: (502, b"<html>")
    failed(submit(stack, "unanswered.pdf"), "launch_in_doubt")
    assert len(server.submits) == len(stack.client.payments()) == 2

    refusals = [(429, {}, {"Retry-After": "1"})]
    server.after_submit = lambda: refusals.pop() if refusals else None
    delivered(killed.retry(pay=True))
    assert (len(server.submits), len(stack.client.payments())) == (4, 3)

    server.holding = True
    forgotten = reaches(submit(stack, "forgotten.pdf"), "running")
    server.restart()
    failed(stack.miss_for_minutes(forgotten), "result_expired")

    reaches(submit(stack, "wiped.pdf"), "running")
    stack.redis.client.flushall()
    failed(submit(stack, "wiped.pdf"), "launch_in_doubt")
    assert len(server.submits) == 6


def test_a_source_that_has_changed_fails_its_job_before_anything_is_sent(stack, server):
    use(stack, server.url, "paid:Paid")
    job = submit(stack, "book.pdf")
    stack.document("book.pdf", "Other words")

    stack.add_worker()

    failed(job, "source_changed")
    assert (server.submits, stack.client.payments()) == ([], [])
    stack.document("book.pdf")
    delivered(job.retry(pay=True))


def test_the_example_imports_only_names_that_the_guide_shows():
    guide = (ROOT / "docs" / "providers.md").read_text()
    imports = [
        each for each in ast.parse((EXAMPLE / "docling_provider.py").read_text()).body if hasattr(each, "module")
    ]

    names = [name for each in imports for name in (each.module, *(alias.name for alias in each.names))]

    assert names
    assert [name for name in names if not re.search(rf"\b{name}\b", guide)] == []


@pytest.mark.timeout(1200)
@pytest.mark.skipif("DOCLING_SERVE" not in os.environ, reason="examples/docling/README.md says how to run this")
def test_the_real_server_converts_real_documents_through_a_killed_worker_and_a_restart(stack):
    port, documents = free_port(), sorted(Path(os.environ["DOCLING_DOCUMENTS"]).glob("*.pdf"))
    command = (os.environ["DOCLING_SERVE"], "run", "--host", "127.0.0.1", "--port", port)
    use(stack, url := f"http://127.0.0.1:{port}")
    server = stack.spawn(*command, DOCLING_SERVE_API_KEY=KEY, PYTHONPATH=None)
    until(lambda: is_listening(port), 300)
    doomed = stack.add_worker()
    jobs = [submit(stack, document) for document in documents]

    until(lambda: any(job.reload().status == "running" for job in jobs), 300)
    doomed.kill()
    lost = {job.id: job.record.remote_id for job in jobs if job.reload().status == "running"}
    server.restart()
    stack.add_worker()

    for job in jobs:
        job.wait(600)
        size = (stack.out / Path(job.source).stem / "document.md").stat().st_size if job.output else None
        print(job.source, job.status, size, [warning.code for warning in job.warnings], "resent" * (job.id in lost))
    assert {job.status for job in jobs} == {"succeeded"}
    assert lost
    assert not {job.record.remote_id for job in jobs} & {*lost.values()}
    polls = (httpx.get(f"{url}/v1/status/poll/{each}", headers={"X-Api-Key": KEY}) for each in lost.values())
    assert {poll.status_code for poll in polls} == {404}
    assert stack.client.payments() == []
