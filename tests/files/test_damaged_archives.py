"""Each byte of an archive is spoiled in turn. An OSError would pass for a fault of the disk, and be retried."""

import random
import zipfile

import pytest

from docferry.errors import InvalidDocument
from docferry.files.intake.documents import inspect_location
from docferry.files.results.archive import UnreadableResult, UnsafeResult, check
from tests.files.deliveries import BOOK, archive
from tests.files.intake.builders import epub

EPUB = epub({"cover.png": "picture"})


def spoiled(whole, path):
    chance = random.Random(1)
    for position in range(len(whole)):
        for value in (0, 255, chance.randrange(256)):
            path.write_bytes(whole[:position] + bytes([value]) + whole[position + 1 :])
            yield path


def contents(path):
    with zipfile.ZipFile(path) as packed:
        return {packed.read(entry) for entry in packed.infolist()}


def passes_as_result(path, to):
    try:
        check(path, to)
    except UnreadableResult, UnsafeResult:
        return False
    return True


@pytest.mark.parametrize(("to", "whole"), [("markdown", archive(BOOK)), ("epub", EPUB)], ids=["markdown", "epub"])
def test_damage_anywhere_in_a_result_is_found_or_harmless_and_never_taken_for_a_fault_of_the_disk(tmp_path, to, whole):
    (path := tmp_path / "download").write_bytes(whole)
    original = contents(path)

    passed = [contents(each) for each in spoiled(whole, path) if passes_as_result(each, to)]

    # A spoiled date harms nothing. A spoiled length in the listing can hide entries, as ZIP has no checksum for that.
    assert original in passed
    assert all(each <= original for each in passed)


def test_damage_anywhere_in_a_source_is_refused_unless_it_would_pass_in_a_result(tmp_path):
    codes, fail_as_both = set(), 0
    for path in spoiled(EPUB, tmp_path / "book.epub"):
        try:
            inspect_location(str(path))
        except InvalidDocument as error:
            codes.add(error.code)
            fail_as_both += not passes_as_result(path, "epub")
        else:
            assert passes_as_result(path, "epub")

    assert fail_as_both
    assert "source_damaged" in codes
    assert "source_unreadable" not in codes
