"""People rename, move and edit their files, and run the same command again."""

import json
import shutil
import time
import unicodedata
import zipfile
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import pytest

from docferry import OutputConflict
from docferry.model.store import StoreReport
from docferry.sandbox.samples import make_epub
from docferry.workers import housekeeping
from tests.files.deliveries import contents, write
from tests.support.stack import all_delivered, delivered, failed, reaches
from tests.support.waiting import until

TO_MARKDOWN = ("in", "--to", "markdown", "--out", "out")


def run(stack, **options):
    """Each source's outcome and output, after a dry run that must have foreseen the cost."""
    request, before = {"to": "markdown", "out": stack.out} | options, stack.sandbox.stats().pages_charged
    plan = stack.client.plan([stack.folder / "in"], **request)
    rows = list(stack.submit_many([stack.folder / "in"], **request).wait(60).rows())
    assert plan.pages == stack.sandbox.stats().pages_charged - before
    return {Path(row.source).name: (row.error.code if row.error else row.outcome, row.output) for row in rows}


def lose_everything_but_the_output_folder(stack):
    stack.expire_results()
    stack.empty_the_store()
    stack.redis.client.flushall()


def edit(result):
    if result.suffix == ".epub":
        with zipfile.ZipFile(result, "a") as book:
            book.writestr("notes.txt", "my corrections")
    else:
        result.write_text("my corrections")
    return result.read_bytes()


def test_a_renamed_source_is_served_from_the_store_and_the_edit_is_kept(live):
    first = delivered(live.submit("old.pdf"))
    original = first.output.read_text()
    live.expire_results()
    edited = edit(first.output)
    (live.out / "old" / ".DS_Store").touch()
    Path("in/old.pdf").rename("in/new.pdf")

    assert run(live) == {"new.pdf": ("delivered", f"{live.out}/new/document.md")}
    assert (Path("out/new/document.md").read_text(), first.output.read_bytes(), live.charges) == (original, edited, 1)


@pytest.mark.parametrize("to", ["markdown", "epub"])
def test_with_only_a_receipt_left_a_renamed_source_is_there_under_its_old_name(live, to):
    first = delivered(live.submit("old.pdf", to=to))
    edit(first.output)
    lose_everything_but_the_output_folder(live)
    Path("in/old.pdf").rename("in/new.pdf")

    for _ in range(2):
        assert run(live, to=to) == {"new.pdf": ("already_there", str(first.output))}
    assert (live.charges, len(live.sandbox.requests("download_urls"))) == (1, 2)


def test_a_payment_outlives_its_job_and_only_pay_buys_it_again(live):
    live.client.set_budget("team", 10)
    first = delivered(live.submit(live.document(pages=3), budget="team"))
    edit(first.output)
    live.expire_results()
    live.empty_the_store()
    until(lambda: live.client.ledger.jobs.sweep(1e-9) or not live.client.jobs())
    elsewhere = ("in", "--to", "markdown", "--out", "elsewhere")

    refused = live.run("convert", *elsewhere)

    (payment,) = live.client.ledger.spending.payments()
    assert (payment.conversion, payment.pages, payment.budget) == (first.record.conversion, 3, "team")
    when = f"{datetime.fromtimestamp(payment.at / 1000, UTC):%Y-%m-%d at %H:%M} UTC"
    assert (refused.returncode, live.charges) == (1, 1)
    for fact in (when, f"last lay at {live.out}/book.", "3 pages", "[result_expired]"):
        assert fact in refused.stdout

    assert "Would convert 1 document, 3 pages" in live.run("convert", *elsewhere, "--pay", "--dry-run").stdout
    for _ in range(2):
        assert live.run("convert", *elsewhere, "--pay").returncode == 0
    assert live.charges == len(list(live.client.ledger.spending.payments())) == 2


def test_a_failed_document_is_not_bought_again_under_another_name(live):
    live.sandbox.configure(hold=True)
    live.sandbox.fail(reaches(live.submit("old.pdf"), "running").record.remote_id, code="BAD_SCAN")
    until(lambda: [each.refund for each in live.client.ledger.spending.payments()] == ["submitted"])
    live.sandbox.configure(hold=False)
    Path("in/old.pdf").rename("in/new.pdf")

    assert run(live)["new.pdf"][0] == "BAD_SCAN"
    assert run(live, pay=True)["new.pdf"][0] == "delivered"
    assert live.charges == 2


