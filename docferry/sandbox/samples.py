"""Small documents for demos and tests. The same arguments always give the same bytes."""

import io
import os
from pathlib import Path

from docferry.sandbox.documents.epub import write_epub
from docferry.sandbox.documents.pdf import write_pdf

_SAMPLES = {
    "the-morning-ferry.pdf": [
        "The Morning Ferry\n\n"
        "The first boat leaves at ten past six, whether or not the sun has made up its mind. It has room for "
        "three carts, and the ferryman has never been talked into a fourth.\n\n"
        "Those who must wait line up on the ramp with their ropes already loosened, so that the deck is "
        "never empty for longer than it takes to say good morning.",
        "The Far Bank\n\n"
        "Nobody pays twice. The ferryman keeps a ledger in an oilskin pouch, and when a passenger has lost "
        "her message to the wind he looks up her name and waves her on.",
    ],
    "bread-for-beginners.pdf": [
        "Bread for Beginners\n\n"
        "Stir together 500 grams of flour, 350 of water, 10 of salt and a pinch of yeast. Cover the bowl and "
        "go to bed: the night will do the kneading.\n\n"
        "In the morning, fold the dough into a ball and let it rest for an hour. Bake it in a hot, lidded pot "
        "for half an hour, then without the lid until it is the colour of a violin.",
    ],
    "notes-from-a-lighthouse.pdf": [
        "Monday\n\nWind from the west. Polished the lens, wound the clockwork and counted eleven ships.",
        "Tuesday\n\nFog until noon. A seal came to inspect the landing steps and found no fault with them.",
        "Wednesday\n\nThe supply boat brought oil, onions and the second volume of a novel. Have asked for the first.",
    ],
    "a-small-garden.pdf": [
        "A Small Garden\n\n"
        "A windowsill is enough. Give basil the sunny end and parsley the other, and keep mint in a pot of "
        "its own, for it does not believe in borders.\n\n"
        "Water when the soil feels dry, turn the pots on Sundays, and pick often.",
    ],
}


def make_pdf(text: str, pages: int = 1, padding: int = 0) -> bytes:
    """A PDF with `text` on each page, made larger by `padding` bytes that don't compress."""
    return _pdf([text] * pages, padding)


def make_epub(text: str) -> bytes:
    """An EPUB 3 book of `text`, in which blank lines part the paragraphs."""
    book = io.BytesIO()
    write_epub(book, text.split("\n\n"))
    return book.getvalue()


def write_samples(folder: str | os.PathLike[str]) -> list[Path]:
    """Write a few short PDFs into `folder`, which is made if need be."""
    root = Path(folder)
    root.mkdir(parents=True, exist_ok=True)
    for name, pages in _SAMPLES.items():
        (root / name).write_bytes(_pdf(pages))
    return [root / name for name in _SAMPLES]


def _pdf(pages: list[str], padding: int = 0) -> bytes:
    document = io.BytesIO()
    write_pdf(document, pages, padding)
    return document.getvalue()
