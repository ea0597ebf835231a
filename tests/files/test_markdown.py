"""The forms in which a provider may write Markdown."""

import io
import zipfile

import pytest

from docferry.files.results import markdown


def zipped(entries):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    return file.getvalue()


def packed(tmp_path, content):
    (path := tmp_path / "result").write_bytes(content)
    markdown.pack(path)
    return path.read_bytes()


@pytest.mark.parametrize(
    ("sent", "kept"),
    [
        ("# Tïtle".encode(), {"document.md": "# Tïtle".encode()}),
        (b"", {"document.md": b""}),
        (zipped({"book.md": "text", "img/a.png": "a"}), {"document.md": b"text", "img/a.png": b"a"}),
        (zipped({"book/full.md": "text", "book/img/a.png": "a"}), {"document.md": b"text", "img/a.png": b"a"}),
    ],
    ids=["bare", "empty", "named", "in a folder"],
)
def test_markdown_becomes_the_main_file_with_its_assets_beside_it(tmp_path, sent, kept):
    with zipfile.ZipFile(io.BytesIO(packed(tmp_path, sent))) as archive:
        assert {name: archive.read(name) for name in archive.namelist()} == kept


@pytest.mark.parametrize(
    "sent",
    [
        zipped({"document.md": "text"}),
        zipped({"a.md": "", "b.md": ""}),
        zipped({"book.md": "text"})[:-30],
        b"\n<!DOCTYPE html><p>Sign in",
        b"\x89PNG\r\n\x1a\n\0",
    ],
    ids=["as wanted", "two texts", "cut short", "a page", "no text"],
)
def test_anything_else_is_left_for_the_check(tmp_path, sent):
    assert packed(tmp_path, sent) == sent
