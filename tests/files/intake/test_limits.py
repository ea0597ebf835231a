"""Each reader of a user's file has a limit, and keeps to it in a command that may use 1 GiB."""

import io
import sys

import pytest

from docferry import InvalidRequest, read_list
from docferry.errors import InvalidDocument
from docferry.files.completeness.texts import UNREADABLE, read_epub
from docferry.files.intake import lists
from docferry.files.intake.documents import inspect
from docferry.files.results import receipts
from tests.files.intake.builders import book_files, endless_pdf, epub, inflating_pdf
from tests.support.processes import DOCFERRY_IN_1_GIB
from tests.support.waiting import PATIENCE

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="macOS enforces no limit on memory")

PACKAGE = book_files({"a.xhtml": ""})["book.opf"]
TO_EPUB = ("--to", "epub", "--translate", "de", "--out", "out")


def package(declarations, content=""):
    return f"<!DOCTYPE package [{declarations}]>" + PACKAGE.replace("<manifest>", f"{content}<manifest>")


FLOOD = package(f'<!ENTITY e "{"<a/>" * 70}">', "&e;" * 1_300_000)
LAUGHS = "".join(f'<!ENTITY e{n} "{f"&#38;e{n - 1};" * 10}">' for n in range(1, 12))
FLOODS = {
    "entity": {"book.opf": FLOOD},
    "nested": {"book.opf": package(f'<!ENTITY e0 "ha">{LAUGHS}', "&e11;")},
    "declared later": {"book.opf": package(f'<!ENTITY a "{"&b;" * 999}"><!ENTITY b "{"x" * 999}">', "&a;" * 99)},
    "in an attribute": {"book.opf": package(f'<!ENTITY e "{"x" * 280}">', f'<a b="{"&e;" * 1_300_000}"/>')},
    "default": {"book.opf": package(f'<!ATTLIST a b CDATA "{"x" * 99_999}">', "<a/>" * 900_000)},
    "namespace": {
        "book.opf": package("", f'<a xmlns="{"x" * 99_999}">{"".join(f"<a{n}/>" for n in range(99_999))}</a>')
    },
    "long": {"book.opf": package("", "<a/>" * 2**20)},
    "container": {"META-INF/container.xml": FLOOD},
    "encryption": {"META-INF/encryption.xml": FLOOD},
    "chapter": {"a.xhtml": FLOOD},
}


def run_capped(stack, *arguments):
    command = stack.spawn(*DOCFERRY_IN_1_GIB, *arguments)
    return command.wait(PATIENCE), command.logs()


def test_documents_past_a_limit_are_refused_and_the_rest_of_their_batch_is_taken(stack):
    stack.document()
    (stack.folder / "in" / "inflating.pdf").write_bytes(inflating_pdf())
    (stack.folder / "in" / "endless.pdf").write_bytes(endless_pdf())
    for name, changes in FLOODS.items():
        (stack.folder / "in" / f"{name}.epub").write_bytes(epub(changes))

    status, said = run_capped(stack, "submit", "in", *TO_EPUB)

    assert (status, said.count("[source_too_large]"), said.count("[source_too_complex]")) == (1, len(FLOODS), 2), said
    assert len(stack.client.jobs()) == 1


def test_a_book_may_have_a_doctype_and_a_few_entities():
    doctype = '<!DOCTYPE html PUBLIC "-//W3C//DTD XHTML 1.1//EN" "xhtml11.dtd" [<!ENTITY nbsp "&#160;">]>'
    entities = '<!ENTITY title "Tides &amp; Moons"><!ENTITY full "&title;, a novel"><!ATTLIST a b CDATA #IMPLIED>'
    book = epub({"book.opf": package(entities, "&full;" * 500), "a.xhtml": f"{doctype}<p>{'Hi&nbsp;' * 900}</p>"})

    assert inspect(io.BytesIO(book), "book.epub").pages == 1


def test_a_flood_is_not_expanded_in_a_result_either():
    with pytest.raises(InvalidDocument, match="declarations could add over 1 MiB"):
        inspect(io.BytesIO(book := epub(FLOODS["entity"])), "book.epub")
    with pytest.raises(UNREADABLE, match="declarations"):
        read_epub(io.BytesIO(book))


@pytest.mark.parametrize(
    ("row", "times", "cause"),
    [
        ("scans/book.pdf\n", 1_000_000, "may have 250,000 lines and 32 MiB"),
        ("x" * 200 + "\n", 200_000, "may have 250,000 lines and 32 MiB"),
        ("\N{GRINNING FACE}ab\t", 4_500_000, "a row has over 131,072 characters"),
    ],
    ids=["rows", "bytes", "cells"],
)
def test_a_list_past_a_limit_is_refused_by_its_name(stack, row, times, cause):
    (stack.folder / "list.csv").write_text("source\n" + row * times)

    status, said = run_capped(stack, "submit", "--from", "list.csv", *TO_EPUB)

    assert (status, "The list list.csv" in said, cause in said) == (2, True, True), said


def test_a_list_at_its_limit_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(lists, "MAX_LINES", 3)
    (path := tmp_path / "list.csv").write_text("source\na.pdf\nb.pdf\n")
    assert len(read_list(path)) == 2

    path.write_text("source\na.pdf\nb.pdf\nc.pdf")
    with pytest.raises(InvalidRequest, match="Split it"):
        read_list(path)


@pytest.mark.parametrize("start", [b"PK\x03\x04", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"], ids=["xlsx", "xls"])
def test_a_workbook_is_called_one(tmp_path, start):
    (tmp_path / "list").write_bytes(start + bytes(99))

    with pytest.raises(InvalidRequest, match="this is a workbook: save it as CSV"):
        read_list(tmp_path / "list")


@pytest.mark.parametrize("dry_run", [(), ("--dry-run",)], ids=["submit", "dry run"])
def test_many_refusals_of_one_kind_are_counted_and_hide_no_other(stack, dry_run):
    (stack.folder / "empty.pdf").touch()
    (stack.folder / "list.csv").write_text("source\n" + "".join(f"{n}.pdf\n" for n in range(1020)) + "empty.pdf")

    said = stack.run("submit", "--from", "list.csv", *TO_EPUB, *dry_run).stdout

    assert len(said.splitlines()) < 25
    assert "1,000 more were refused with source_missing" in said
    assert "empty.pdf" in said


def test_receipts_that_are_huge_or_too_deep_count_as_damaged(stack):
    spoiled = {"huge": b"", "deep": b"[" * 2**20, "dense": b"[" + b"{}," * (receipts.MAX_BYTES // 3 - 1) + b"0]"}
    (stack.out / ".docferry").mkdir(parents=True)
    for name, content in spoiled.items():
        stack.document(f"{name}.pdf")
        (stack.out / f"{name}.de.epub").write_bytes(b"someone's")
        with (stack.out / receipts.receipt_name(f"{name}.de.epub")).open("wb") as receipt:
            receipt.write(content) or receipt.truncate(2 << 30)

    status, said = run_capped(stack, "submit", "in", *TO_EPUB)

    assert (status, said.count("[output_conflict]")) == (1, len(spoiled)), said
