import hashlib
import io
import os
import tracemalloc

import fsspec
import pytest

from docferry.errors import InvalidDocument
from docferry.files import locations
from docferry.files.intake.documents import MAX_BYTES, Document, inspect, inspect_location
from docferry.files.intake.pdf import count_pdf_pages
from tests.files.intake.builders import archive, encrypted_epub, encrypted_pdf, epub, pdf

LARGE = 3 << 20
# A linearised file's first part: a page that opens, and an end marker that isn't the last.
FIRST_PART = pdf().rpartition(b"startxref")[0] + b"startxref\n0\n%%EOF\n"

ACCEPTED = {
    "plain": (pdf(3), "pdf", 3),
    "streamed": (pdf(2, LARGE), "pdf", 2),
    "junk first": (b"<html>Warning " * 200 + pdf(), "pdf", 1),
    "junk first, streamed": (b"junk" * 500 + pdf(2, LARGE), "pdf", 2),
    "junk last": (pdf() + b"<html>served in 3 ms</html>" * 5000, "pdf", 1),
    "zeros last": (pdf() + bytes(4096), "pdf", 1),
    "restricted": (encrypted_pdf(b""), "pdf", 1),
    "epub": (epub({"a.xhtml": "x" * 6001, "unlisted.html": "x" * 9000, "cover.png": "x" * 9000}), "epub", 3),
    "obfuscated fonts": (encrypted_epub("http://www.idpf.org/2008/embedding"), "epub", 1),
}
REFUSED = {
    "empty": (b"", "source_empty", "is empty"),
    "text": (b"hello", "not_a_document", "not a PDF or an EPUB"),
    "html": (b"\n<!DOCTYPE html><title>404</title>%PDF-1.4", "not_a_document", "HTML page"),
    "zip of a pdf": (archive({"a.pdf": pdf().decode()}), "not_a_document", "ZIP archive"),
    "garbled": (b"%PDF-1.4\nnonsense\n%%EOF", "source_damaged", "damaged"),
    "no pages": (pdf(0), "source_damaged", "no page"),
    "password": (encrypted_pdf(b"secret"), "password_required", "password"),
    "pdf drm": (encrypted_pdf(b"", b"EBX_HANDLER"), "password_required", "DRM"),
    "epub drm": (encrypted_epub("http://www.w3.org/2001/04/xmlenc#aes128-cbc"), "password_required", "DRM"),
    "no package": (epub({"book.opf": None}), "source_damaged", "package"),
    "no container": (epub({"META-INF/container.xml": None}), "source_damaged", "container.xml"),
    "bad container": (epub({"META-INF/container.xml": "<"}), "source_damaged", "damaged"),
    "endless listing": (epub({f"{n}{'x' * 60000}": "" for n in range(80)}), "source_damaged", "too long"),
    "half a pdf": (pdf()[:-7], "source_incomplete", "cut short"),
    "half a linearised pdf": (FIRST_PART + bytes(500), "source_incomplete", "cut short"),
    "half an update": (pdf() + b"9 0 obj\n<<", "source_incomplete", "cut short"),
    "preallocated": (pdf()[:200] + bytes(200_000), "source_incomplete", "cut short"),
    "only zeros": (bytes(9000), "source_incomplete", "zeros"),
    "half an epub": (epub()[:-10], "source_incomplete", "cut short"),
}


def refusal_of(check, *arguments) -> InvalidDocument:
    with pytest.raises(InvalidDocument) as caught:
        check(*arguments)
    assert caught.value.field == "source"
    assert caught.value.retryable == (caught.value.code == "source_incomplete")
    return caught.value


@pytest.mark.parametrize("case", ACCEPTED)
def test_accepted_by_content(case, tmp_path):
    content, kind, pages = ACCEPTED[case]
    path = tmp_path / "scan[1]*::no-suffix"
    path.write_bytes(content)
    assert inspect_location(str(path)) == Document(kind, hashlib.sha256(content).hexdigest(), len(content), pages)


@pytest.mark.parametrize("case", REFUSED)
def test_refused_with_name_and_cause(case):
    content, code, cause = REFUSED[case]
    error = refusal_of(inspect, io.BytesIO(content), "book.pdf")
    assert error.code == code
    assert error.message.startswith("book.pdf ")
    assert cause in error.message


def test_what_is_no_readable_file(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "loop").symlink_to("loop")
    with (tmp_path / "huge").open("wb") as huge:
        huge.truncate(MAX_BYTES + 1)
    errors = [refusal_of(inspect_location, str(tmp_path / name)) for name in ("", "pipe", "gone", "loop", "huge")]
    codes = ["not_a_document", "not_a_document", "source_missing", "source_unreadable", "source_too_large"]
    assert [error.code for error in errors] == codes
    assert "a folder" in errors[0].message
    assert errors[1].message.endswith("/pipe is a pipe, not a PDF or an EPUB.")


def test_a_name_cannot_steer_the_terminal():
    assert refusal_of(inspect, io.BytesIO(), "\x1b[2J\udce9\n书.pdf").message == r"\x1b[2J\xe9\n书.pdf is empty."


def test_a_file_that_grows_while_read_is_incomplete():
    class Growing(io.BytesIO):
        def read(self, size=-1):
            position = self.tell()
            self.seek(0, os.SEEK_END)
            self.write(b"\n")
            self.seek(position)
            return super().read(size)

    assert refusal_of(inspect, Growing(pdf()), "a.pdf").code == "source_incomplete"


@pytest.mark.parametrize("content", [pdf(), b"not yet a document"], ids=["valid", "invalid"])
def test_a_file_rewritten_in_place_is_incomplete(content, tmp_path, monkeypatch):
    path = tmp_path / "a.pdf"
    path.write_bytes(content)
    os.utime(path, (0, 0))

    def open_as_it_is_written(location):
        path.write_bytes(content)
        return path.open("rb")

    monkeypatch.setattr(locations, "open_read", open_as_it_is_written)
    assert refusal_of(inspect_location, str(path)).code == "source_incomplete"


def test_a_failed_read_is_not_taken_for_damage():
    class Failing(io.BytesIO):
        def read(self, size=-1):
            if self.tell():
                raise OSError("disk gone")
            return super().read(size)

    with pytest.raises(OSError, match="disk gone"):
        count_pdf_pages(Failing(pdf(1, LARGE)))


def test_a_large_file_is_not_held_in_memory(tmp_path):
    (tmp_path / "a.pdf").write_bytes(pdf(1, 16 << 20))
    tracemalloc.start()
    inspect_location(str(tmp_path / "a.pdf"))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2 << 20


def test_an_object_store(tmp_path):
    folder = f"memory://{tmp_path}"
    fsspec.filesystem("memory").pipe_file(f"{folder}/a[1].pdf", pdf(2))
    assert inspect_location(f"{folder}/a[1].pdf").pages == 2
    assert refusal_of(inspect_location, f"{folder}/b.pdf").code == "source_missing"
    assert refusal_of(inspect_location, folder).code == "not_a_document"
