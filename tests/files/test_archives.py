"""Results that are unsafe or damaged."""

import stat
import zipfile

import pytest

from docferry.errors import DocferryError
from docferry.files.results.archive import UnreadableResult
from docferry.sandbox.samples import make_pdf
from tests.files.deliveries import BOOK, archive, contents, deliver, destination, work_in_progress
from tests.support.stack import delivered, failed


def link():
    entry = zipfile.ZipInfo("assets/link")
    entry.external_attr = (stat.S_IFLNK | 0o777) << 16
    return entry


UNSAFE = {
    "parent": lambda folder: archive(BOOK | {"../../../../../escaped": b"x"}),
    "backslashes": lambda folder: archive(BOOK | {"..\\escaped": b"x"}),
    "absolute": lambda folder: archive(BOOK | {f"{folder}/escaped": b"x"}),
    "link": lambda folder: archive(BOOK | {link(): str(folder)}),
    "expansion": lambda folder: archive(BOOK | {"zeros": bytes(101 * 2**20)}),
    "file and folder": lambda folder: archive(BOOK | {"assets": b"x"}),
    "long name": lambda folder: archive(BOOK | {"n" * 300: b"x"}),
    "long path": lambda folder: archive(BOOK | {"deep/" * 1000 + "x": b"x"}),
    "bzip2": lambda folder: archive(BOOK, zipfile.ZIP_BZIP2),
}


@pytest.mark.parametrize("kind", UNSAFE)
def test_an_unsafe_archive_is_kept_as_it_came_and_nothing_is_unpacked(tmp_path, kind):
    out, result = tmp_path / "a" / "out", UNSAFE[kind](tmp_path)

    with pytest.raises(DocferryError) as raised:
        deliver(destination(out), result)

    assert (raised.value.code, raised.value.retryable) == ("result_unsafe", False)
    (kept,) = out.glob("book-*.rejected.zip")
    assert str(kept) in raised.value.message
    assert kept.read_bytes() == result
    assert {name for name in contents(tmp_path) if "/.docferry/" not in name} == {f"a/out/{kept.name}"}
    assert work_in_progress(out) == []


@pytest.mark.parametrize(
    ("to", "content"),
    [
        ("markdown", archive(BOOK)[:-30]),
        ("markdown", archive(BOOK, zipfile.ZIP_STORED).replace(b"text", b"tExt")),
        ("markdown", archive({"other.md": b""})),
        ("markdown", b""),
        ("epub", archive(BOOK)),
        ("pdf", make_pdf("cut", pages=3)[:-10]),
        ("pdf", b"<html>Please sign in</html>"),
        ("json", b"<html>Please sign in</html>"),
    ],
    ids=["cut", "altered", "no main file", "empty", "no book", "cut pdf", "page for pdf", "page for json"],
)
def test_damaged_bytes_are_never_delivered(tmp_path, to, content):
    with pytest.raises(UnreadableResult):
        deliver(destination(tmp_path, to=to), content)

    assert contents(tmp_path) == {}


def test_workers_outlast_a_proxys_page_and_keep_what_stays_unusable(live):
    live.sandbox.inject("download", "garbage", times=4, match="proxied")
    live.sandbox.set_result(archive(BOOK)[:-30], match="cut")
    live.sandbox.set_result(archive(BOOK | {"../escaped": b"x"}), match="unsafe")

    proxied, cut, unsafe = (live.submit(f"{name}.pdf") for name in ("proxied", "cut", "unsafe"))

    failed(unsafe, "result_unsafe")
    failed(cut, "result_unusable")
    assert proxied.record.sha256 in delivered(proxied).output.read_text()
    kept = {f"cut-{cut.id[:8]}.rejected.zip", f"unsafe-{unsafe.id[:8]}.rejected.zip"}
    assert {path.name for path in live.out.iterdir()} == {".docferry", "proxied", *kept}

    live.sandbox.clear_faults()
    delivered(cut.retry())
    assert live.charges == 3
