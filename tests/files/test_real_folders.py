"""Files as people have them, through the command line."""

import hashlib
import json
import os
import shutil
from pathlib import Path

import pytest

from docferry.files.intake.documents import MAX_BYTES
from docferry.sandbox.samples import make_epub, make_pdf
from tests.files.intake import builders
from tests.support.stack import API_KEY
from tests.support.waiting import PATIENCE

TO_MARKDOWN = ("--to", "markdown", "--out", "out")
ODD_NAMES = {
    "SCAN.PDF": "SCAN",
    "书" * 82 + ".pdf": "书" * 66,
    "🙂 cafe\u0301.pdf": "🙂 caf\u00e9",
    'Tom\'s "A&B" #1 100%.pdf': "Tom's _A&B_ #1 100%",
    "a[1].pdf": "a[1]",
    "a1.pdf": "a1",
    "*.pdf": "_",
    "-rf.pdf": "-rf",
    "v1.2.pdf": "v1.2",
    "v1.3.pdf": "v1.3",
    "[bold red]{x}$(y).pdf": "[bold red]{x}$(y)",
    "\x1b[2Jline\nbreak.pdf": "_[2Jline_break",
    os.fsdecode(b"caf\xe9.pdf"): "caf_E9",
}


def rows(stack, *arguments, status=0):
    """`convert --json`, by source."""
    run = stack.run("convert", "--json", *arguments)
    assert run.returncode == status, run.stdout + run.stderr
    return {os.path.relpath(row["source"], stack.folder): row for row in json.loads(run.stdout)["rows"]}


def outcomes(report):
    return {source: row["error"]["code"] if row["error"] else row["outcome"] for source, row in report.items()}


def is_made_from(output, source):
    return hashlib.sha256(Path(source).read_bytes()).hexdigest() in Path(output).read_text()


def test_odd_names_and_odd_files(live):
    for name in ODD_NAMES:
        live.document(name)
    folder = live.folder / "in"
    (folder / "junk.pdf").write_bytes(b"HTTP/1.1 200 OK\r\n\r\n" + make_pdf("junk"))
    (folder / "restricted.pdf").write_bytes(builders.encrypted_pdf(b""))
    (folder / "error\x1b[31m.pdf").write_text("<!DOCTYPE html><html>404</html>")
    with (folder / "huge.pdf").open("wb") as huge:
        huge.truncate(MAX_BYTES + 1)
    for name in (".DS_Store", "._book.pdf", "notes.txt"):
        (folder / name).write_text("no document")
    (folder / "loop").symlink_to(".")
    (live.folder / "-scan").write_bytes(make_pdf("no suffix"))
    arguments = ("--to", "Markdown", "--out", "out", "--", "in", "-scan")

    run = live.run("convert", *arguments)

    results = {f"in/{name}": result for name, result in ODD_NAMES.items()}
    results |= {"in/junk.pdf": "junk", "in/restricted.pdf": "restricted", "-scan": "-scan"}
    assert run.returncode == 1
    assert set(os.listdir(live.out)) == {".docferry", *results.values()}
    for source, result in results.items():
        assert is_made_from(live.out / result / "document.md", source)
        assert f"-> out/{result}/document.md\n" in run.stdout
    assert "in/\\x1b[2Jline\\nbreak.pdf" in run.stdout
    assert "in/caf\\xe9.pdf" in run.stdout
    assert "error\\x1b[31m.pdf (markdown): It is an HTML page" in run.stdout
    assert "passed over 4 (2 hidden, 1 link loop, 1 other type)" in run.stdout
    assert "\x1b" not in run.stdout + run.stderr + live.run("jobs").stdout + live.worker.logs()

    assert outcomes(rows(live, *arguments, status=1)) == dict.fromkeys(results, "already_there") | {
        "in/error\x1b[31m.pdf": "not_a_document",
        "in/huge.pdf": "source_too_large",
    }
    assert live.charges == len(results)


