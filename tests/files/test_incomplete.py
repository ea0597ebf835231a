"""A result that lacks part of its book is delivered with a warning, and can be bought again once."""

import json
import shutil

import pytest

from docferry.errors import DocferryError, PaymentRequired
from docferry.monitoring.metrics import exposition
from docferry.sandbox.documents.pdf import write_pdf
from tests.support.prose import prose
from tests.support.stack import delivered, reaches
from tests.support.waiting import PATIENCE

CONVERT = ("convert", "in", "--to", "markdown", "--out", "out")


def book(stack, name="book.pdf"):
    with (path := stack.document(name)).open("wb") as file:
        write_pdf(file, prose(12, seed=name))
    return path


@pytest.fixture
def spoiling(live):
    live.sandbox.configure(convert=True, spoil="hole")
    return live


def test_a_flagged_result_is_reported_on_every_run_until_it_is_bought_again(embedded):
    embedded.sandbox.configure(convert=True, spoil="hole")
    book(embedded), book(embedded, "other.pdf")
    first = embedded.run(*CONVERT)
    for run in (first, embedded.run(*CONVERT), embedded.run(*CONVERT, DOCFERRY_HOME=embedded.folder / "new")):
        assert (run.returncode, run.stdout.count("lacks the text of pages 7-10")) == (1, 2)
        assert "; 2 incomplete" in run.stdout
    assert len(embedded.report("jobs", "--warning", "result_incomplete")) == 2
    assert embedded.run("jobs", "--csv").stdout.count("result_incomplete") == 2
    batch = embedded.report("batches")[0]["id"]
    embedded.sandbox.configure(spoil=None)

    assert "would cost 24 pages" in embedded.run("retry", batch, "--redo").stdout
    assert embedded.charges == 2
    for _ in range(2):
        assert embedded.run("retry", batch, "--redo", "--pay").returncode == 0

    assert (embedded.run(*CONVERT).returncode, embedded.run("check", "out", "in").stdout) == (0, "2 ok.\n")
    assert (embedded.charges, len(list(embedded.out.glob(".docferry/replaced/*/*/*/document.md")))) == (4, 2)
    assert embedded.report("jobs", "--warning", "result_incomplete") == []


def test_a_redo_pays_once_and_every_later_job_gets_the_new_result(spoiling):
    source = book(spoiling)
    job, twin = delivered(spoiling.submit(source)), delivered(spoiling.submit(source, out=spoiling.folder / "twin"))
    assert [each.id for each in spoiling.client.jobs(warning="result_incomplete")] == [twin.id, job.id]
    assert b"docferry_incomplete_results{" in (metrics := exposition(spoiling.client.ledger))
    assert next(line for line in metrics.splitlines() if b"incomplete_results{" in line).endswith(b" 2.0")
    spoiling.sandbox.configure(spoil=None)

    with pytest.raises(PaymentRequired, match=f"12 pages.*retry {job.id} --redo --pay"):
        job.retry(redo=True)
    delivered(job.retry(redo=True, pay=True).retry(redo=True, pay=True))
    with pytest.raises(DocferryError, match="less than a day ago"):
        job.retry(redo=True, pay=True)
    delivered(twin.retry(redo=True))
    later = delivered(spoiling.submit(source, out=spoiling.folder / "later"))

    assert [each.code for each in (*job.warnings, *twin.warnings, *later.warnings)] == ["output_replaced"] * 2
    assert job.read_text() == twin.read_text() == later.read_text()
    assert (spoiling.charges, job.charged_pages, twin.charged_pages) == (2, 24, 0)


def test_an_upload_is_kept_while_its_result_is_incomplete(spoiling):
    job = delivered(spoiling.client.submit(book(spoiling).read_bytes(), to="epub"))
    assert job.incomplete
    spoiling.sandbox.configure(spoil=None)
    assert not delivered(job.retry(redo=True, pay=True)).incomplete

    whole = delivered(spoiling.client.submit(book(spoiling, "other.pdf").read_bytes(), to="epub"))
    with pytest.raises(DocferryError, match="deleted from the store"):
        whole.retry(redo=True, pay=True)
    assert (whole.status, spoiling.charges) == ("succeeded", 3)