@pytest.mark.parametrize("to", ["markdown", "epub"])
def test_a_folder_that_is_renamed_in_input_and_output_is_already_there(live, to):
    for name in ("1923/tides.pdf", "1923/atlas.pdf", "1924/tides.pdf"):
        live.document(name)
    outputs = [job.output for job in all_delivered(live.submit_many(["in"], to=to)).jobs]
    edited = [edit(output) for output in outputs]
    lose_everything_but_the_output_folder(live)
    for root in ("in", "out"):
        Path(root, "1923").rename(Path(root, "1920s"))
    moved = [Path(str(output).replace("/1923/", "/1920s/")) for output in outputs]

    for overwrite in (False, True):
        batch = live.submit_many(["in"], to=to, overwrite=overwrite)
        assert [(job.already_there, job.output) for job in batch.jobs] == [(True, output) for output in moved]
    assert ([output.read_bytes() for output in moved], live.charges) == (edited, 3)


@pytest.mark.parametrize("to", ["markdown", "epub"])
def test_a_result_that_was_moved_or_respelled_is_there_at_its_new_place(live, to):
    for name in ("moved.pdf", "renamed.pdf", "caf\u00e9.pdf"):
        live.document(name)
    suffix, main = ("", "/document.md") if to == "markdown" else (".epub", "")
    run(live, to=to)
    live.expire_results()
    (live.out / "read").mkdir()
    places = {"moved": "read/moved", "renamed": "read/other", "caf\u00e9": unicodedata.normalize("NFD", "caf\u00e9")}
    for old, new in places.items():
        (live.out / f"{old}{suffix}").rename(live.out / f"{new}{suffix}")
    edit(live.out / f"read/moved{suffix}{main}")
    before = contents(live.out)

    expected = {f"{old}.pdf": ("already_there", f"{live.out}/{new}{suffix}{main}") for old, new in places.items()}
    assert run(live, to=to) == expected
    assert contents(live.out) == before


def test_neither_a_namesake_nor_a_result_in_the_bin_passes_for_a_deleted_result(live):
    live.document()
    run(live, to="epub")
    (live.out / "#recycle").mkdir()
    (live.out / "book.epub").rename(live.out / "#recycle" / "book.epub")
    write(f"{live.out}/shop/book.epub", make_epub("Another book of that name"))

    assert run(live, to="epub") == {"book.pdf": ("delivered", f"{live.out}/book.epub")}


def test_a_moved_result_among_the_sources_is_not_converted(live):
    live.document("1923/tides.pdf")
    options = {"to": "pdf", "translate": "de", "out": live.folder / "in"}
    run(live, **options)
    Path("in/1923").rename("in/1920s")

    assert run(live, **options) == {"tides.pdf": ("already_there", f"{live.folder}/in/1920s/tides.de.pdf")}


def test_what_overwrite_replaces_is_moved_aside_and_named(out, live):
    arguments = ("in", "--to", "markdown", "--out", out, "--overwrite")
    delivered(live.submit("book.pdf", out=out))
    write(f"{out}/book/document.md", b"my corrections")
    write(f"{out}/book/notes.txt", b"my notes")
    write(f"{out}/other", b"a stranger's")
    live.document("book.pdf", "second edition"), live.document("other.pdf")

    planned = live.report("convert", *arguments, "--dry-run")["rows"]
    assert [row["replaces"] for row in planned] == [f"{out}/book", f"{out}/other"]
    assert live.run("convert", *arguments, "--dry-run").stdout.count("which is moved under .docferry") == 2
    summary = live.run("convert", *arguments).stdout

    book, other = (
        line.partition("is now at ")[2].removesuffix(". [output_replaced])") for line in summary.splitlines()[:2]
    )
    assert book.startswith(f"{out}/.docferry/")
    assert contents(book) == {"document.md": b"my corrections", "notes.txt": b"my notes"}
    assert contents(other) == {"": b"a stranger's"}
    assert contents(out).keys() == {"book/document.md", "other/document.md"}


