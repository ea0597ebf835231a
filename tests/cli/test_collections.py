"""A whole collection from the command line: what it costs, and what is said of it."""

import csv
import io
import os
import pty
import subprocess

import pytest

from docferry.cli.cost import ASK_ABOVE_PAGES
from docferry.sandbox.samples import make_pdf
from tests.support.processes import DOCFERRY
from tests.support.stack import delivered
from tests.support.waiting import PATIENCE, until

CONVERT = ("convert", "in", "--to", "markdown", "--out", "out")


def bills(stack):
    return list(csv.DictReader(io.StringIO(stack.run("jobs", "--csv").stdout.removeprefix("\ufeff"))))


def test_a_rehearsal_gives_way_and_only_the_real_run_is_charged(embedded):
    embedded.document("a.pdf", "twins", pages=3), embedded.document("b.pdf", "twins", pages=3)
    embedded.document("edited.pdf")
    (embedded.folder / "in" / "map.djvu").touch()
    both = (*CONVERT, "--to", "epub", "--tenant", "maps")
    assert "Nothing was charged." in embedded.run(*both, "--sandbox").stdout
    (embedded.out / "a" / ".DS_Store").touch()
    (embedded.out / "edited" / "notes.txt").write_text("Mine")
    with (embedded.out / "edited.epub").open("ab") as file:
        file.write(b"a bookmark")

    real = embedded.run(*both)

    assert real.stderr.startswith("To pay for: 1 document to 2 outputs, 6 pages.\n")
    assert "Not converted: 1 DjVu file. Save such files as PDF first.\nCharged: 6 pages.\n" in real.stdout
    assert (": 4 delivered, 2 refused;" in real.stdout, embedded.charges) == (True, 2)
    assert (embedded.out / "edited" / "notes.txt").exists()
    assert embedded.run("batches").stdout.split("\n")[1].split()[1] == "incomplete"
    rows = [row for row in bills(embedded) if row["to"] == "epub" and row["pages"] == "3"]
    assert list(rows[0])[9:] == ["date", "account", "tenant", "budget", "charged_pages"]
    assert {row["tenant"] for row in rows} == {"maps"}
    kinds = sorted((row["account"].endswith("@sandbox"), row["charged_pages"]) for row in rows)
    assert kinds == [(False, "0"), (False, "3"), (True, "0"), (True, "0")]

    again = embedded.run(*both, "--exclude", "edited.pdf", "--exclude", "*.djvu")
    assert (again.stdout.count("already there"), "Charged" in again.stdout) == (1, False)
    assert again.stderr == "Still there from a rehearsal, and not real: 2 results (out/edited, out/edited.epub).\n"


@pytest.mark.parametrize(
    ("typed", "options", "asked", "jobs"),
    [("\n", (), True, 0), ("y\n", (), True, 1), ("", ("--yes",), False, 1), ("", ("--budget", "b"), False, 1)],
)
def test_a_terminal_is_asked_before_a_large_run(stack, typed, options, asked, jobs):
    stack.document(pages=ASK_ABOVE_PAGES + 1)
    stack.client.set_budget("b", 1000)
    screen, terminal = pty.openpty()
    os.write(screen, typed.encode())
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    with subprocess.Popen([*DOCFERRY, *CONVERT, *options], env=stack.environment(), **streams) as command:
        try:
            until(lambda: command.poll() is not None or stack.client.jobs())
        finally:
            command.terminate()
    shown = os.read(screen, 1 << 16).decode()
    os.close(screen), os.close(terminal)

    assert "To pay for: 1 document, 501 pages." in shown
    assert ("Go ahead?" in shown, len(stack.client.jobs())) == (asked, jobs)


def test_a_script_is_never_asked(stack):
    stack.document(pages=ASK_ABOVE_PAGES + 1)
    command = stack.start(*CONVERT)
    until(stack.client.jobs)
    assert "Go ahead?" not in command.logs()


