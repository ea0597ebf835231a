"""A paid result is found wherever a whole copy lies, and stays in the store for as long as a job needs it."""

import shutil
from pathlib import Path

import pytest

from docferry.files.store import Store
from docferry.model.job_view import JobView
from docferry.sandbox.samples import make_pdf
from docferry.workers.housekeeping import tidy_results
from tests.files.conftest import out  # noqa: F401
from tests.files.deliveries import contents, write
from tests.files.test_person import swap
from tests.files.test_store import MB, kept
from tests.support.s3 import bucket  # noqa: F401
from tests.support.stack import all_delivered, delivered, failed, reaches
from tests.support.waiting import until


def evict_and_expire(stack):
    stack.empty_the_store()
    stack.expire_results()


def stuck(stack, job, folder):
    """The job's task ends while its folder is away."""
    reaches(job, "running")
    folder.rename(stack.folder / "away")
    stack.sandbox.configure(hold=False)
    stack.sandbox.finish()
    until(lambda: job.reload().status == "downloading" and job.trouble)
    return job


@pytest.mark.parametrize("pay", [False, True])
def test_bytes_under_another_name_are_served_from_the_first_result(live, pay):
    first = delivered(live.client.submit(make_pdf("text"), name="one.pdf", to="markdown"))
    evict_and_expire(live)

    second = delivered(live.client.submit(make_pdf("text"), name="two.pdf", to="markdown", pay=pay))

    assert (second.read_text(), second.output.name, live.charges) == (first.read_text(), "two.zip", 1)


@pytest.mark.parametrize("to", ["markdown", "epub"])
def test_an_unedited_result_is_copied_from_another_folder(out, live, to):  # noqa: F811
    live.sandbox.configure(result_bytes=64)
    book = live.document()
    first = delivered(live.submit(book, to=to, out=out))
    original = contents(first.record.output)
    if to == "markdown":
        write(f"{first.record.output}/notes.txt", b"mine")
    evict_and_expire(live)

    assert contents(delivered(live.submit(book, to=to)).record.output) == original

    shutil.rmtree(live.out)
    live.empty_the_store()
    as_bytes = delivered(live.client.submit(book.read_bytes(), to=to))
    assert (as_bytes.open().read(), live.charges) == (first.open().read(), 1)


@pytest.mark.parametrize("to", ["markdown", "epub"])
def test_a_moved_copy_serves_after_its_job_is_dropped_and_an_edited_one_never(live, to):
    first = delivered(live.submit(to=to))
    (live.out / "read").mkdir()
    moved = Path(shutil.move(first.record.output, live.out / "read"))
    text = moved / "document.md" if moved.is_dir() else moved
    original = text.read_bytes()
    text.write_bytes(original + b"edited")
    evict_and_expire(live)
    until(lambda: live.client.ledger.jobs.sweep(1e-9) or not live.client.jobs())

    second = failed(live.submit(to=to, out=live.folder / "other"), "result_expired")

    text.write_bytes(original)
    assert (delivered(second.retry()).output.read_bytes(), live.charges) == (original, 1)


def test_a_result_that_one_job_has_and_another_awaits_is_not_evicted(stack):
    stack.env["DOCFERRY_KEEP_GB"] = "0.0025"
    stack.sandbox.configure(result_bytes=MB, hold=True)
    stack.add_worker()
    served, waiting = (stack.submit(out=stack.folder / name) for name in ("served", "waiting"))
    stuck(stack, waiting, stack.folder / "waiting")
    delivered(served)
    shutil.rmtree(stack.folder / "served")
    others = [delivered(stack.submit(f"other-{number}.pdf")) for number in range(3)]
    until(lambda: kept(stack).keys() == {job.record.conversion for job in (waiting, others[-1])})
    stack.expire_results()

    (stack.folder / "away").rename(stack.folder / "waiting")

    assert (delivered(waiting).output.exists(), stack.charges) == (True, 4)


def test_a_paused_jobs_result_waits_for_it_in_the_store(live):
    store = Store(live.client.settings)
    store.limit = 0
    live.client.pause()
    sharer = live.submit(out=live.folder / "later").pause()
    live.client.resume()
    delivered(live.submit())

    assert tidy_results(store, live.client.ledger).results == 1
    sharer.cancel()
    assert tidy_results(store, live.client.ledger).results == 0


