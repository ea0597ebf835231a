"""A book that is stored as a folder is a source like any file."""

import hashlib
import os
import shutil
import unicodedata
import zipfile

import fsspec
import pytest

from docferry.errors import InvalidDocument
from docferry.files import sources
from docferry.files.intake import folder_books
from docferry.files.intake.documents import inspect_location
from tests.files.deliveries import job_record
from tests.files.intake.builders import book_files

FILES = book_files({"text/é.xhtml": "<p>Good day.</p>", "text/b.xhtml": "<p>Good night.</p>"}) | {"a.png": "picture"}
SHA256 = "3f2e2a420bd87bfe378c88156a36ff1d38752e58723be032da267edee80986fa"


def write(folder, files=FILES):
    for name, content in files.items():
        with fsspec.open(f"{folder}/{name}", "wb", auto_mkdir=True) as file:
            file.write(content.encode())
    return str(folder)


def test_the_hash_follows_from_the_book_alone(tmp_path, bucket):
    clutter = dict.fromkeys([".DS_Store", "text/._b.xhtml", "iTunesMetadata.plist", "iTunesArtwork"], "changes")
    on_a_mac = {unicodedata.normalize("NFD", name): FILES[name] for name in reversed(FILES)} | clutter
    copies = [write(tmp_path / "a.epub"), write(tmp_path / "b.EPUB", on_a_mac), write(f"{bucket.url}/c.epub")]
    os.utime(tmp_path / "a.epub/a.png", (0, 0))
    os.chmod(tmp_path / "a.epub/a.png", 0o700)
    os.mkfifo(tmp_path / "a.epub/pipe")
    os.symlink(".", tmp_path / "a.epub/loop")

    # Another hash here would buy people's books again.
    assert {inspect_location(copy).sha256 for copy in copies} == {SHA256}


def test_the_upload_is_a_standard_epub_with_the_submitted_hash_until_the_book_changes(tmp_path):
    document = inspect_location(book := write(tmp_path / "a.epub"))
    job = job_record(source=book, sha256=document.sha256, size=document.size, device=tmp_path.stat().st_dev)

    uploaded = b"".join(sources.read_verified(job))

    assert hashlib.sha256(uploaded).hexdigest() == SHA256
    assert uploaded[30:58] == b"mimetypeapplication/epub+zip"
    write(book, {"a.png": "Picture"})
    with pytest.raises(InvalidDocument, match="has changed"):
        list(sources.read_verified(job))
    shutil.rmtree(book)
    with pytest.raises(InvalidDocument, match="was removed"):
        list(sources.read_verified(job))


def test_a_book_that_is_half_copied_or_too_large_is_refused(tmp_path, monkeypatch):
    book = write(tmp_path / "a.epub")
    os.remove(f"{book}/text/b.xhtml")
    with pytest.raises(InvalidDocument, match=r"lacks its chapter 'text/b\.xhtml'") as refused:
        inspect_location(book)
    assert refused.value.retryable

    monkeypatch.setattr(folder_books, "_MAX_BYTES", 300)
    with pytest.raises(InvalidDocument, match="over the limit"):
        inspect_location(book)


def test_it_is_converted_once_however_it_is_named_or_moved(live):
    live.sandbox.configure(convert=True, fake_translation=True)
    shelf = live.folder / "shelf"
    write(shelf / "novel.epub")

    def convert(source):
        (row,) = live.report("convert", source, "--to", "epub", "--translate", "de", "--out", "shelf")["rows"]
        return row["outcome"]

    assert convert("shelf") == "delivered"
    with zipfile.ZipFile(shelf / "novel.de.epub") as result:
        assert b"[fake de] Good day." in result.read("book/text.xhtml")
    write(shelf / "novel.epub", {"iTunesMetadata.plist": "opened today"})
    assert convert("shelf") == "already_there"
    # Only the receipt is left to show that it was paid for.
    live.expire_results()
    live.empty_the_store()
    live.redis.client.flushall()
    os.rename(shelf / "novel.epub", live.folder / "novel.epub")
    assert convert("novel.epub/") == "already_there"
    assert live.charges == 1