def test_namesakes_keep_their_own_results_as_they_come_and_go(live):
    arguments = ("--to", "epub", "--translate", "zh_CN", "--out", "out")
    live.document("a/report.pdf")
    first = rows(live, "in/a", *arguments)["in/a/report.pdf"]["output"]
    assert first == f"{live.out}/report.zh-CN.epub"

    live.document("b/report.pdf")
    live.document("b/Report.pdf")
    (live.folder / "in/b/report.epub").write_bytes(make_epub("a book"))
    shutil.copy("in/b/report.pdf", "in/b/twin.pdf")
    together = rows(live, "in/b", "in/a", *arguments)
    outputs = {source: row["output"] for source, row in together.items()}
    assert outcomes(together) == dict.fromkeys(together, "delivered") | {"in/a/report.pdf": "already_there"}
    assert outputs["in/a/report.pdf"] == first
    assert len({output.casefold() for output in outputs.values()}) == 5

    live.redis.client.flushall()
    alone = rows(live, "in/b/report.pdf", *arguments)["in/b/report.pdf"]
    assert (alone["outcome"], alone["output"]) == ("already_there", outputs["in/b/report.pdf"])
    assert live.charges == 4


@pytest.mark.parametrize("out", ["in", "in/converted"])
def test_cron_converts_each_new_file_once_wherever_the_results_lie(live, out):
    def cron():
        report = live.report("submit", "in", "--to", "pdf", "--translate", "DE", "--out", out)
        batch = live.client.batch(report["id"])
        batch.wait(PATIENCE)
        return {Path(row.source).name: row.error.code if row.error else row.outcome for row in batch.rows()}

    live.document("shelf/old.pdf")
    whole = make_pdf("arriving", padding=5000)
    (live.folder / "in/new.pdf").write_bytes(whole[:3000])
    assert cron() == {"old.pdf": "delivered", "new.pdf": "source_incomplete"}

    (live.folder / "in/new.pdf").write_bytes(whole)
    assert cron() == {"old.pdf": "already_there", "new.pdf": "delivered"}

    assert (live.folder / out / "shelf/old.de.pdf").exists()
    assert live.charges == 2


def test_nothing_stale_is_reported_as_done_and_no_source_is_replaced(live):
    for name in ("edited", "deleted", "expired", "report"):
        live.document(f"{name}.pdf")
    (own := live.folder / "in/report.epub").write_bytes(book := make_epub("my own book"))
    arguments = ("in", "--to", "epub", "--out", "in")
    first = rows(live, *arguments, "--overwrite", status=1)
    assert own.read_bytes() == book
    assert first["in/report.pdf"]["outcome"] == "delivered"

    live.document("edited.pdf", "second thoughts")
    os.unlink("in/deleted.epub")
    os.unlink("in/expired.epub")
    live.empty_the_store()
    live.sandbox.expire(live.client.get(first["in/expired.pdf"]["job"]).record.remote_id)

    assert outcomes(rows(live, *arguments, status=1)) == {
        "in/edited.pdf": "output_conflict",
        "in/deleted.pdf": "delivered",
        "in/expired.pdf": "result_expired",
        "in/report.pdf": "already_there",
        "in/report.epub": "invalid_request",
    }
    assert live.charges == 4


def test_an_empty_folder_and_an_unknown_language_are_errors(stack):
    os.mkdir("empty")
    empty = stack.run("submit", "empty", *TO_MARKDOWN)
    assert (empty.returncode, "holds no PDF or EPUB" in empty.stdout) == (1, True)

    unknown = stack.run("submit", stack.document(), *TO_MARKDOWN, "--translate", "klingon")
    assert (unknown.returncode, "de, en, es" in unknown.stderr) == (2, True)
    assert not stack.out.exists()


def test_settings_as_people_paste_them_give_the_same_result(embedded):
    # The address stays in the environment, so that no misreading of the file can lead to the real service.
    url = embedded.sandbox.base_url
    (embedded.folder / ".env").write_bytes(f"\ufeffPDFCRAFT_API_KEY=\"{API_KEY}\"\r\nDOCFERRY_SLOTS='2'\r\n".encode())
    arguments = ("in", "--to", "md", "--translate", "zh-cn", "--out", "out")

    embedded.document("one.pdf")
    from_file = embedded.report("convert", *arguments, PDFCRAFT_API_KEY=None, PDFCRAFT_BASE_URL=f"{url}/")
    embedded.document("two.pdf")
    pasted = embedded.report("convert", *arguments, PDFCRAFT_API_KEY=f"{API_KEY}\n")

    assert from_file["summary"]["counts"] == {"delivered": 1}
    assert pasted["summary"]["counts"] == {"already_there": 1, "delivered": 1}
    assert is_made_from("out/one.zh-CN/document.md", "in/one.pdf")