def test_a_redo_that_fails_or_is_cancelled_leaves_the_old_result_and_can_be_tried_again(spoiling):
    job = delivered(spoiling.submit(book(spoiling)))
    old, path = job.read_text(), job.output
    spoiling.client.pause()
    assert job.retry(redo=True, pay=True).cancel()
    spoiling.client.resume()
    spoiling.sandbox.configure(spoil=None, fail_tasks=True)
    assert (job.retry(redo=True, pay=True).wait(PATIENCE).status, path.read_text()) == ("failed", old)

    spoiling.sandbox.configure(fail_tasks=False)

    assert len(delivered(job.retry(redo=True, pay=True)).read_text()) > len(old)
    assert spoiling.charges == 3


@pytest.mark.parametrize("change", ["deleted", "replaced"])
def test_a_source_that_has_changed_since_its_upload_blames_no_result(live, change):
    live.sandbox.configure(convert=True, hold=True)
    job = live.submit(source := book(live))
    reaches(job, "running")
    source.unlink()
    if change == "replaced":
        with source.open("wb") as file:
            write_pdf(file, [page * 9 for page in prose(12, seed="another")])
    live.sandbox.configure(hold=False)

    assert delivered(job).warnings == []


@pytest.mark.parametrize("to", ["markdown", "epub"])
def test_an_emptied_result_is_restored_for_free(live, to):
    job = delivered(live.submit(to=to))
    whole = job.output.read_bytes()
    job.output.write_bytes(b"")

    assert (delivered(live.submit(to=to)).output.read_bytes(), live.charges) == (whole, 1)


def test_another_sources_edits_are_not_passed_off_as_the_result(live):
    first = delivered(live.submit(live.document("a.pdf", "same")))
    clean = first.read_text()
    first.output.write_text("My own notes.")
    first.output.parent.rename(live.out / "mine")
    second = delivered(live.submit(live.document("b.pdf", "same")))
    assert (second.output.parent.name, second.read_text()) == ("b", clean)

    shutil.rmtree(second.output.parent)
    live.expire_results()
    live.empty_the_store()
    third = delivered(live.submit(live.document("c.pdf", "same")))

    assert (third.read_text(), [each.code for each in third.warnings]) == ("My own notes.", ["result_edited"])
    assert live.charges == 1


def test_a_real_run_replaces_or_reports_each_rehearsal_and_none_displaces_a_paid_result(embedded):
    for name in ("renamed.pdf", "gutted.pdf", "twin.pdf", "Twin.PDF"):
        embedded.document(name)
    embedded.run(*CONVERT, "--sandbox")
    (embedded.folder / "in/renamed.pdf").rename(embedded.folder / "in/new.pdf")
    (embedded.folder / "in/Twin.PDF").unlink()
    (embedded.out / "gutted/document.md").unlink()

    real = embedded.run(*CONVERT)

    assert (real.returncode, "3 delivered" in real.stdout, "-> out/twin/document.md" in real.stdout) == (0, True, True)
    assert "from a rehearsal, and not real: 3 results (" in real.stderr
    paid = {path: path.read_bytes() for path in embedded.out.glob("*/document.md")}
    assert "a rehearsal never replaces that" in embedded.run(*CONVERT, "--sandbox", "--overwrite").stdout
    assert {path: path.read_bytes() for path in paid} == paid


def test_check_says_how_each_result_stands_without_redis_or_a_key(spoiling):
    names = ("incomplete", "ok", "moved", "edited", "emptied", "missing")
    delivered(spoiling.submit(book(spoiling, "incomplete.pdf")))
    spoiling.sandbox.configure(spoil=None)
    spoiling.submit_many([book(spoiling, f"{name}.pdf") for name in names[1:]]).wait(PATIENCE)
    book(spoiling, "=new.pdf")
    (spoiling.out / "moved").rename(spoiling.out / "elsewhere")
    (spoiling.out / "edited/document.md").write_text("Mine.")
    (spoiling.out / "emptied/document.md").write_text("")
    shutil.rmtree(spoiling.out / "missing")

    def check(*arguments):
        return spoiling.run("check", *arguments, DOCFERRY_REDIS_URL="redis://127.0.0.1:1", PDFCRAFT_API_KEY=None)

    def states(*arguments):
        rows = json.loads(check(*arguments, "--json").stdout)
        return {(row["result"] or row["source"]).rpartition("/")[2]: row["state"] for row in rows}

    expected = {name: name for name in names if name != "moved"} | {"elsewhere": "ok"}
    assert (states("out"), states("out", "in")) == (expected, expected | {"=new.pdf": "no_result"})
    table = check("out", "in")
    assert (table.returncode, "it lacks the text of pages 7-10" in table.stdout) == (1, True)
    assert len(check("out", "--csv").stdout.splitlines()) == 1 + len(names)
    assert (check("in").returncode, "delivered nothing there" in check("in").stderr) == (2, True)