def test_a_cancelled_deliverys_result_stops_no_launch_and_goes_with_its_job(stack):
    stack.env["DOCFERRY_KEEP_GB"] = "0.0005"
    stack.sandbox.configure(result_bytes=MB, hold=True)
    stack.add_worker()
    job = stuck(stack, stack.submit(), stack.out)
    stack.wait_for_cause("store_full")

    assert job.cancel()

    delivered(stack.submit("next.pdf"))
    store, ledger = Store(stack.client.settings), stack.client.ledger
    tidy_results(store, ledger)
    assert kept(stack).keys() == {job.record.conversion}
    until(lambda: ledger.jobs.sweep(1e-9) or not stack.client.jobs())
    assert tidy_results(store, ledger).size == 0


def test_a_restarted_worker_launches_nothing_into_a_store_that_was_full(stack):
    stack.env["DOCFERRY_KEEP_GB"] = "0.0005"
    stack.sandbox.configure(result_bytes=MB, hold=True)
    worker = stack.add_worker()
    first = stuck(stack, stack.submit(), stack.out)
    stack.wait_for_cause("store_full")
    second = reaches(stack.submit("second.pdf", out=stack.folder / "other"), "ready")
    worker.kill()
    long_ago = "local all = cjson.decode(redis.call('GET', KEYS[1])) for _, each in pairs(all) do "
    long_ago += "each.ends = each.ends - 60000 end redis.call('SET', KEYS[1], cjson.encode(all))"
    stack.redis.client.eval(long_ago, 1, "docferry:stores")

    worker.start()

    assert until(stack.client.ledger.reports.stores)[0].undelivered > MB
    tries = first.reload().record.tries
    until(lambda: first.reload().record.tries > tries)
    assert (second.reload().status, stack.charges) == ("ready", 1)


def test_the_stores_size_counts_results_without_an_output_folder(live):
    live.sandbox.configure(result_bytes=MB)
    job, store = delivered(live.client.submit(make_pdf("text"), to="markdown")), Store(live.client.settings)
    store.limit = int(1.5 * MB)

    report = tidy_results(store, live.client.ledger)

    assert (report.size, report.trouble, kept(live)) == (job.output.stat().st_size, None, {})


def test_a_cancel_that_came_too_late_leaves_the_result_to_be_delivered(live):
    live.sandbox.configure(hold=True)
    job = reaches(live.submit(), "running")
    assert not job.cancel()
    assert "will still be delivered" in job.why_not_cancelled.message

    stuck(live, job, live.out)
    (live.folder / "away").rename(live.out)

    delivered(job)


def test_a_cancel_of_a_stuck_delivery_says_that_it_waits_for_the_store(bench):
    job = bench.submit()
    bench.run()
    bench.end_tasks()
    bench.store.broken = bench.folders.away = True
    bench.run(15_000)

    assert JobView(bench.control("cancel", job).job).why_not_cancelled.code == "cancel_pending"

    bench.store.broken = False
    bench.run(35_000)
    assert (bench.job(job).error.code, len(bench.store.kept)) == ("abandoned", 1)


@pytest.mark.parametrize("edited", [False, True])
def test_two_sources_that_swap_names_do_not_wait_for_each_others_results(live, edited):
    one, other = (delivered(live.submit(name)) for name in ("one.pdf", "other.pdf"))
    for job in (one, other) if edited else ():
        job.output.write_text(f"Edited {job.id}")
    texts = [job.output.read_text() for job in (one, other)]
    evict_and_expire(live)
    swap(Path(one.source), Path(other.source))

    batch = live.submit_many([one.source, other.source], overwrite=True).wait(60)

    assert batch.summary.counts == ({"failed": 1, "already_there": 1} if edited else {"delivered": 2})
    assert [job.output.read_text() for job in (one, other)] == (texts if edited else texts[::-1])
    assert live.charges == 2


def test_urgent_work_is_launched_while_many_free_copies_wait(live):
    source = live.document()
    delivered(live.submit(source))
    live.worker.terminate()
    copies = live.submit_many([(f"copy-{number}.pdf", source.read_bytes()) for number in range(400)])
    live.sandbox.configure(hold=True)
    urgent = live.submit("urgent.pdf", priority="high")

    live.add_worker()
    all_delivered(copies)

    launched = next(at for at, event in urgent.reload().record.timeline if event == "running")
    assert sum(job.record.ended < launched for job in copies.jobs) < 100
