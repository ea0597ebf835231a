"""Gives a service's Markdown the form in which docferry keeps it: a ZIP with `document.md` and its assets."""

import posixpath
import re
import shutil
import zipfile
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile

from docferry import progress
from docferry.files.intake.entries import DAMAGE, UnsafeToRead, check_listing
from docferry.model.job import MAIN_FILE

# A proxy's page, or the start of a file that isn't text.
_NO_MARKDOWN = re.compile(rb"\s*<(!doctype html|html)|PK[\3\5]|%PDF|.*\0", re.IGNORECASE | re.DOTALL)


def pack(path: Path) -> None:
    """Takes bare Markdown, or a ZIP with one Markdown file. Anything else is left for the result's check to refuse."""
    with suppress(*DAMAGE, UnsafeToRead), path.open("r+b") as result, TemporaryFile(dir=path.parent) as copy:
        is_bare = not _NO_MARKDOWN.match(result.read(1024))
        with zipfile.ZipFile(copy, "w", zipfile.ZIP_DEFLATED) as packed:
            if is_bare:
                packed.write(path, MAIN_FILE)
            elif not _repack(path, packed):
                return
        copy.seek(0)
        result.seek(0)
        shutil.copyfileobj(copy, result)
        result.truncate()


def _repack(path: Path, packed: zipfile.ZipFile) -> bool:
    with zipfile.ZipFile(path) as sent:
        check_listing(sent, path.stat().st_size)
        texts = [name for name in sent.namelist() if name.endswith(".md")]
        if len(texts) != 1 or texts == [MAIN_FILE]:
            return False
        # Its links are relative, so whatever lies beside it moves with it.
        folder = texts[0].removesuffix(posixpath.basename(texts[0]))
        for entry in (each for each in sent.infolist() if not each.is_dir()):
            name = MAIN_FILE if entry.filename in texts else entry.filename.removeprefix(folder)
            with sent.open(entry) as old, packed.open(name, "w", force_zip64=True) as new:
                progress.copy(old, new)
    return True
