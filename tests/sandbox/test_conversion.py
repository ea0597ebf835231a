import hashlib
import io
import shutil
import zipfile
from xml.etree import ElementTree

import pypdfium2
import pytest

from docferry.sandbox import Sandbox
from docferry.sandbox.samples import make_epub, make_pdf, write_samples
from tests.sandbox.customer import PDF, member


def text_of(result: bytes, output_format: str) -> str:
    if output_format == "pdf":
        with pypdfium2.PdfDocument(result) as document:
            return "\n".join(page.get_textpage().get_text_range() for page in document)
    if output_format == "epub":
        return "".join(ElementTree.fromstring(member(result, "book/text.xhtml")).itertext())
    return member(result)


def scan_of(text: str) -> bytes:
    with pypdfium2.PdfDocument(make_pdf(text)) as original, pypdfium2.PdfDocument.new() as scan:
        picture = pypdfium2.PdfImage.new(scan)
        picture.set_bitmap(original[0].render(scale=3, crop=(0, 700, 300, 0), grayscale=True))
        picture.set_matrix(pypdfium2.PdfMatrix().scale(295, 142))
        page = scan.new_page(295, 142)
        page.insert_obj(picture)
        page.gen_content()
        scan.save(file := io.BytesIO())
    return file.getvalue()


def error_code(customer, uuid: str) -> str:
    return customer.read(uuid).json()["error"]["code"]


def test_a_sample_comes_back_as_paragraphs_from_every_page(customer, tmp_path):
    paragraphs = member(customer.result(customer.convert(write_samples(tmp_path)[0].read_bytes()))).split("\n\n")
    assert (len(paragraphs), paragraphs[0], paragraphs[3]) == (5, "The Morning Ferry", "The Far Bank")


def test_an_epub_is_well_formed_and_starts_with_its_stored_mimetype(customer):
    result = customer.result(customer.convert(make_pdf("Salt & <pepper>, café"), output_format="epub"))
    assert result[30:58] == b"mimetypeapplication/epub+zip"
    for name in zipfile.ZipFile(io.BytesIO(result)).namelist()[1:]:
        ElementTree.fromstring(member(result, name))
    assert "Salt & <pepper>, café" in text_of(result, "epub")


def test_a_scan_is_read_where_tesseract_is_installed(customer):
    uuid = customer.convert(scan_of("The harbour was quiet."))
    if shutil.which("tesseract"):
        assert "harbour was quiet" in member(customer.result(uuid))
    else:
        assert error_code(customer, uuid) == "SANDBOX_OCR_UNAVAILABLE"


def test_a_scan_fails_without_tesseract(tmp_path, monkeypatch, customer_of):
    monkeypatch.setenv("PATH", str(tmp_path))
    with Sandbox(tmp_path) as sandbox:
        customer = customer_of(sandbox)
        assert error_code(customer, customer.convert(scan_of("Unread"))) == "SANDBOX_OCR_UNAVAILABLE"


def test_what_cannot_be_done_fails_with_its_cause(customer):
    assert error_code(customer, customer.convert(target_language="de")) == "SANDBOX_CANNOT_TRANSLATE"
    assert error_code(customer, customer.convert(make_pdf(""))) == "SANDBOX_NO_TEXT"
    assert error_code(customer, customer.convert(b"%PDF-1.4 and no more")) == "SANDBOX_UNREADABLE_SOURCE"


@pytest.mark.parametrize(("kind", "output"), [("pdf", "markdown"), ("pdf", "epub"), ("pdf", "pdf"), ("epub", "epub")])
def test_a_fake_translation_is_marked(sandbox, customer, kind, output):
    sandbox.configure(fake_translation=True)
    source = make_epub("Good day.") if kind == "epub" else make_pdf("Good day.")
    text = text_of(
        customer.result(customer.convert(source, kind=kind, output_format=output, target_language="de")), output
    )
    assert "FAKE TRANSLATION (de)" in text
    assert "[fake de] Good day." in text


def test_a_bilingual_fake_keeps_the_original(sandbox, customer):
    sandbox.configure(fake_translation=True)
    result = customer.result(customer.convert(target_language="fr", rendering_mode="bilingual"))
    assert member(result).endswith("\n\nA short letter.\n\n[fake fr] A short letter.\n")


@pytest.mark.parametrize("output", ["markdown", "epub", "pdf"])
def test_an_echo_names_its_source_and_is_padded(sandbox, customer, output):
    sandbox.configure(convert=False, result_bytes=100_000)
    result = customer.result(customer.convert(output_format=output, target_language="de"))
    assert hashlib.sha256(PDF).hexdigest() in text_of(result, output)
    assert 100_000 < len(result) < 105_000


def test_samples_differ_by_their_arguments_alone():
    assert make_pdf("書", pages=3, padding=5000) == make_pdf("書", pages=3, padding=5000)
    assert make_pdf("書") != make_pdf("本")
    with pypdfium2.PdfDocument(make_pdf("Text", pages=3, padding=5000)) as document:
        assert len(document) == 3
