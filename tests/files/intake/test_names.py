import os
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pathvalidate import validate_filename

from docferry.files.intake.source import OutputName, Source, output_name
from docferry.files.intake.walk import walk
from docferry.model.parameters import Parameters
from tests.files.intake.builders import touch

MARKDOWN, EPUB, GERMAN_EPUB = Parameters.parse("md"), Parameters.parse("epub"), Parameters.parse("epub", "de")


@pytest.fixture
def names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def names_of(*sources, parameters=MARKDOWN, keep_zip=False, out="out"):
        found = (item for item in walk(sources, out, lambda location: False) if isinstance(item, Source))
        return {os.path.relpath(source.location): output_name(source, parameters, keep_zip) for source in found}

    return names_of


@pytest.mark.parametrize(
    ("to", "translate", "keep_zip", "ending"),
    [
        ("md", None, False, ""),
        ("md", None, True, ".zip"),
        ("epub", None, True, ".epub"),
        ("md", "de", False, ".de"),
        ("md", "de", True, ".de.zip"),
        ("epub", "de", False, ".de.epub"),
        ("pdf", "de", False, ".de.pdf"),
    ],
)
def test_endings_and_the_mark_never_change(to, translate, keep_zip, ending):
    name = output_name(Source("/in/a/book.pdf", "a"), Parameters.parse(to, translate), keep_zip)
    assert name == OutputName(f"a/book{ending}", f"a/book-2952c1d070{ending}", contested=False)


@pytest.mark.parametrize(
    ("given_name", "plain"),
    [
        ("SCAN.PDF", "SCAN"),
        ("v1.2.pdf", "v1.2"),
        ("v1.2", "v1.2"),
        ("书" * 82 + ".pdf", "书" * 66),
        ("👩\u200d🔬 notes.pdf", "👩\u200d🔬 notes"),
        ("cafe\u0301.pdf", "café"),
        ("caf\udce9.pdf", "caf_E9"),
        ("-it's R&D #1 100% [1].pdf", "-it's R&D #1 100% [1]"),
        ('"a"*?.pdf', "_a___"),
        ("\x1b[2J\n\u202e.pdf", "_[2J__"),
        ("nul.pdf", "nul_"),
        (". .hidden. .pdf", "hidden"),
        ("../../etc/passwd", "passwd"),
        ("C:\\Users\\me\\a.pdf", "a"),
        ("..", "document"),
        (".pdf", "document"),
        ("", "document"),
    ],
)
def test_names_as_people_have_them(given_name, plain):
    assert output_name(Source.named(given_name), MARKDOWN, keep_zip=False).plain == plain


@given(st.text(st.characters(exclude_categories=()) | st.sampled_from(". /\\\0"), max_size=40), st.integers(1, 50))
def test_any_name_becomes_usable(text, repeats):
    name = output_name(Source.named(text * repeats), Parameters.parse("epub", "zh-CN"), keep_zip=False)
    for part in (name.plain, name.distinct):
        validate_filename(part, platform="universal", max_len=220, fs_encoding="utf-8")
        assert unicodedata.is_normalized("NFC", part)
        assert not part.startswith(".")


@pytest.mark.parametrize(
    ("files", "arguments"),
    [
        (["a/report.pdf", "b/report.pdf"], ["a/report.pdf", "b/report.pdf"]),
        (["a/report.pdf", "b/report.pdf"], ["a", "b"]),
        (["a/report.pdf", "b/Report.pdf"], ["a/report.pdf", "b"]),
        (["a/Sub/report.pdf", "b/sub/report.pdf"], ["a", "b"]),
        (["a/café.pdf", "b/cafe\u0301.pdf"], ["a", "b"]),
        (["a/x?.pdf", "a/x*.pdf"], ["a"]),
        ([f"a/{'x' * 200}1.pdf", f"a/{'x' * 200}2.pdf"], ["a"]),
        (["a/report.pdf", "a/report.epub"], ["a"]),
    ],
)
def test_namesakes_are_contested_and_kept_apart(names, files, arguments):
    touch(*files)
    found = names(*arguments, parameters=GERMAN_EPUB)
    assert [name.contested for name in found.values()] == [True, True]
    assert len({name.distinct.casefold() for name in found.values()}) == 2
    assert names(*reversed(arguments), parameters=GERMAN_EPUB) == found


def test_what_cannot_collide_is_not_contested(names):
    touch("in/report.pdf", "in/report.epub", "in/sub?/report.pdf")
    found = names("in", parameters=EPUB)
    assert not found["in/report.pdf"].contested
    assert (found["in/sub?/report.pdf"].plain, found["in/sub?/report.pdf"].contested) == ("sub_/report.epub", False)


def test_a_mirrored_folder_contests_only_a_folder_result(names):
    touch("in/book.pdf", "in/Book/deep/chapter.pdf")
    assert names("in")["in/book.pdf"].contested
    assert not names("in", keep_zip=True)["in/book.pdf"].contested


def test_an_earlier_result_beside_its_source_contests_nothing(names):
    touch("in/book.pdf", "in/book/document.md")
    assert not names("in", out="in")["in/book.pdf"].contested


def test_a_result_never_takes_its_own_sources_place(names):
    touch("in/scan")
    assert names("in/scan", out="in")["in/scan"].contested
    assert not names("in/scan")["in/scan"].contested


def test_the_mark_is_the_same_by_any_way_to_the_file(names):
    touch("a/report.pdf", "b/report.pdf")
    os.symlink("a", "alias")
    mark = names("a", "b")["a/report.pdf"].distinct
    assert names("alias")["alias/report.pdf"].distinct == mark
    os.chdir("a")
    assert names("report.pdf")["report.pdf"].distinct == mark
