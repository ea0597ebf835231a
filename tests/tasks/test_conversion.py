"""Documents go through real workers to their destinations."""

import hashlib
import io
import sys
import zipfile

import psutil

from docferry.sandbox.samples import make_epub, make_pdf
from tests.support.processes import is_alive
from tests.support.stack import all_delivered, delivered, failed, reaches
from tests.support.waiting import until


def test_a_pdf_becomes_markdown_through_the_five_steps(live, celery_setup):
    live.sandbox.configure(convert=True, base_seconds=0.3)
    job = delivered(live.submit(live.document("tides.pdf", "The tide turns at noon")))

    assert job.output == live.out / "tides" / "document.md"
    assert "The tide turns at noon" in job.output.read_text()
    assert [entry["event"] for entry in job.timeline()] == [
        *("submitted", "staging", "ready", "running", "downloading", "succeeded")
    ]
    for step in ("create", "upload", "launch", "poll", "download"):
        celery_setup.worker.assert_log_exists(f" {step}: ")
    stats = live.sandbox.stats()
    assert (stats.charges, stats.key_leaks) == (1, 0)
    assert sorted(path.name for path in live.out.iterdir()) == [".docferry", "tides"]


def test_every_output_and_parameter_reaches_the_service(live):
    book = live.document()
    (epub := live.folder / "novel.epub").write_bytes(make_epub("Once upon a time"))
    jobs = {
        "book.zip": live.submit(book, zip=True),
        "book.epub": live.submit(book, to="epub", footnotes=True, email="me@example.org", email_language="de"),
        "book.de.pdf": live.submit(book, to="pdf", translate="DE", prompt="Be brief"),
        "book.zh-CN/document.md": live.submit(book, translate="zh_cn", rendering="bilingual"),
        "novel.fr.epub": live.submit(epub, to="epub", translate="fr"),
    }

    sent = {}
    for name, job in jobs.items():
        assert delivered(job).output == live.out / name
        sent[name] = next(task for task in live.sandbox.tasks() if task.uuid == job.record.remote_id).parameters
    assert "document.md" in zipfile.ZipFile(live.out / "book.zip").namelist()
    assert sent["book.epub"]["refinement"] == "refinement_with_footnotes"
    assert sent["book.epub"]["notification_email"] == "me@example.org"
    assert sent["book.epub"]["notification_language"] == "de-DE"
    assert sent["book.de.pdf"]["translation_prompt"] == "Be brief"
    assert sent["book.zh-CN/document.md"]["rendering_mode"] == "bilingual"
    assert sent["novel.fr.epub"]["target_language"] == "fr"


def test_three_workers_keep_to_the_cap_and_pay_once_for_each_document(stack):
    stack.sandbox.configure(base_seconds=0.2, jitter=0.5)
    workers = [stack.add_worker() for _ in range(3)]
    stack.wait_for_workers(3)
    documents = stack.documents(30)

    batch = all_delivered(stack.submit_many(documents))

    stats = stack.sandbox.stats()
    assert (stats.charges, stats.max_running, stats.conflicts_409) == (30, 3, 0)
    for document, job in zip(documents, batch.jobs, strict=True):
        assert hashlib.sha256(document.read_bytes()).hexdigest() in job.output.read_text()
    assert sum(" launch: " in worker.logs() for worker in workers) > 1


def test_celerys_own_command_runs_a_whole_worker_whatever_the_applications_settings(stack):
    (stack.folder / "tasks.py").write_text("raise SystemExit('the application was imported')")
    stack.spawn(
        *(sys.executable, "-m", "celery", "-A", "docferry.workers", "worker", "--concurrency", "2"),
        CELERY_BROKER_URL="memory://",
        CELERY_RESULT_BACKEND="no.such.backend",
        CELERY_CONFIG_MODULE="tasks",
        DJANGO_SETTINGS_MODULE="tasks",
    )
    all_delivered(stack.submit_many(4))


class Stream(io.RawIOBase):
    """A request body: it can be read once, and has no name."""

    def __init__(self, content):
        self._content = io.BytesIO(content)

    def readable(self):
        return True

    def readinto(self, buffer):
        return self._content.readinto(buffer)


