"""The command line, on a shared Redis."""

import csv
import io
import json

from docferry.sandbox.samples import make_pdf
from tests.support.stack import reaches
from tests.support.waiting import until

TO_MARKDOWN = ("--to", "markdown", "--out", "out")


def test_submit_wait_jobs_show_and_status(live):
    live.sandbox.configure(hold=True)
    live.document("a.pdf", pages=2)
    submitted = live.report("submit", "in", *TO_MARKDOWN, "--priority", "HIGH")
    job = reaches(live.client.get(submitted["rows"][0]["job"]), "running")

    shown = live.report("show", job.id)
    assert (shown["status"], shown["priority"], shown["observation"]["status"]) == ("running", "high", "running")
    assert f"{job.record.remote_id}  a.pdf" in live.run("status").stdout
    timed_out = live.run("wait", job.id, "--timeout", "0", "--json")
    assert (timed_out.returncode, json.loads(timed_out.stdout)["error"]["code"]) == (1, "wait_timeout")
    refused = live.run("cancel", job.id)
    assert (refused.returncode, "still be delivered" in refused.stdout) == (1, True)

    live.sandbox.finish()

    waited = live.run("wait", submitted["id"])
    assert (waited.returncode, waited.stdout.split("\n")[0]) == (0, "delivered     in/a.pdf -> out/a/document.md")
    assert live.run("jobs").stdout.split("\n")[1].split() == [job.id, "succeeded", "2", "in/a.pdf", "out/a/document.md"]
    assert [batch["id"] for batch in live.report("batches")] == [submitted["id"]]
    assert "  downloading\n" in live.run("show", job.id).stdout


def test_convert_on_a_shared_redis_needs_no_key_and_exits_1_for_a_missing_output(live):
    live.document()
    (live.folder / "in" / "broken.pdf").write_text("<html>Not found</html>")
    live.wait_for_workers()

    run = live.run("convert", "in", *TO_MARKDOWN, PDFCRAFT_API_KEY=None)

    assert run.returncode == 1
    assert "in/book.pdf -> out/book/document.md" in run.stdout
    assert "refused       in/broken.pdf" in run.stdout
    assert run.stdout.endswith(": 1 delivered, 1 refused.\n")


def test_cancel_retry_pause_and_budget(stack):
    stack.documents(3, pages=2)
    assert stack.report("budget", "set", "team", "100")[0]["left"] == 100
    batch = stack.report("submit", "in", *TO_MARKDOWN, "--budget", "team")["id"]
    assert stack.run("budget", "show").stdout.split("\n")[1].split() == ["team", "100", "6", "0", "94"]

    assert stack.run("cancel").returncode == 2
    stack.run("submit", "in", "--to", "epub", "--out", "out", "--sandbox")
    assert stack.run("cancel", "--all").stdout == "Cancelled 6 of 6 jobs.\n"
    unpaid = stack.run("retry", batch)
    assert (unpaid.returncode, "would cost 6 pages" in unpaid.stdout) == (1, True)
    assert stack.run("pause").returncode == 0
    assert stack.run("retry", batch, "--pay").returncode == 0

    stack.add_worker()
    stack.wait_for_workers()
    assert stack.status.counts["queued"] == 3
    assert stack.run("resume").returncode == 0
    assert stack.run("wait").returncode == 0
    until(lambda: stack.client.budget("team")["spent"] == 6)


def test_a_dry_run_counts_and_creates_nothing(stack):
    stack.document("a.pdf", "twins", pages=3), stack.document("b.pdf", "twins", pages=3), stack.document("c.pdf")
    (stack.folder / "in" / "notes.txt").touch()

    run = stack.run("convert", "in", *TO_MARKDOWN, "--dry-run")

    assert run.returncode == 0
    assert "Would convert 2 documents, 4 pages; 1 skipped or refused, 1 passed over." in run.stdout
    assert not stack.out.exists()
    assert stack.redis.client.keys() == []

    stack.client.set_budget("small", 4)
    planned = stack.report("submit", "in", *TO_MARKDOWN, "--dry-run", "--budget", "small")["rows"]
    submitted = stack.report("submit", "in", *TO_MARKDOWN, "--budget", "small")["rows"]
    assert [row["action"] for row in planned] == ["convert", "refuse", "convert"]
    assert [row["outcome"] for row in submitted] == ["queued", "refused", "queued"]


def test_csv_has_refused_files_and_no_formulas(stack):
    uploads = [("=SUM(A1).pdf", make_pdf("one", pages=2)), ("@empty.pdf", b"")]
    stack.submit_many(uploads), stack.submit_many(uploads)

    rows = list(csv.DictReader(io.StringIO(stack.run("jobs", "--csv").stdout.removeprefix("\ufeff"))))

    assert [(row["source"], row["pages"], row["outcome"], row["error_code"]) for row in rows] == [
        ("'=SUM(A1).pdf", "2", "queued", ""),
        ("'@empty.pdf", "", "refused", "source_empty"),
    ]
    assert not any(cell.startswith(("=", "@", "+", "-")) for row in rows for cell in row.values())


def test_a_wrong_call_exits_2_and_names_the_fix(stack):
    stack.document()
    calls = {
        "ar, da, de": stack.run("submit", "in", *TO_MARKDOWN, "--translate", "klingon"),
        "DOCFERRY_SLOTS": stack.run("status", DOCFERRY_SLOTS="many"),
        "PDFCRAFT_API_KEY": stack.run("worker", PDFCRAFT_API_KEY=None),
        "is a file": stack.run("submit", "in", "--to", "epub", "--out", "in/book.pdf"),
        "--out": stack.run("submit", "in", "--to", "epub"),
    }
    for fix, run in calls.items():
        assert (run.returncode, fix in run.stderr, "Traceback" in run.stderr) == (2, True, False)