def test_the_first_options_again_take_over_from_a_mistaken_overwrite(stack):
    stack.env["DOCFERRY_SLOTS"] = "1"
    stack.add_worker()
    stack.documents(4)
    run(stack)
    before = contents(stack.out)
    stack.sandbox.configure(hold=True)
    mistaken = stack.submit_many(["in"], footnotes=True, overwrite=True)
    launched = until(lambda: stack.client.jobs(status="running"))[0]
    until(lambda: stack.status.counts["ready"] == 1)

    assert {row.action for row in stack.client.plan(["in"], to="markdown", out=stack.out).rows} == {"refuse"}
    outcomes = run(stack, overwrite=True)

    assert outcomes.pop(launched.record.name)[0] == "output_conflict"
    assert [outcome for outcome, _ in outcomes.values()] == ["already_there"] * 3
    stack.sandbox.finish()
    assert mistaken.wait(60).summary.counts == {"delivered": 1, "cancelled": 3}
    assert sum(contents(stack.out)[name] == content for name, content in before.items()) >= 3
    assert stack.charges == 5


def test_a_dry_run_refuses_a_destination_that_another_job_has_reserved(stack):
    holder = stack.submit(stack.document("other/book.pdf"))
    book = stack.document()

    (row,) = stack.client.plan([book], to="markdown", out=stack.out).rows

    with pytest.raises(OutputConflict, match=holder.id) as raised:
        stack.submit(book)
    assert (row.action, row.reason) == ("refuse", raised.value.message)


def test_a_batch_whose_folder_has_moved_is_given_up_as_its_deliveries_get_stuck(live):
    live.sandbox.configure(hold=True)
    live.documents(8)
    old = live.submit_many(["in"])
    until(lambda: (live.status.counts["running"], live.status.counts["ready"]) == (3, 3))
    shutil.move(live.out, moved := live.folder / "moved")
    live.sandbox.finish(live.client.jobs(status="running")[0].record.remote_id)
    until(lambda: any(job.trouble for job in live.client.jobs(status="downloading")))
    assert f"docferry cancel {old.id}" in live.wait_for_cause("jobs_in_trouble").action

    cancelled = json.loads(live.run("cancel", old.id, "--json").stdout)
    assert sorted(job["status"] for job in cancelled) == ["cancelled"] * 6 + ["running"] * 2
    live.sandbox.configure(hold=False)
    live.sandbox.finish()
    until(lambda: sum(bool(job.trouble) for job in live.client.jobs(status="downloading")) == 2)
    old.cancel()
    assert old.wait(60).summary.counts == {"cancelled": 8}
    live.expire_results()

    all_delivered(live.submit_many(["in"], out=moved))
    assert (live.charges, live.out.exists(), live.status.unfinished) == (8, False, 0)


def test_a_result_that_a_wrong_key_could_not_see_is_asked_for_again_before_paying(stack):
    stack.sandbox.configure(any_key=True)
    worker = stack.add_worker()
    jobs = [delivered(stack.submit(name)) for name in ("retried.pdf", "paid.pdf", "resubmitted.pdf")]
    worker.terminate()
    until(lambda: not stack.status.workers)
    stack.empty_the_store()
    stranger = stack.add_worker(PDFCRAFT_API_KEY="sk-another-user")
    for job in jobs:
        shutil.rmtree(job.output.parent)
        failed(job.retry(), "result_expired")
    stranger.terminate()

    stack.add_worker()

    for job in (jobs[0].retry(), jobs[1].retry(pay=True), stack.submit("resubmitted.pdf")):
        assert delivered(job).output.exists()
    assert stack.charges == 3


def test_a_store_that_is_slow_to_measure_still_deletes_erased_files_within_a_minute(stack, monkeypatch):
    now, deletions = [1000.0], []

    def measure(store, ledger):
        now[0] += 10
        return StoreReport("host", "/store", 1)

    monkeypatch.setattr(housekeeping, "time", SimpleNamespace(monotonic=lambda: now[0], time=time.time))
    monkeypatch.setattr(housekeeping, "tidy_results", measure)
    monkeypatch.setattr(housekeeping, "delete_erased_files", lambda *_: deletions.append(now[0]))
    loop = housekeeping.Housekeeping(stack.client.settings, stack.client.ledger, [])
    loop.round()
    stack.submit().delete()

    erased_at = now[0]
    while len(deletions) < 2:
        now[0] += loop.round()
    assert now[0] - erased_at < 60
