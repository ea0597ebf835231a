"""The store keeps each paid result, within its limit."""

import io
import os
import shutil
import time

from docferry.files import sources
from docferry.files.store import Store
from docferry.sandbox.samples import make_pdf
from docferry.workers.housekeeping import sweep_orphans, tidy_results
from tests.support.stack import all_delivered, delivered, reaches
from tests.support.waiting import until

MB = 10**6
DAY = 86400


def kept(stack):
    return {result.conversion: result for result in Store(stack.client.settings).results()}


def test_results_are_fetched_while_their_folder_is_away_and_delivered_when_it_is_back(live):
    live.sandbox.configure(hold=True, results_kept=6)
    away = live.submit_many(3)
    until(lambda: live.status.counts["running"] == 3)
    live.out.rename(live.folder / "away")
    live.sandbox.configure(hold=False)
    until(lambda: len(kept(live)) == 3)
    all_delivered(live.submit_many(live.documents(6, "other"), out=live.folder / "other"))
    assert [task.expired for task in live.sandbox.tasks()[:3]] == [True] * 3

    (live.folder / "away").rename(live.out)

    all_delivered(away)
    assert live.charges == 9


def test_after_a_wipe_the_store_alone_proves_a_payment(live):
    book = live.document()
    text = delivered(live.submit(book)).output.read_text()
    live.expire_results()
    shutil.rmtree(live.out)
    live.redis.client.flushall()

    assert delivered(live.submit(book)).output.read_text() == text
    assert len(live.sandbox.tasks()) == 1


def test_delivered_results_go_least_recently_used_first_and_undelivered_ones_never(stack):
    stack.env["DOCFERRY_KEEP_GB"] = "0.0035"
    stack.sandbox.configure(result_bytes=MB, hold=True)
    stack.add_worker()
    waiting = reaches(stack.submit("waiting.pdf", out=stack.folder / "gone"), "running")
    shutil.rmtree(stack.folder / "gone")
    stack.sandbox.configure(hold=False)
    until(lambda: kept(stack))
    used, _ = (delivered(stack.submit(name)) for name in ("used.pdf", "unused.pdf"))
    delivered(stack.submit("used.pdf", out=stack.folder / "again"))

    newest = delivered(stack.submit("newest.pdf"))

    until(lambda: kept(stack).keys() == {job.record.conversion for job in (waiting, used, newest)})
    until(lambda: "keeps 3 results: 3 MB of 3.5 MB, 1 MB of it undelivered; " in stack.run("status").stdout)
    (room,) = (each for each in stack.report("doctor")["findings"] if each["check"] == "room")
    assert (room["level"], "free on its disk" in room["message"]) == ("ok", True)


def test_launches_stop_while_undelivered_results_alone_pass_the_limit(stack):
    stack.env["DOCFERRY_KEEP_GB"] = "0.0005"
    stack.sandbox.configure(result_bytes=MB, hold=True)
    stack.add_worker()
    first = reaches(stack.submit("first.pdf"), "running")
    stack.out.rename(stack.folder / "away")
    stack.sandbox.configure(hold=False)
    assert "DOCFERRY_KEEP_GB allows 500 kB" in stack.wait_for_cause("store_full").message

    second = reaches(stack.submit("second.pdf", out=stack.folder / "other"), "ready")
    tries = first.reload().record.tries
    until(lambda: first.reload().record.tries > tries)
    assert (second.reload().status, stack.charges, stack.run("status", "--check").returncode) == ("ready", 1, 1)

    (stack.folder / "away").rename(stack.out)
    assert [delivered(first), delivered(second)]


def test_a_store_that_breaks_loses_no_result_and_stops_launches(live):
    live.sandbox.configure(hold=True)
    job = reaches(live.submit(), "running")
    live.home.mkdir(exist_ok=True)
    (live.home / "store").write_text("a file where the store should be")
    live.sandbox.configure(hold=False)

    delivered(job)
    until(lambda: live.client.stores()[0].trouble)
    later = reaches(live.submit("later.pdf"), "ready")
    assert "no folder that can be written to" in live.wait_for_cause("store_full").message
    assert (later.reload().status, live.charges) == ("ready", 1)

    (live.home / "store").unlink()
    delivered(later)


def test_a_copy_in_another_hosts_store_is_delivered_from_there(stack):
    stack.add_worker("--only", "control")
    first = stack.add_worker("--only", "transfers", DOCFERRY_STORE=stack.folder / "first")
    text = delivered(stack.submit(stack.document("one.pdf", "twins"))).output.read_text()
    stack.expire_results()
    stack.add_worker("--only", "transfers", DOCFERRY_STORE=stack.folder / "second")
    until(lambda: len(stack.client.stores()) == 2)

    twins = [stack.document(f"twin-{number}.pdf", "twins") for number in range(6)]
    batch = all_delivered(stack.submit_many(twins, out=stack.folder / "elsewhere"))

    assert {job.output.read_text() for job in batch.jobs} == {text}
    assert any(request.status == 404 for request in stack.sandbox.requests("download_urls"))
    assert (stack.charges, first.logs().count(" download: succeeded") >= 6) == (1, True)


def test_an_upload_is_forgotten_with_its_records_and_a_file_is_not(live):
    ledger, store = live.client.ledger, Store(live.client.settings)
    file = delivered(live.submit("file.pdf"))
    delivered(live.submit(make_pdf("upload"), name="upload.pdf", out=live.folder / "first"))

    until(lambda: ledger.jobs.sweep(1e-9) or not live.client.jobs())
    tidy_results(store, ledger)

    assert kept(live).keys() == {file.record.conversion}
    delivered(live.submit(make_pdf("upload"), name="upload.pdf", out=live.folder / "second"))
    assert len(list(ledger.spending.payments())) == live.charges == 3


def test_only_uploads_that_no_job_holds_are_swept(stack):
    ledger, store = stack.client.ledger, Store(stack.client.settings)

    def left_by(ledger_id, days):
        location = sources.put_in_store(store.location, ledger_id, io.BytesIO(b"bytes"))
        os.utime(location, (time.time() - days * DAY,) * 2)
        return location

    held = stack.submit(make_pdf("upload"), name="upload.pdf").record.source
    os.utime(held, (0, 0))
    own = ledger.stores.ledger_id()
    staying = {held, left_by(own, 0.5), left_by("another", 31)}
    left_by(own, 2)

    sweep_orphans(store, ledger)

    assert {str(path) for path in (stack.home / "store" / "sources").iterdir()} == staying


def test_a_worker_sweeps_what_a_killed_submitter_left(stack):
    orphan = sources.put_in_store(str(stack.home / "store"), stack.client.ledger.stores.ledger_id(), io.BytesIO(b"x"))
    os.utime(orphan, (time.time() - 2 * DAY,) * 2)

    stack.add_worker()

    until(lambda: not os.path.exists(orphan))
