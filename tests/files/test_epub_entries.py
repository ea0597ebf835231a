"""A translation keeps its source's entries, so an EPUB is either delivered or refused before it is paid for."""

import io
import stat
import tracemalloc
import warnings
import zipfile

import pytest

from docferry.errors import InvalidDocument
from docferry.files.intake.documents import inspect
from docferry.files.results.archive import UnreadableResult, UnsafeResult, check
from docferry.sandbox.samples import make_epub
from tests.files.deliveries import BOOK, archive
from tests.files.intake.builders import with_entry
from tests.support.stack import delivered

EPUB = make_epub("Good day.")
LINK = (stat.S_IFLNK | 0o777) << 16
ODD = {
    "OEBPS/../cover.jpg": {},
    "/iTunesMetadata.plist": {},
    "..\\notes.txt": {},
    "book": {},
    "n" * 300: {},
    "deep/" * 200 + "x": {},
    "link": {"external_attr": LINK},
}


def with_odd_entries(book):
    for name, listed in ODD.items():
        book = with_entry(book, name, name.encode(), **listed)
    return book


def with_damaged_namesake():
    with warnings.catch_warnings(action="ignore"):
        return with_entry(with_entry(EPUB, "a.png", b"x", CRC=1), "a.png", b"x")


def with_too_many_entries():
    buffer = io.BytesIO(EPUB)
    with zipfile.ZipFile(buffer, "a") as book:
        book.writestr("empty", b"")
        book.filelist += book.filelist[-1:] * 200_000
    return buffer.getvalue()


def with_picture(method=zipfile.ZIP_STORED, **listed):
    return lambda: with_entry(EPUB, "a.png", b"\xff" * 9, method, **listed)


# For each: the book, its refusal as a source, words of that refusal, and its failure as a result.
BAD = {
    "bzip2": (with_picture(zipfile.ZIP_BZIP2), "source_damaged", "'a.png' compressed with bzip2", UnsafeResult),
    "lzma": (with_picture(zipfile.ZIP_LZMA), "source_damaged", "'a.png' compressed with LZMA", UnsafeResult),
    "unknown method": (with_picture(compress_type=77), "source_damaged", "with method 77", UnsafeResult),
    "checksum": (with_picture(CRC=1), "source_damaged", "'a.png' can't be read (Bad CRC", UnreadableResult),
    "no deflate stream": (with_picture(compress_type=8), "source_damaged", "'a.png' can't be read", UnreadableResult),
    "namesake": (with_damaged_namesake, "source_damaged", "'a.png' can't be read", UnreadableResult),
    "offset": (with_picture(header_offset=2**62), "source_damaged", "outside the file", UnreadableResult),
    "overlap": (with_picture(compress_size=len(EPUB)), "source_damaged", "more bytes", UnreadableResult),
    "bytes": (with_picture(file_size=33 * 2**30), "source_too_large", "would unpack to", UnsafeResult),
    "entries": (with_too_many_entries, "source_damaged", "listing is too long", UnsafeResult),
}


def check_result(folder, content, to="epub"):
    (folder / "download").write_bytes(content)
    check(folder / "download", to)


def test_workers_deliver_a_book_with_odd_entries_and_pay_for_none_with_a_bad_one(live):
    live.sandbox.configure(convert=True, fake_translation=True)
    odd, bad = live.folder / "odd.epub", live.folder / "bad.epub"
    odd.write_bytes(with_odd_entries(EPUB))
    bad.write_bytes(with_entry(EPUB, "a.png", b"x", zipfile.ZIP_BZIP2))

    with pytest.raises(InvalidDocument, match="bzip2"):
        live.submit(bad, to="epub", translate="de")
    job = delivered(live.submit(odd, to="epub", translate="de"))

    with zipfile.ZipFile(job.output) as book:
        assert b"[fake de] Good day." in book.read("book/text.xhtml")
        assert [book.read(name).decode() for name in ODD] == list(ODD)
        assert book.getinfo("link").external_attr == LINK
    assert {path.name for path in live.out.iterdir()} == {".docferry", "odd.de.epub"}
    assert live.charges == 1


@pytest.mark.parametrize("name", ODD, ids=lambda name: name[:20])
def test_an_odd_entry_passes_in_an_epub_but_not_in_markdown_that_is_kept_as_a_zip(tmp_path, name):
    check_result(tmp_path, with_entry(EPUB, name, b"x", **ODD[name]))

    with pytest.raises(UnsafeResult):
        check_result(tmp_path, with_entry(archive(BOOK | {"book/a": b""}), name, b"x", **ODD[name]), "markdown")


@pytest.mark.parametrize("case", BAD)
def test_what_fails_a_result_is_refused_in_a_source(tmp_path, case):
    make, code, cause, failure = BAD[case]
    book = make()

    with pytest.raises(InvalidDocument) as refused:
        inspect(io.BytesIO(book), "book.epub")
    with pytest.raises(failure):
        check_result(tmp_path, book)

    assert (refused.value.code, refused.value.retryable) == (code, False)
    assert refused.value.message.startswith("book.epub ")
    assert cause in refused.value.message


def test_a_bomb_is_refused_from_its_listing_alone():
    bomb = with_entry(EPUB, "zeros", b"", file_size=101 * 2**20)
    # With every entry's header spoiled, reading any of them would end in `source_damaged`.
    bomb = bomb[:4] + bomb[4:].replace(b"PK\x03\x04", b"none")

    with pytest.raises(InvalidDocument) as refused:
        inspect(io.BytesIO(bomb), "book.epub")

    assert refused.value.code == "source_too_large"


def test_a_result_may_be_compressed_better_than_its_source_and_neither_is_held_in_memory(tmp_path):
    result = with_entry(EPUB, "blank.bmp", bytes(101 * 2**20), zipfile.ZIP_DEFLATED)
    source = io.BytesIO(with_entry(result, "stored", bytes(2**21)))

    tracemalloc.start()
    try:
        assert inspect(source, "book.epub").format == "epub"
        check_result(tmp_path, result)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert peak < 4 * 2**20
