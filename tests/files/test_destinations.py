"""What is at a destination, before and after paying, on real workers."""

import shutil

import pytest

from docferry.errors import OutputConflict
from docferry.files.results.receipts import receipt_name
from tests.files.deliveries import work_in_progress
from tests.support.stack import delivered, failed, reaches
from tests.support.waiting import until


def test_a_result_is_paid_for_once_whatever_is_deleted_or_wiped(live):
    book = live.document()
    first = delivered(live.submit(book))
    text, remote_id = first.output.read_text(), first.record.remote_id
    assert live.submit(book).already_there

    live.redis.client.flushall()
    assert live.submit(book).already_there

    for wipe in (False, True):
        shutil.rmtree(live.out / "book")
        if wipe:
            live.redis.client.flushall()
        assert delivered(live.submit(book)).output.read_text() == text

    first.output.unlink()
    live.sandbox.expire(remote_id)
    live.empty_the_store()
    failed(live.submit(book), "result_expired")
    live.redis.client.flushall()
    job = failed(live.submit(book), "result_expired")
    assert live.charges == 1

    assert delivered(job.retry(pay=True)).output == first.output
    assert live.charges == 2


def test_each_conflict_is_found_before_paying_by_the_submitter_and_by_the_worker(live):
    names = ("stranger", "edited", "parameters", "service")
    causes = ("wasn't made by docferry", "before it was edited", "other parameters", "another service")
    for job in [live.submit(f"{name}.pdf") for name in names]:
        delivered(job)
    (live.out / receipt_name("stranger")).unlink()
    for name in ("stranger", "service"):
        next((live.out / name).glob(".docferry-*")).unlink()
    receipt = live.out / receipt_name("service")
    receipt.write_text(receipt.read_text().replace(live.sandbox.base_url, "http://127.0.0.1:9"))
    live.document("edited.pdf", "second thoughts")

    def submit(name, out):
        return live.submit(live.folder / "in" / f"{name}.pdf", footnotes=name == "parameters", out=out)

    for name, cause in zip(names, causes, strict=True):
        with pytest.raises(OutputConflict, match=cause):
            submit(name, live.out)

    live.client.pause()
    later = live.folder / "later"
    jobs = [submit(name, later) for name in ("edited", "parameters")] + [live.submit("new.pdf", out=later)]
    shutil.copytree(live.out, later, dirs_exist_ok=True)
    (later / "new").write_text("mine")
    live.client.resume()
    for job, cause in zip(jobs, (causes[1], causes[2], causes[0]), strict=True):
        assert cause in failed(job, "output_conflict").error.message

    live.sandbox.inject("upload", "gate")
    uploading = live.submit("late.pdf")
    until(live.sandbox.gated)
    (live.out / "late").write_text("mine")
    live.sandbox.open_gates()
    failed(uploading, "output_conflict")
    assert live.charges == len(names)

    (live.out / "late").unlink()
    delivered(live.submit("late.pdf"))


def test_overwriting_replaces_once_and_never_a_source(live):
    book = live.document()
    delivered(live.submit(book))
    live.document(text="second edition")

    job = delivered(live.submit(book, overwrite=True))
    assert job.record.sha256 in job.output.read_text()
    job.output.write_text("my corrections")
    assert live.submit(book, overwrite=True).already_there
    assert job.output.read_text() == "my corrections"

    inner = live.document("inner/inner.pdf")
    with pytest.raises(OutputConflict, match="would destroy"):
        live.submit(inner, out=inner.parent.parent, overwrite=True)
    assert live.charges == 2


def test_a_destination_is_reserved_and_a_result_whose_name_was_taken_is_kept_beside(live):
    live.sandbox.configure(hold=True)
    book = live.document()
    folder, file = (reaches(live.submit(book, to=to), "running") for to in ("markdown", "epub"))
    for overwrite in (False, True):
        with pytest.raises(OutputConflict, match=folder.id):
            live.submit(live.document("other/Book.pdf"), overwrite=overwrite)
    (live.out / "book").mkdir()
    (live.out / "book.epub").write_text("mine")

    live.sandbox.finish()

    assert delivered(folder).output == live.out / f"book-{folder.id[:8]}" / "document.md"
    assert delivered(file).output == live.out / f"book-{file.id[:8]}.epub"
    assert [warning.code for warning in (*folder.warnings, *file.warnings)] == ["output_renamed"] * 2
    assert (live.out / "book.epub").read_text() == "mine"
    assert list((live.out / "book").iterdir()) == []


def test_a_worker_that_is_killed_in_mid_download_leaves_nothing_behind(live):
    live.sandbox.inject("download", "stall")
    job = live.submit()
    until(live.sandbox.gated)
    live.worker.kill()
    work = live.home / "store" / "work"
    assert len(list(work.iterdir())) == 1

    live.add_worker()

    delivered(job)
    assert [*work.iterdir(), *work_in_progress(live.out)] == []
