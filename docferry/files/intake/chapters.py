"""How much text a chapter of an EPUB has.

Chapters are often ill-formed, and may be very large. An XML parser would give up on the first, and Python's HTML parser
takes many seconds for a book of formulas, so patterns take the markup out, a piece at a time.
"""

import codecs
import html
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import IO

from docferry.files.intake.entities import check_growth

_CHUNK_BYTES = 1 << 18
_HEAD_BYTES = 4096
_CHECKED_BYTES = 4 << 20
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
    b"<\0": "utf-16-le",
    b"\0<": "utf-16-be",
}
_DECLARED = re.compile(rb"""<(?:\?xml|meta)\s[^<>]*?(?:encoding|charset)\s*=\s*["']?([\w-]+)""", re.IGNORECASE)

_KNOWN_TAG = re.compile(r"<(\?xml|!doctype|html|head|body|svg|div)[\s>]", re.IGNORECASE)
_CONTROL = re.compile("[\0-\x08\x0e-\x19]")
_BASE64 = re.compile(r"([A-Za-z0-9+/=]{60,}+\s*+)++[A-Za-z0-9+/=\s]*+")

# What is not the book's running text, and the pattern that ends each.
_ASIDES = ("math", "nav", "script", "style", "title", "desc", "metadata")
_ASIDE = re.compile(rf"<!--|<(?:\w++:)?({'|'.join(_ASIDES)})(?:\s[^<>]*+)?(?<!/)>", re.IGNORECASE | re.ASCII)
_ENDS = {name: re.compile(rf"</(?:\w++:)?{name}\s*>", re.IGNORECASE) for name in _ASIDES} | {"": re.compile("-->")}
_TAG = re.compile(r"<!\[CDATA\[|\]\]>|<[A-Za-z/?!][^<>]*+>")
_PICTURE = re.compile(r"<(?:\w++:)?(?:img|image|svg)[\s/>]", re.IGNORECASE)
# A letter, or what is left of one in an encoding that wasn't declared.
_LETTER = re.compile(r"[^\W\d_]|\ufffd")


@dataclass(slots=True)
class Content:
    #: As UTF-8, with one byte for each run of white space.
    text_bytes: int = 0
    #: Page numbers under pictures aren't words.
    has_words: bool = False
    has_pictures: bool = False


def measure(chapter: IO[bytes]) -> Content | None:
    """None for a chapter that is scrambled."""
    head = chapter.read(_HEAD_BYTES)
    encoding = encoding_of(head)
    if _is_scrambled(start := head.decode(encoding, errors="replace")):
        return None
    if "<!ENTITY" in start:
        # Nothing here expands them, but the service does.
        head += chapter.read(_CHECKED_BYTES)
        check_growth(head.decode(encoding, errors="replace").lstrip())
    chunks = chain([head], iter(partial(chapter.read, _CHUNK_BYTES), b""))
    content, after_word = Content(), False
    for markup in _without_asides(codecs.iterdecode(chunks, encoding, errors="replace")):
        content.has_pictures = content.has_pictures or bool(_PICTURE.search(markup))
        text = html.unescape(_TAG.sub("", markup))
        content.has_words = content.has_words or bool(_LETTER.search(text))
        if words := " ".join(text.split()):
            is_new_word = content.text_bytes > 0 and (not after_word or text[0].isspace())
            content.text_bytes += len(words.replace("\ufffd", "?").encode(errors="replace")) + is_new_word
        after_word = not text[-1].isspace() if text else after_word
    return content


def text_of(markup: str) -> str:
    return html.unescape(_TAG.sub(" ", "".join(_without_asides(iter([markup])))))


def encoding_of(content: bytes) -> str:
    if marked := next((name for mark, name in _MARKS.items() if content.startswith(mark)), None):
        return marked
    if declared := _DECLARED.search(content, 0, _HEAD_BYTES):
        # A declaration that could be read as ASCII is true only of an encoding that agrees with ASCII.
        with suppress(LookupError, ValueError):
            if declared[0].decode(name := declared[1].decode(), errors="replace") == declared[0].decode("latin-1"):
                return name
    return "utf-8"


def _is_scrambled(head: str) -> bool:
    """One in twelve random bytes is a control character. Text in any script has next to none."""
    is_random = len(_CONTROL.findall(head)) > len(head) / 50
    is_base64 = bool(_BASE64.fullmatch(head)) and len(set(head)) > 50
    return (is_random or is_base64) and not _KNOWN_TAG.search(head)


def _without_asides(pieces: Iterator[str]) -> Iterator[str]:
    """No tag is split between two parts."""
    end, held = None, ""
    for piece in pieces:
        markup, position = held + piece, 0
        while match := (end or _ASIDE).search(markup, position):
            if not end:
                yield markup[position : match.start()]
            end, position = None if end else _ENDS[(match[1] or "").lower()], match.end()
        rest = markup[position:]
        if end:
            held = rest[-64:]
            continue
        cut = rest.rfind("<") if rest.rfind("<") > rest.rfind(">") else len(rest)
        yield rest[:cut]
        # One tag may hold a whole picture. Its two ends are all that matters.
        held = rest[cut:] if len(rest) - cut < 256 else rest[cut : cut + 128] + rest[-1]
