import os

import fsspec
import pytest

from docferry.files.intake import walk as walking
from docferry.files.intake.walk import PassedOver, Source, Unusable, walk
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