def test_bytes_and_open_files_wait_in_the_store_until_they_are_delivered(live):
    live.sandbox.configure(hold=True)
    with live.document("opened.pdf").open("rb") as opened:
        opened.read(10)
        jobs = [
            live.submit(make_pdf("bytes"), name="../../upload.pdf"),
            live.submit(opened),
            live.submit(Stream(make_pdf("stream")), name="stream.pdf"),
        ]
    assert live.submit(make_pdf("bytes"), name="upload.pdf").id == jobs[0].id
    store = live.home / "store" / "sources"
    assert len(list(store.iterdir())) == 3

    live.sandbox.configure(hold=False)
    live.sandbox.finish()

    assert [delivered(job).output.parent for job in jobs] == [live.out / n for n in ("upload", "opened", "stream")]
    until(lambda: not any(store.iterdir()))


def test_status_names_an_upload_that_cannot_be_deleted_until_it_is_gone(live):
    live.sandbox.configure(hold=True)
    job = reaches(live.submit(make_pdf("bytes"), name="upload.pdf"), "running")
    store = live.home / "store" / "sources"
    unmounted = store.rename(live.folder / "unmounted")
    live.sandbox.finish()
    delivered(job)

    assert str(store) in live.wait_for_cause("deletions_failing").message
    assert live.run("status", "--check").returncode == 1

    unmounted.rename(store)
    until(lambda: live.status.causes == [])
    assert list(store.iterdir()) == []


def test_the_same_bytes_under_two_names_are_paid_for_once(live):
    twins = [live.document(name, "twins") for name in ("one.pdf", "two.pdf", "three.pdf")]

    batch = all_delivered(live.submit_many(twins[:2]))
    later = delivered(live.submit(twins[2]))

    assert len({job.output.read_text() for job in [*batch.jobs, later]}) == 1
    assert live.charges == 1


def test_only_a_few_jobs_are_uploaded_ahead_and_one_watcher_serves_all_slots(live):
    live.sandbox.configure(hold=True)
    live.add_worker()
    live.wait_for_workers(2)
    live.submit_many(20)

    until(lambda: (live.status.counts["running"], live.status.counts["ready"]) == (3, 3))
    until(lambda: len(live.sandbox.requests("list_running")) >= 6)

    assert live.status.counts["queued"] == 14
    assert len(live.sandbox.tasks()) == 6
    assert live.sandbox.requests("read") == []


def test_an_idle_worker_asks_nothing_of_the_service(live):
    live.wait_for_workers()
    assert live.sandbox.stats().api_requests == 0
    delivered(live.submit())

    def requests_after_a_heartbeat():
        heartbeat = live.status.workers[0].ends
        until(lambda: live.status.workers[0].ends > heartbeat)
        return live.sandbox.stats().api_requests

    assert requests_after_a_heartbeat() == requests_after_a_heartbeat()


def test_the_slot_passes_on_while_the_result_is_still_downloading(stack):
    stack.sandbox.inject("download", "gate")
    stack.add_worker(DOCFERRY_SLOTS=1)
    slow = reaches(stack.submit("slow.pdf"), "downloading")
    until(stack.sandbox.gated)

    delivered(stack.submit("next.pdf"))

    assert slow.reload().status == "downloading"
    assert not (stack.out / "slow").exists()


def test_big_transfers_never_hold_up_a_launch_or_a_poll(stack):
    stack.sandbox.configure(hold=True)
    stack.add_worker("--concurrency", "1")
    running = reaches(stack.submit("first.pdf"), "running")
    stack.sandbox.inject("upload", "gate")
    stack.submit("big.pdf")
    until(stack.sandbox.gated)

    stack.sandbox.finish()

    reaches(running, "downloading")


def test_what_the_sandbox_cannot_do_fails_with_its_code(live):
    live.sandbox.configure(convert=True)
    job = live.submit(translate="de").wait(60)

    failed(job, live.sandbox.tasks()[0].error["code"])
    assert not (live.out / "book.de").exists()


def test_a_worker_runs_and_ends_where_pools_spawn_and_outlive_their_parents_by_default(stack):
    """As on macOS."""
    (stack.folder / "sitecustomize.py").write_text(
        "import billiard, celery.platforms\n"
        "billiard.set_start_method('spawn')\n"
        "celery.platforms.set_pdeathsig = lambda name: None"
    )
    worker = stack.add_worker(PYTHONPATH=stack.folder)
    delivered(stack.submit())
    processes = worker.descendants()

    for parent in [psutil.Process(worker.pid), *psutil.Process(worker.pid).children()]:
        parent.kill()

    until(lambda: not any(map(is_alive, processes)))
