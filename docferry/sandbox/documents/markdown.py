"""Writes a Markdown result: a ZIP with document.md and its assets."""

import re
from typing import BinaryIO
from zipfile import ZipFile

from docferry.sandbox.documents.packing import add_filler, add_text

# What would turn a paragraph into a heading, a quotation, code or HTML.
_MARKUP = re.compile(r"^[#>`~]|<(?=[A-Za-z/!?])")


def write_markdown(file: BinaryIO, paragraphs: list[str], padding: int = 0, image: str | None = None) -> None:
    """It refers to `image`, and doesn't hold it."""
    text = "\n\n".join(_MARKUP.sub(r"\\\g<0>", paragraph) for paragraph in paragraphs)
    text += f"\n\n![]({image})" if image else ""
    with ZipFile(file, "w") as archive:
        add_text(archive, "document.md", text + "\n")
        if padding:
            add_filler(archive, "assets/padding.bin", padding)
