"""The Python client against a real ledger. Nothing here needs a worker."""

import io
import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import docferry
from docferry import Client, IdempotencyConflict, InvalidDocument, InvalidRequest, NotFound, OutputConflict, WaitTimeout
from docferry.sandbox.samples import make_epub, make_pdf
from docferry.settings import Settings


def test_the_public_names_exist_and_load_neither_celery_nor_a_web_framework(stack):
    program = (
        "import sys, docferry\n"
        "for name in docferry.__all__: getattr(docferry, name)\n"
        f"docferry.Client().submit({str(stack.document())!r}, to='epub', out='out')\n"
        "print(*sorted({'celery', 'kombu', 'fastapi', 'starlette', 'tornado', 'httpx'} & sys.modules.keys()))"
    )
    run = subprocess.run([sys.executable, "-c", program], env=stack.environment(), capture_output=True, text=True)

    assert (run.stdout, run.stderr) == ("\n", "")
    assert {"Client", "AsyncClient", "Job", "Batch", "DocferryError"} < set(docferry.__all__)


def test_a_client_never_starts_a_ledger_of_its_own():
    with pytest.raises(docferry.LedgerUnavailable, match="docferry up"):
        Client()


def test_submitting_writes_the_record_and_nothing_else(stack):
    batch = stack.submit_many(50)

    assert (batch.total, batch.unfinished, batch.status) == (50, 50, "running")
    assert {job.status for job in batch.jobs} == {"queued"}
    assert stack.redis.client.keys("docferry:broker:*") == []
    assert stack.sandbox.stats().api_requests == 0


def test_the_same_submit_is_the_same_job(stack):
    book = stack.document()
    first, again = stack.submit(book), stack.submit(book, to="MD", out=stack.out / "sub" / "..")

    assert (again.id, first.repeated, again.repeated) == (first.id, False, True)
    assert stack.submit(book, to="epub").id != first.id
    assert stack.submit(book, out=stack.folder / "elsewhere").id != first.id


def test_a_key_names_one_request(stack):
    job = stack.submit(idempotency_key="order-17")

    assert stack.submit(idempotency_key="order-17").id == job.id
    with pytest.raises(IdempotencyConflict) as raised:
        stack.submit("other.pdf", idempotency_key="order-17")
    assert raised.value.to_dict().keys() == {"code", "message", "retryable", "field"}
    assert len(stack.client.jobs()) == 1


def test_a_destination_is_reserved_by_the_first_job_that_wants_it(stack):
    first = stack.submit(make_pdf("one"), name="scan.pdf")

    with pytest.raises(OutputConflict, match=first.id):
        stack.submit(make_pdf("two"), name="Scan.pdf")
    assert len(list((stack.home / "store" / "sources").iterdir())) == 1

    stack.submit(make_pdf("two"), name="scan.pdf", overwrite=True)
    assert (first.reload().status, first.error.code) == ("cancelled", "superseded")


