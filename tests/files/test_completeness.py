"""Each kind of incomplete result is named, and what engines do to good ones is not."""

import io
import random
import zipfile

import pytest

from docferry.files.completeness import faults_of
from docferry.files.completeness.texts import MOST_BYTES, read_epub, read_markdown, read_result
from docferry.model.parameters import Parameters
from docferry.sandbox.documents.epub import write_epub
from docferry.sandbox.documents.pdf import write_pdf
from tests.support.prose import prose

MARKDOWN, GERMAN = Parameters("markdown"), Parameters("markdown", "de", "replace")


def pdf(pages):
    write_pdf(file := io.BytesIO(), pages)
    return lambda: io.BytesIO(file.getvalue())


def markdown(*texts, files=()):
    return read_markdown(["document.md", *files], lambda name: io.BytesIO("\n\n".join(texts).encode()))


def faults(source, result, parameters=MARKDOWN):
    return faults_of(markdown(*result), parameters, len(source), pdf(source))


@pytest.mark.parametrize("count", [12, 100])
def test_missing_pages_are_named_exactly(count):
    pages = prose(count)
    assert faults(pages, pages) == []
    assert faults(pages, pages[:7]) == [f"it lacks the text of pages 8-{count}"]
    assert faults(pages, pages[4:]) == ["it lacks the text of pages 1-4"]
    for start in range(1, 8):
        expected = f"it lacks the text of pages {start + 1}-{start + 3}"
        assert faults(pages, pages[:start] + pages[start + 3 :]) == [expected]


def test_what_an_engine_does_to_a_good_book_is_no_fault():
    dice, pages = random.Random(1), prose(60)
    source = [f"A Running Head of This Long and Learned Book\n{page}\n{number}" for number, page in enumerate(pages)]
    source[2:7] = ["\n".join(f"A chapter about {word} and other such matters 12" for word in pages[2].split()[:30])] * 5
    source[20:25] = [""] * 5
    source[40:46] = ("".join(dice.choice("abcdefghijklmnopqrstuvwxyz ") for _ in page) for page in pages[40:46])

    def read(page):
        """With misread letters, markup, and its two columns in the other order."""
        text = "".join("l" if dice.random() < 0.02 else letter for letter in page).replace(" the ", " **the** ")
        return f"<table><tr><td>{text[700:]}</td></tr></table>\n\n{text[:700]}"

    assert faults(source, [read(page) for page in (*pages[:2], *pages[7:20], *pages[25:])]) == []


def test_a_result_with_next_to_no_text_is_flagged_unless_its_source_has_none_either():
    assert faults(prose(3), [""]) == faults([""], [""]) == ["it has no text"]
    assert faults([""] * 200, prose(1)) == ["it has next to no text"]
    assert faults(["Yes", "No", "Maybe"], ["Yes", "No", "Maybe"]) == faults([""] * 3, prose(3)) == []


def test_placeholders_and_missing_images_need_no_source():
    failed = [f"[[Page {number} extraction failed due to PDF rendering error]]" for number in (2, 9)]
    links = ["![](assets/a%20b.png)", '![x](./assets/lost.png "Title")', '<img src="assets/gone.png">']
    quoted = ["`![](assets/code.png)`", "![](https://example.org/a.png)", '<img src="logo.gif">']
    result = markdown(*prose(1), *failed, *links, *quoted, files=["assets/a b.png"])

    assert faults_of(result, MARKDOWN, 9) == [
        "the service couldn't read pages 2, 9",
        "it lacks 2 images that it refers to, such as assets/gone.png",
    ]


def test_a_translation_must_be_in_its_language_and_of_a_fitting_length():
    english, german = prose(20), prose(20, "und das nicht ist mit auf der von")
    bilingual = Parameters("markdown", "de", "bilingual")
    untranslated = ["its text is in English, and was not translated to de"]
    assert faults(english, german, GERMAN) == faults(german, german, GERMAN) == []
    assert faults(english, [*english, *german], bilingual) == []
    assert faults(english, english, GERMAN) == faults(english, english * 2, bilingual) == untranslated
    assert faults(english, german[:2], GERMAN) == ["it has only about 10% of the source's text"]
    assert faults(english, ["这是一本书的很长的一页" * 35] * 20, Parameters("markdown", "zh-CN", "replace")) == []


def book(paragraphs, image=None):
    write_epub(file := io.BytesIO(), paragraphs, image=image)
    return lambda: io.BytesIO(file.getvalue())


def test_an_epub_lacks_only_the_chapters_and_images_that_its_source_has():
    english, german, asked = prose(9), prose(9, "und das nicht ist"), Parameters("epub", "de", "replace")
    assert faults_of(read_epub(book(german, "a.png")()), asked, 4, book(english, "a.png")) == []
    assert faults_of(read_epub(book(german[:1], "a.png")()), asked, 4, book(english)) == [
        "it lacks most or all of 1 chapter: book/text.xhtml",
        "it lacks 1 image that it refers to, such as book/a.png",
    ]


def test_a_translated_pdf_must_have_all_its_pages():
    result = read_result(pdf(prose(7, "und das nicht ist"))(), "pdf")
    assert faults_of(result, Parameters("pdf", "de", "replace"), 9, pdf(prose(9))) == ["it lacks the text of pages 8-9"]


def test_a_check_that_cannot_be_made_is_skipped():
    assert faults_of(markdown(*prose(2)), MARKDOWN, 9, lambda: io.BytesIO(b"%PDF-1.4 broken")) == []
    assert faults_of(markdown(*prose(2)), MARKDOWN, 9, lambda: open("/nowhere/book.pdf", "rb")) == []  # noqa: SIM115
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("document.md", b" " * (MOST_BYTES + 1))
    with pytest.raises(ValueError, match="too much text"):
        read_result(packed, "markdown")
