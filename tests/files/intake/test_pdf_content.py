"""A PDF whose pages don't hold the document is refused, and one that only resembles it is taken."""

import io

import pytest

from docferry.errors import InvalidDocument
from docferry.files.intake import readers
from docferry.files.intake.documents import inspect
from docferry.files.results.archive import check
from tests.files.intake.builders import WRITING, inflating, pdf, pdf_of, stream

TEXT, BLANK, EXTRA = stream(WRITING), stream(b""), stream(b"99 0 0 99 0 0 cm /X Do")
SPACE, WHITE = stream(b"BT /F 9 Tf 9 9 Td (  ) Tj ET"), stream(b"1 g 0 0 99 99 re f")
NOTICE = stream(b"BT /F 1 Tf (Please wait... If this message is not eventually replaced by the contents) Tj ET")
HEAVY = b"<<" + inflating(900, WRITING)
PICTURE = b"/Subtype/Image/Width 1/Height 1/ColorSpace/DeviceGray/BitsPerComponent 8"
FORM = b"/Subtype/Form/BBox[0 0 99 99]"
ATTACHED = b"/Names<</EmbeddedFiles<</Names[(a.pdf)<</Type/Filespec/F(a.pdf)/EF<</F 3 0 R>>>>]>>>>"
PORTFOLIO = ATTACHED + b"/Collection<<>>"
XFA = b"/AcroForm<</Fields[]/XFA 3 0 R>>"
STAMP = b"/Annots[<</Subtype/Stamp/Rect[0 0 99 99]/AP<</N 3 0 R>>>>]"
LINK = b"/Annots[<</Subtype/Link/Rect[0 0 9 9]/Border[0 0 0]>>]"

TAKEN = {
    "blank first pages": (pdf_of([BLANK, SPACE, WHITE] * 100 + [TEXT]), 301),
    "a scan": (pdf_of([EXTRA], extra=stream(b"\x80", PICTURE)), 1),
    "a scan that pdfium can't decode": (pdf_of([EXTRA], extra=stream(b"?", PICTURE + b"/Filter/JPXDecode")), 1),
    "text as outlines": (pdf_of([stream(b"9 9 m 9 10 l 9.2 10 l f")]), 1),
    "white on black": (pdf_of([stream(b"0 0 99 99 re f 1 g 9 9 5 5 re f")]), 1),
    "text in a form": (pdf_of([stream(b"/X Do")], extra=stream(WRITING, FORM)), 1),
    "only a stamp": (pdf_of([BLANK], page=STAMP, extra=stream(b"9 9 9 9 re f", FORM)), 1),
    "only a field": (pdf_of([BLANK], page=b"/Annots[<</Subtype/Widget/FT/Tx/V(Hello)/Rect[0 0 99 9]>>]"), 1),
    "an attachment beside a page": (pdf_of([TEXT], catalog=ATTACHED, extra=stream(pdf(40))), 1),
    "a portfolio with pages of its own": (pdf_of([TEXT] * 3, catalog=PORTFOLIO, extra=stream(pdf())), 3),
    "a portfolio of nothing": (pdf_of([TEXT], catalog=b"/Collection<<>>"), 1),
    "a static XFA form": (pdf_of([TEXT], catalog=XFA, extra=stream(b"<xdp/>")), 1),
    "a page that quotes XFA's notice": (pdf_of([NOTICE]), 1),
    "a large file with a heavy page": (pdf_of([HEAVY, TEXT], extra=stream(bytes(2 << 20))), 2),
}
REFUSED = {
    "blank": (pdf_of([BLANK] * 30), "no_content", "only empty pages"),
    "spaces and white": (pdf_of([SPACE, WHITE], page=LINK), "no_content", "only empty pages"),
    "blank and large": (pdf_of([BLANK], extra=stream(bytes(2 << 20))), "no_content", "only empty pages"),
    "an empty form": (pdf_of([EXTRA], extra=stream(b"", FORM)), "no_content", "only empty pages"),
    "portfolio": (pdf_of([TEXT], catalog=PORTFOLIO, extra=stream(pdf(40))), "content_embedded", "Save the attachments"),
    "blank with attachments": (pdf_of([BLANK], catalog=ATTACHED, extra=stream(pdf())), "content_embedded", "attached"),
    "dynamic XFA": (pdf_of([TEXT], catalog=XFA + b"/NeedsRendering true", extra=BLANK), "content_embedded", "Print it"),
    "undeclared dynamic XFA": (pdf_of([NOTICE], catalog=XFA, extra=BLANK), "content_embedded", "XFA form"),
    "lost pages": (pdf().replace(b"Kids[4 0 R]", b"Kids[9 0 R]"), "source_damaged", "no page"),
    "a small file with a heavy page": (pdf_of([HEAVY]), "source_too_complex", "print it to a new PDF"),
}


@pytest.fixture(autouse=True)
def _short_patience(monkeypatch):
    monkeypatch.setattr(readers, "SECONDS", 2)


@pytest.mark.parametrize("case", TAKEN)
def test_taken(case):
    content, pages = TAKEN[case]
    assert inspect(io.BytesIO(content), "a.pdf").pages == pages


@pytest.mark.parametrize("case", REFUSED)
def test_refused(case):
    content, code, cause = REFUSED[case]
    with pytest.raises(InvalidDocument, match=cause) as refused:
        inspect(io.BytesIO(content), "a.pdf")
    assert refused.value.code == code


def test_a_portfolio_is_not_held_against_the_next_document():
    test_refused("portfolio")
    test_taken("an attachment beside a page")


def test_a_result_is_never_refused_for_what_its_pages_show(tmp_path):
    (tmp_path / "result").write_bytes(pdf_of([BLANK]))
    assert check(tmp_path / "result", "pdf") is None