@pytest.mark.parametrize(
    ("source", "options", "kind", "field"),
    [
        (b"", {}, InvalidDocument, "source"),
        (b"<html>", {}, InvalidDocument, "source"),
        (io.StringIO("text"), {}, InvalidRequest, "source"),
        (None, {}, InvalidRequest, "source"),
        (make_epub("text"), {}, InvalidRequest, "to"),
        (make_pdf("text"), {"to": "pdf"}, InvalidRequest, "translate"),
        (make_pdf("text"), {"to": ["epub", "markdown"]}, InvalidRequest, "to"),
        (make_pdf("text"), {"out": ""}, InvalidRequest, "out"),
        (make_pdf("text"), {"priority": "urgent"}, InvalidRequest, "priority"),
        (make_pdf("text"), {"start_timeout": float("nan")}, InvalidRequest, "start_timeout"),
        (make_pdf("text"), {"idempotency_key": ""}, InvalidRequest, "idempotency_key"),
        (make_pdf("text"), {"account": "nobody"}, InvalidRequest, "account"),
        (make_pdf("text"), {"temporary_out": True}, InvalidRequest, "temporary_out"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused_before_anything_is_touched(source, options, kind, field, tmp_path):
    # Nothing listens here, so a refusal that came after the first look at the ledger would be another error.
    client = Client(settings=Settings.load(redis_url="unix:///nowhere", sandbox=True))
    with pytest.raises(kind) as raised:
        client.submit(source, **{"to": "markdown", "out": "out"} | options)

    assert (raised.value.field, raised.value.retryable) == (field, False)
    assert list(tmp_path.iterdir()) == []


def test_a_misspelled_option_is_not_ignored(stack):
    with pytest.raises(TypeError, match="budgte"):
        stack.submit(budgte="small")


def test_one_bad_file_never_stops_a_batch(stack):
    good = stack.documents(2)
    (empty := stack.folder / "in" / "empty.pdf").touch()

    batch = stack.submit_many([good[0], empty, stack.folder / "missing.pdf", good[1]])

    assert sorted(job.source for job in batch.jobs) == list(map(str, good))
    assert {(warning["code"], warning["source"]) for warning in batch.summary.warnings} == {
        ("source_empty", str(empty)),
        ("source_missing", str(stack.folder / "missing.pdf")),
    }


def test_jobs_are_listed_newest_first_a_page_at_a_time(stack):
    jobs = [stack.submit(f"{number}.pdf") for number in range(7)]
    jobs[2].cancel()
    newest_first = [job.id for job in reversed(jobs)]

    first_page = stack.client.jobs(limit=4)
    rest = stack.client.jobs(after=first_page[-1].id)

    assert [job.id for job in first_page + rest] == newest_first
    assert [job.id for job in stack.client.jobs(status="cancelled")] == [jobs[2].id]
    assert [job.id for job in stack.client.search("5.PDF")[0]] == [jobs[5].id]
    with pytest.raises(NotFound):
        stack.client.get("nothing")


def test_a_wait_that_times_out_says_why(stack):
    batch = stack.submit_many(1)
    for waited in (batch, batch.jobs[0]):
        with pytest.raises(WaitTimeout, match="No worker is alive") as raised:
            waited.wait(timeout=0.05)
        assert isinstance(raised.value, TimeoutError)


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")  # Forking among threads is what it tests.
def test_one_client_serves_threads_and_forks(stack):
    documents = stack.documents(60)
    stack.submit(documents[0])

    with ThreadPoolExecutor(8) as threads:
        submitted = threads.map(stack.submit, documents[:40])
        forks = [
            multiprocessing.get_context("fork").Process(target=stack.submit, args=[each]) for each in documents[50:]
        ]
        for fork in forks:
            fork.start()
        assert [job.source for job in submitted] == list(map(str, documents[:40]))

    assert [fork.join(60) or fork.exitcode for fork in forks] == [0] * 10
    assert len(stack.client.jobs()) == 50


def test_a_client_that_names_no_service_uses_its_workers(live):
    live.wait_for_workers()
    client = live.new_client(PDFCRAFT_BASE_URL=None, PDFCRAFT_API_KEY=None)

    assert client.account().id == live.client.account().id != "default"
    assert client.submit(live.document(), to="epub", out=live.out).wait(60).status == "succeeded"


def test_an_output_folder_is_not_made_anew_on_the_mount_point_of_a_drive_that_dropped_out(stack, monkeypatch):
    (drive := stack.folder / "drive").mkdir()
    mounts = {"/", str(drive.resolve())}
    monkeypatch.setattr("os.path.ismount", mounts.__contains__)
    stack.submit(out=drive / "books")
    (drive / "books").rename(stack.folder / "on-the-drive")
    mounts.remove(str(drive.resolve()))

    with pytest.raises(docferry.StorageUnavailable, match="was a mounted drive"):
        stack.submit(out=drive / "books")
    assert list(drive.iterdir()) == []

    (drive / "books" / ".docferry").mkdir(parents=True)
    assert stack.submit(out=drive / "books").repeated


def test_a_batch_with_a_key_takes_no_limit(stack):
    with pytest.raises(InvalidRequest, match="can't have an idempotency key"):
        stack.submit_many(2, limit=1, idempotency_key="order")
    assert stack.client.jobs() == []
