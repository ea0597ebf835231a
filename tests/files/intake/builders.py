"""Folders and small documents, built byte by byte so that a test can spoil exactly one thing."""

import hashlib
import io
import struct
import zipfile
import zlib
from functools import cache
from pathlib import Path
from urllib.parse import quote

_PASSWORD_PAD = bytes.fromhex("28BF4E5E4E758A4164004E56FFFA01082E2E00B6D0683E802F0CA9FE6453697A")
_FILE_ID = b"0123456789abcdef"
_NOTHING_ALLOWED = -64

WRITING = b"BT /F 9 Tf 9 9 Td (Hello) Tj ET"
_FIRST_PAGE = 4


def pdf(pages: int = 1, padding: int = 0) -> bytes:
    return pdf_of([stream(WRITING)] * pages, extra=stream(b"x" * padding))


def stream(content: bytes, entries: bytes = b"") -> bytes:
    return b"<<%s/Length %d>>stream\n%s\nendstream" % (entries, len(content), content)


def pdf_of(
    contents: list[bytes], *, catalog: bytes = b"", page: bytes = b"", extra: bytes = b"null", encryption: bytes = b""
) -> bytes:
    """A page for each content stream. They may use the font /F, and `extra` as /X. That is object 3."""
    numbers = range(_FIRST_PAGE, _FIRST_PAGE + 2 * len(contents), 2)
    resources = b"/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>/XObject<</X 3 0 R>>>>"
    kids = b" ".join(b"%d 0 R" % number for number in numbers)
    objects = [
        b"<</Type/Catalog/Pages 2 0 R%s>>" % catalog,
        b"<</Type/Pages/Count %d/Kids[%s]%s>>" % (len(contents), kids, resources),
        extra,
    ]
    for number, content in zip(numbers, contents, strict=True):
        objects += [b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 99 99]/Contents %d 0 R%s>>" % (number + 1, page), content]
    body, table = b"%PDF-1.4\n", b"xref\n0 %d\n0000000000 65535 f \n" % (len(objects) + 1)
    for number, content in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(body)
        body += b"%d 0 obj\n%s\nendobj\n" % (number, content)
    trailer = b"trailer\n<</Size %d/Root 1 0 R%s>>\n" % (len(objects) + 1, encryption)
    return body + table + trailer + b"startxref\n%d\n%%%%EOF\n" % len(body)


@cache
def inflating(mebibytes: int, ending: bytes = b"") -> bytes:
    """The filters and body of a small stream that inflates to so many spaces, and then `ending`."""
    packer, spaces = zlib.compressobj(), b" " * 2**20
    first, repeated = (packer.compress(spaces) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    body = zlib.compress(first + repeated * (mebibytes - 1) + packer.compress(ending) + packer.flush())
    return b"/Filter[/FlateDecode/FlateDecode]/Length %d>>stream\n%s\nendstream" % (len(body), body)


def inflating_pdf(mebibytes: int = 900, streams: int = 1) -> bytes:
    """Its tables of objects inflate, one after the other, as it is opened."""
    body, previous = pdf(), b""
    for number in range(100, 100 + streams):
        start = len(body)
        head = b"%d 0 obj\n<</Type/XRef/Size %d/Index[99 1]/W[1 1 1]/Root 1 0 R" % (number, 100 + streams)
        body += head + previous + inflating(mebibytes) + b"\nendobj\n"
        previous = b"/Prev %d" % start
    return body + b"startxref\n%d\n%%%%EOF\n" % start


def endless_pdf() -> bytes:
    """It keeps pdfium busy for minutes, in little memory."""
    return inflating_pdf(32, streams=2000)


def encrypted_pdf(password: bytes, handler: bytes = b"Standard") -> bytes:
    """Revision 2 of the standard security handler. With an empty password it is only restricted."""
    owner = b"o" * 32
    seed = (password + _PASSWORD_PAD)[:32] + owner + struct.pack("<i", _NOTHING_ALLOWED) + _FILE_ID
    key = hashlib.md5(seed).digest()[:5]
    user = _rc4(key, _PASSWORD_PAD)
    content = _rc4(hashlib.md5(key + (_FIRST_PAGE + 1).to_bytes(5, "little")).digest()[:10], WRITING)
    values = (handler, _NOTHING_ALLOWED, owner, user.hex().encode(), _FILE_ID, _FILE_ID)
    return pdf_of(
        [stream(content)], encryption=b"/Encrypt<</Filter/%s/V 1/R 2/P %d/O(%s)/U<%s>>>/ID[(%s)(%s)]" % values
    )


def _rc4(key: bytes, data: bytes) -> bytes:
    state, j = list(range(256)), 0
    for i in range(256):
        j = (j + state[i] + key[i % len(key)]) % 256
        state[i], state[j] = state[j], state[i]
    result, j = bytearray(), 0
    for i, byte in enumerate(data, 1):
        j = (j + state[i]) % 256
        state[i], state[j] = state[j], state[i]
        result.append(byte ^ state[(state[i] + state[j]) % 256])
    return bytes(result)


def archive(members: dict[str, str | bytes | None]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as written:
        for name, content in members.items():
            if content is not None:
                written.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def book_files(chapters: dict[str, str | bytes | None], package: str = "book.opf") -> dict[str, str | bytes | None]:
    """A chapter of None is listed and missing."""
    types = {name: "image/png" if name.endswith(".png") else "application/xhtml+xml" for name in chapters}
    items = "".join(f'<item id="{name}" href="{quote(name)}" media-type="{types[name]}"/>' for name in chapters)
    spine = "".join(f'<itemref idref="{name}"/>' for name in chapters)
    container = f'<container xmlns="urn:c"><rootfiles><rootfile full-path="{package}"/></rootfiles></container>'
    return {
        "mimetype": "application/epub+zip",
        "META-INF/container.xml": container,
        package: f"<package><manifest>{items}</manifest><spine>{spine}</spine></package>",
        **chapters,
    }


def epub(changes: dict[str, str | bytes | None] | None = None) -> bytes:
    return archive(book_files({"a.xhtml": "<p>Hello</p>"}) | (changes or {}))


def with_entry(book: bytes, name: str, content: bytes, method: int = zipfile.ZIP_STORED, **listed: int) -> bytes:
    """Adds an entry. `listed` overrides what the listing says of it, in the words of ZipInfo."""
    buffer, entry = io.BytesIO(book), zipfile.ZipInfo(name)
    with zipfile.ZipFile(buffer, "a") as written:
        written.writestr(entry, content, method)
        for field, value in listed.items():
            setattr(entry, field, value)
    return buffer.getvalue()


def encrypted_epub(algorithm: str) -> bytes:
    method = f'<EncryptionMethod xmlns="http://www.w3.org/2001/04/xmlenc#" Algorithm="{algorithm}"/>'
    return epub({"META-INF/encryption.xml": f"<encryption><EncryptedData>{method}</EncryptedData></encryption>"})


def touch(*paths: str) -> None:
    for path in map(Path, paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