def test_a_list_a_name_and_labels(stack):
    stack.document("a.pdf"), stack.document("b.pdf")
    (stack.folder / "in" / "list.csv").write_text("Source;To;Name\na.pdf;epub;Atlas\ngone.pdf;epub;\nb.pdf;;\n")

    listed = stack.run("submit", "--from", "in/list.csv", "--out", "out", "--metadata", "shelf=a=1")
    stack.run("submit", "in/b.pdf", "--to", "epub", "--out", "out", "--name", "Tides", "--tenant", "maps")

    assert (listed.returncode, "Row 3: " in listed.stdout, "Row 4: Say what" in listed.stdout) == (1, True, True)
    assert [(job.record.target, job.record.tenant, job.record.metadata) for job in stack.client.jobs()] == [
        ("Tides.epub", "maps", {}),
        ("Atlas.epub", None, {"shelf": "a=1"}),
    ]
    refused = stack.report("jobs", "--status", "refused")
    assert [row["source"].rpartition("/")[2] for row in refused] == ["gone.pdf", "b.pdf"]


def test_a_dry_run_names_what_it_passes_over_in_any_locale(stack):
    stack.document("café.pdf"), stack.document("#recycle/old.pdf")
    (stack.folder / "in" / "plate.tif").touch()

    run = stack.run(*CONVERT, "--dry-run", PYTHONIOENCODING="ascii")

    assert (run.returncode, "convert  in/caf\\xe9.pdf" in run.stdout) == (0, True)
    assert "pass     in/#recycle: recycle bin\npass     in/plate.tif: TIFF\nNot converted: 1 TIFF file." in run.stdout


def test_accented_names_are_converted_under_an_ascii_locale(embedded):
    embedded.document("café.pdf")

    run = embedded.run(*CONVERT, LC_ALL="C", PYTHONUTF8=0, PYTHONCOERCECLOCALE=0)

    assert (run.returncode, run.stdout.splitlines()[0]) == (0, "delivered     in/café.pdf -> out/café/document.md")


def test_help_shows_no_value_beside_a_flag(embedded):
    for command in ((), ("convert",), ("budget", "show")):
        shown = embedded.run(*command, "--help").stdout
        assert ("--help" in shown, "<bool>" in shown) == (True, False)


def test_wait_reports_a_failure_until_a_later_job_takes_its_place(live):
    live.client.pause()
    job = live.submit("book.pdf")
    live.document("book.pdf", "rewritten")
    live.client.resume()
    assert job.wait(PATIENCE).status == "failed"

    waited = live.run("wait")
    assert (waited.returncode, waited.stdout.endswith("1 failed.\n")) == (1, True)
    delivered(live.submit(live.folder / "in" / "book.pdf"))
    waited = live.run("wait")
    assert (waited.returncode, waited.stdout) == (0, "No job is unfinished, and none has failed.\n")


@pytest.mark.parametrize(("options", "charged"), [((), "Charged: 2 pages."), (("--sandbox",), "Nothing was charged.")])
def test_retry_finishes_the_job_on_the_embedded_redis(embedded, options, charged):
    embedded.document(pages=2), embedded.document("for-a-worker.pdf")
    batch = embedded.report("submit", "in/book.pdf", *CONVERT[2:], *options)["id"]
    embedded.run("cancel", batch)
    embedded.run("submit", "in/for-a-worker.pdf", *CONVERT[2:], *options)

    run = embedded.run("retry", batch, "--pay")

    assert (run.returncode, run.stdout.splitlines()[-1]) == (0, charged)
    assert [path.parent.name for path in embedded.out.glob("*/document.md")] == ["book"]


