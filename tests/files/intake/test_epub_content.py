"""An EPUB is taken for its text, and counted by it."""

import base64
import io
import random
import tracemalloc

import pytest

from docferry.errors import InvalidDocument
from docferry.files.intake import chapters
from docferry.files.intake.documents import inspect
from tests.files.intake.builders import archive, book_files, epub

NOISE = random.Random(1).randbytes(6000)
FORMULA = "<m:math><m:mi>x</m:mi><m:mo>=</m:mo><m:annotation>x = </m:annotation></m:math>"
PICTURE = '<img src="1.png" alt="Page one"/>'


def page(body, encoding="utf-8", declared=None):
    head = "<head><title>Title</title><style>p { margin: 0 }</style></head>"
    return f'<?xml version="1.0" encoding="{declared or encoding}"?><html>{head}<body>{body}</body></html>'.encode(
        encoding
    )


def book(*contents):
    return archive(book_files({f"{number}.xhtml": content for number, content in enumerate(contents)}))


def unflagged(files, name, encoding="utf-8"):
    """zipfile flags every name that isn't ASCII, so this one goes in under a stand-in."""
    stored = name.encode(encoding)
    stand_in = "#" * len(stored)
    return archive({stand_in if each == name else each: files[each] for each in files}).replace(
        stand_in.encode(), stored
    )


def with_backslashes(files):
    return archive({name.replace("/", "\\"): content for name, content in files.items()})


WORDS = page("<p>Hello</p>")
ONE = book_files({"a.xhtml": WORDS})
TAKEN = {
    "rights, and readable": epub({"rights.xml": "<kdrm/>", "META-INF/rights.xml": "<rights/>"}),
    "a cover, then text": book(page(PICTURE), WORDS),
    "fixed layout": book(page(f'{PICTURE}<div style="position:absolute"><span>猫</span></div>')),
    "text in SVG": book('<svg><image href="1.png"/><text>Hello</text></svg>'),
    "ill-formed": book("<html><head><title/><script src='a'/><body><P>a < b &nbsp; & c<br>"),
    "no markup": book("Just words."),
    "character references": book(page(f"{PICTURE}&#1575;&#x644;")),
    "CDATA": book(page("<![CDATA[Hello]]>")),
    "an undeclared encoding": book(f"{PICTURE}<p>Привет, мир</p>".encode("cp1251")),
    "a wrong declaration": book(page("Hello", declared="utf-16"), page("Hello", declared="zlib")),
    "ISO-2022": book(page("猫 a " * 99, "iso-2022-jp")),
    "one chapter missing": book(WORDS, None),
    "flagged names": archive(book_files({"第 1 章.xhtml": WORDS, "50%.xhtml": WORDS}, "mère.opf")),
    "a careless link": archive(ONE | {"a.xhtml": None, "A.XHTML": WORDS}),
    "a link upwards": archive(book_files({"../a.xhtml": None}, "OPS/book.opf") | {"a.xhtml": WORDS}),
    "a package in GBK": archive(ONE | {"book.opf": page(f"书{ONE['book.opf']}", "gbk")}),
    "an unflagged picture": unflagged(ONE | {"é.png": NOISE}, "é.png"),
    "a picture with a backslash": archive(ONE | {"images\\1.png": NOISE}),
}
REFUSED = {
    "scrambled": (book(NOISE), "password_required", "DRM.*'0.xhtml' is scrambled"),
    "scrambled after a sample": (book(WORDS, b"<" + NOISE), "password_required", "'1.xhtml' is scrambled"),
    "scrambled as base64": (book(base64.encodebytes(NOISE)), "password_required", "scrambled"),
    "an empty spine": (book(), "no_content", "lists no chapters"),
    "chapters missing": (book(None, None), "no_content", "none of its chapters: '0.xhtml' is missing"),
    "empty chapters": (book(page("<p>&#160;</p><!-- <p>Draft</p> -->"), ""), "no_content", "no text"),
    "pictures": (book(page(PICTURE), page("<svg><desc>A cat</desc><image/></svg>")), "no_content", "only pictures"),
    "numbered pictures": (book(page("<nav>Cover</nav>"), page(f"{PICTURE}- 2 -")), "no_content", "only pictures"),
    "pictures as chapters": (archive(book_files({"1.png": NOISE})), "no_content", "only pictures"),
    "backslashes": (with_backslashes(ONE), "source_nonstandard", "backslashes.*Save it again"),
    "a chapter with a backslash": (
        archive(book_files({"a.xhtml": WORDS, "text/b.xhtml": None}) | {"text\\b.xhtml": WORDS}),
        "source_nonstandard",
        "backslashes.*'text/b.xhtml'",
    ),
    "an unflagged package": (
        unflagged(book_files({"a.xhtml": WORDS}, "mère.opf"), "mère.opf"),
        "source_nonstandard",
        "aren't marked as UTF-8.*'mère.opf'",
    ),
    "a chapter named in GBK": (
        unflagged(book_files({"一.xhtml": WORDS}), "一.xhtml", "gbk"),
        "source_nonstandard",
        "aren't marked as UTF-8",
    ),
}


def pages(content):
    return inspect(io.BytesIO(content), "a.epub").pages


@pytest.mark.parametrize("case", TAKEN)
def test_taken(case):
    assert pages(TAKEN[case]) == 1


@pytest.mark.parametrize("case", REFUSED)
def test_refused(case):
    content, code, cause = REFUSED[case]
    with pytest.raises(InvalidDocument, match=cause) as refused:
        pages(content)
    assert refused.value.code == code


def test_formulas_and_markup_count_for_nothing():
    # With its space, each word takes 5 bytes.
    assert pages(book(page("word " * 6000))) == 10
    assert pages(book(page(f'<span class="a">word</span>\n    {FORMULA * 20}' * 6000))) == 10


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "gb18030", "shift_jis"])
def test_the_count_is_the_same_in_any_encoding(encoding):
    assert pages(book(page("猫" * 10_000, encoding))) == 10


@pytest.mark.parametrize("chunk", [1, 2, 3, 7, 100, 1000])
def test_the_count_is_the_same_wherever_a_chapter_is_cut_into_pieces(monkeypatch, chunk):
    monkeypatch.setattr(chapters, "_CHUNK_BYTES", chunk)
    part = f'<p>né<i>e</i> 猫</p>{FORMULA}<!-- <b>no</b> --><script/> <img src="{"A" * 600}"/>end\n'

    content = chapters.measure(io.BytesIO(page(" " * 4096 + part * 9)))

    assert content == chapters.Content(len(" ".join(["née 猫 end"] * 9).encode()), has_words=True, has_pictures=True)


@pytest.mark.parametrize("filler", ["word ", "<", "<math ", "<a", "&"])
def test_a_long_chapter_is_not_held_in_memory(filler):
    content = book(page(f'Hello<img src="{"A" * 2**24}"/>' + filler * (2**19 // len(filler))))
    tracemalloc.start()
    try:
        pages(content)
        assert tracemalloc.get_traced_memory()[1] < 2**23
    finally:
        tracemalloc.stop()
