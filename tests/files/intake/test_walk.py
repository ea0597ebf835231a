import os

import fsspec
import pytest

from docferry.files.intake import walk as walking
from docferry.files.intake.source import Source
from docferry.files.intake.walk import PassedOver, Unusable, walk
from tests.files.intake.builders import touch


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def outcomes(*sources, out="out", is_result=lambda location: False):
    def outcome(item):
        match item:
            case Source():
                return f"to /{item.folder}"
            case PassedOver():
                return item.reason
            case Unusable():
                return item.error.code

    return [(item.location.removeprefix(os.getcwd() + "/"), outcome(item)) for item in walk(sources, out, is_result)]


def test_a_tree_is_mirrored_and_the_rest_passed_over():
    touch("in/SCAN.PDF", "in/a/b/x.Epub", "in/.DS_Store", "in/._x.pdf", "in/.git/x.pdf", "in/n.txt", "in/out/r.pdf")
    touch("elsewhere/y.pdf")
    os.mkfifo("in/pipe.pdf")
    for link, target in {"a/up": "..", "above": "..", "self.pdf": "self.pdf", "z": "../elsewhere"}.items():
        os.symlink(target, f"in/{link}")
    assert outcomes("in", out="in/out") == [
        ("in/.DS_Store", "hidden"),
        ("in/._x.pdf", "hidden"),
        ("in/.git", "hidden"),
        ("in/above", "link loop"),
        ("in/n.txt", "other type"),
        ("in/out", "output folder"),
        ("in/pipe.pdf", "other type"),
        ("in/self.pdf", "link loop"),
        ("in/SCAN.PDF", "to /"),
        ("in/a/up", "link loop"),
        ("in/a/b/x.Epub", "to /a/b"),
        ("in/z/y.pdf", "to /z"),
    ]


def test_named_files_are_always_taken_and_only_once():
    touch("in/sub/.x", "in/sub/a.pdf")
    os.symlink("in", "alias")
    named = ["in/sub/.x", "./in/sub/.x", "alias/sub/.x", "gone[1]*.pdf", "in/sub/a.pdf", "in", "in/", "in/sub"]
    assert outcomes(*named) == [("in/sub/.x", "to /"), ("gone[1]*.pdf", "to /"), ("in/sub/a.pdf", "to /")]


def test_results_are_passed_over_and_only_sought_under_out():
    touch("in/a.pdf", "in/a.de.pdf", "other/b.pdf")
    asked = []

    def is_result(location):
        asked.append(os.path.relpath(location))
        return location.endswith(".de.pdf")

    found = outcomes("in", "other", out="in", is_result=is_result)
    assert found == [("in/a.de.pdf", "result"), ("in/a.pdf", "to /"), ("other/b.pdf", "to /")]
    assert asked == ["in/a.de.pdf", "in/a.pdf"]


def test_a_folder_with_nothing_to_convert_is_an_error():
    touch("in/n.txt", "good/sub/a.pdf")
    assert outcomes("in", "good")[1:] == [("good/sub/a.pdf", "to /sub"), ("in", "nothing_to_convert")]


def test_an_empty_name_is_not_the_working_directory():
    touch("a.pdf")
    assert outcomes("") == [("", "source_missing")]


def test_the_walk_is_lazy_and_outlives_an_unreadable_folder():
    touch("in/a.pdf", "in/b/x.pdf", "in/c/x.pdf")
    items = walk(["in"], "out", lambda location: False)
    assert next(items).name == "a.pdf"
    os.rename("in/b", "moved")
    os.symlink("b", "in/b")
    unusable, source = items
    assert (unusable.error.code, source.folder) == ("source_unreadable", "c")


def test_a_batch_has_a_limit(monkeypatch):
    monkeypatch.setattr(walking, "MAX_BATCH", 2)
    touch("in/a.pdf", "in/b.pdf", "in/c.pdf", "in/d.pdf")
    assert [outcome for _, outcome in outcomes("in")] == ["to /", "to /", "batch_too_large"]
    assert outcomes("a", "b", "c") == [("c", "batch_too_large")]


def test_a_folder_in_an_object_store(tmp_path):
    folder = f"memory://{tmp_path.name}"
    for name in ("a[1].pdf", "n.txt", "out/r.pdf", "sub/b.epub"):
        fsspec.filesystem("memory").pipe_file(f"{folder}/{name}", b"x")
    assert [
        (location.partition(tmp_path.name)[2], what) for location, what in outcomes(folder, out=f"{folder}/out")
    ] == [
        ("/n.txt", "other type"),
        ("/out", "output folder"),
        ("/a[1].pdf", "to /"),
        ("/sub/b.epub", "to /sub"),
    ]


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        *[(name, "recycle bin") for name in ("#recycle", "$RECYCLE.BIN", "$Recycle.Bin", "@Recycle", "RECYCLER")],
        *[(name, "snapshot") for name in ("#snapshot", "@Recently-Snapshot", "~snapshot")],
        *[(name, "system") for name in ("@eaDir", "__MACOSX", "System Volume Information", "lost+found")],
        (".Trash-1000", "hidden"),
    ],
)
def test_what_a_system_keeps_on_a_drive_is_passed_over_unless_it_is_named(name, reason):
    touch(f"in/sub/{name}/old.pdf", "in/a.pdf")
    assert outcomes("in") == [("in/a.pdf", "to /"), (f"in/sub/{name}", reason)]
    assert outcomes(f"in/sub/{name}") == [(f"in/sub/{name}/old.pdf", "to /")]


@pytest.mark.parametrize("name", ["Recycled", "recycle", "Trash", "Snapshots", "#recycle tips", "@home", "$5 books"])
def test_a_folder_of_a_similar_name_is_walked(name):
    touch(f"in/{name}/a.pdf")
    assert outcomes("in") == [(f"in/{name}/a.pdf", f"to /{name}")]


def test_the_walk_says_which_of_what_it_passed_over_look_like_documents():
    expected = {"a.DJVU": "DjVu", "b.tif": "TIFF", "c.fb2.zip": "FictionBook", "d.docx": "Word"}
    expected |= dict.fromkeys(["._a.djvu", "~$d.docx", "cover.jpg", "doc", "notes.txt", "photos.zip"])
    touch(*(f"in/{name}" for name in expected))

    *passed_over, folder = walk(["in"], "out", lambda location: False)

    assert {os.path.basename(each.location): each.looks_like for each in passed_over} == expected
    assert "Save its DjVu, FictionBook, TIFF, Word files as PDF" in folder.error.message


def test_a_folder_that_is_a_book_is_one_source_and_any_other_is_walked():
    touch("in/book.epub/META-INF/container.xml", "in/book.epub/map.pdf", "in/shelf.epub/a.pdf")
    os.symlink("book.epub", "in/link.epub")
    assert outcomes("in") == [
        ("in/book.epub", "to /"),
        ("in/link.epub", "to /"),
        ("in/shelf.epub/a.pdf", "to /shelf.epub"),
    ]
    assert outcomes("in/book.epub/") == [("in/book.epub", "to /")]