def test_a_watch_takes_a_scan_when_it_is_whole_and_keeps_each_book_of_one_name(embedded):
    scan = embedded.folder / "in" / "day" / "scan.pdf"
    scan.parent.mkdir(parents=True)
    watch = embedded.start(*CONVERT, "--watch", "--settle", "1")
    until(lambda: "Watching" in watch.logs())
    # Nothing is uploaded until the scanner has written over the first book.
    embedded.client.pause()

    for pages in (1, 2, 3):
        scan.write_bytes(make_pdf("first", pages=pages))
    until(embedded.client.jobs)
    watch.kill("SIGINT")
    assert watch.wait() == 130
    scan.write_bytes(make_pdf("second", pages=2))
    watch = embedded.start(*CONVERT, "--watch", "--settle", "0.2")
    until(lambda: "To pay for" in watch.logs())
    until(lambda: len(embedded.client.jobs()) == 2)
    embedded.client.resume()
    until(lambda: watch.logs().count("delivered") == 2)
    scan.write_bytes(make_pdf("third"))
    until(lambda: watch.logs().count("delivered") == 3)
    scan.write_bytes(make_pdf("second", pages=2))
    until(lambda: "1 already there" in watch.logs())

    jobs = embedded.client.jobs()[::-1]
    names = ["scan", *(f"scan-{job.record.sha256[:8]}" for job in jobs[1:])]
    assert [job.output for job in jobs] == [embedded.out / "day" / name / "document.md" for name in names]
    assert ([job.pages for job in jobs], embedded.charges) == ([3, 2, 1], 3)
    watch.kill("SIGINT")
    assert "Charged: 6 pages." in watch.logs()


def test_without_credit_convert_promises_no_resuming_that_it_cant_keep(embedded):
    embedded.document()
    embedded.sandbox.configure(credit=0)
    assert embedded.run(*CONVERT).stderr.endswith(" Top it up. Then run the same command again. [no_credit]\n")


def test_a_watch_waits_for_a_top_up_and_says_why(embedded):
    embedded.document()
    embedded.sandbox.configure(credit=0)
    watch = embedded.start(*CONVERT, "--watch", "--settle", "0")
    until(lambda: "Waiting: The account is out of credit" in watch.logs())

    embedded.sandbox.configure(credit=None)

    until(lambda: "delivered" in watch.logs())
    assert (watch.ready(), embedded.charges) == (True, 1)


def test_a_watch_goes_on_without_an_erased_job_and_reports_each_outage(live):
    live.sandbox.configure(hold=True)
    live.document("erased.pdf")
    # The watch reports a pause once it follows a job.
    live.client.pause()
    watch = live.start(*CONVERT, "--watch", "--settle", "0")
    until(lambda: "paused by hand" in watch.logs())
    live.client.resume()
    (erased,) = until(lambda: live.client.jobs(status="running"))
    (live.folder / "in" / "erased.pdf").unlink()
    erased.delete()
    until(lambda: "Going on without 1 job" in watch.logs())
    live.sandbox.configure(hold=False)

    for outage in (1, 2):
        (live.folder / "in").rename(live.folder / "unplugged")
        until(lambda outage=outage: watch.logs().count("it is gone") == outage)
        (live.folder / "unplugged").rename(live.folder / "in")
        live.document(f"after-{outage}.pdf")
        until(lambda outage=outage: watch.logs().count("delivered") == outage)

    # A job that Redis has really lost is no erased one.
    live.client.pause()
    live.document("lost.pdf")
    until(lambda: watch.logs().count("paused by hand") == 2)
    live.redis.client.flushall()
    assert (watch.wait(), "Redis has lost this batch" in watch.logs()) == (1, True)
    assert watch.logs().count("Going on without") == 1


def test_convert_ends_although_one_of_its_jobs_is_erased(live):
    live.client.pause()
    live.documents(2)
    command = live.start(*CONVERT)
    until(lambda: "paused by hand" in command.logs())

    live.client.jobs()[0].delete()
    live.client.resume()

    assert (command.wait(), live.charges) == (0, 1)
    assert "Going on without 1 job" in command.logs()


def test_a_task_takes_labels(stack):
    art = {"DOCFERRY_ACCOUNTS__ART__PROVIDER": "refabric", "DOCFERRY_ACCOUNTS__ART__BASE_URL": stack.sandbox.base_url}
    task = ("task", "/v1/tasks/draw", "--input", "{}", "--out", "out", "--account", "art")
    job = stack.report(*task, "--tenant", "maps", "--metadata", "order=7", **art)
    assert (job["tenant"], job["metadata"]) == ("maps", {"order": "7"})
    assert stack.report(*task, "--metadata", "order", **art)["error"]["field"] == "metadata"
