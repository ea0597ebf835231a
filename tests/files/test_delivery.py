"""Delivery to a disk and to an object store, directly on the classes."""

import json
import os
import time
from contextlib import ExitStack, suppress
from itertools import count

import pytest

from docferry.errors import OutputConflict, StorageUnavailable
from docferry.files import locations
from docferry.files.results.folder import OutputFolder
from docferry.files.results.receipts import receipt_name
from docferry.tasks.step import Interrupted
from tests.files.deliveries import (
    BOOK,
    archive,
    check_before_paying,
    contents,
    deliver,
    destination,
    job_record,
    work_in_progress,
    write,
)

EDITION = {"document.md": b"new text", "assets/b.png": b"new b", "assets/c.png": b"c"}


def lease_lost_after(confirmations):
    calls = count()

    def confirm():
        if next(calls) >= confirmations:
            raise Interrupted

    return confirm


def test_a_receipt_has_the_documented_format(out):
    deliver(destination(out))

    assert contents(f"{out}/book") == BOOK
    with locations.open_read(f"{out}/{receipt_name('book')}") as receipt:
        assert json.load(receipt) == {
            "format": 2,
            "conversion": job_record().conversion,
            "paid_at": None,
            "size": 0,
            "fingerprints": [],
            "checksum": "0b11432e68941b0798a62f9720f07f00",
            "faults": [],
            "result": "book",
            "service": "service",
            "sha256": "41cf6794ba4200b839c53531555f0f3998df4cbb01a4d5cb0b94e3ca5e23947d",
            "parameters": {"to": "markdown", "rendering": "source"},
            "remote_id": "task-1",
            "generation": 1,
            "files": ["assets/a[1].png", "assets/b.png", "document.md"],
        }


@pytest.mark.parametrize(
    "damage", [{"format": 3}, {"result": "../book"}, {"generation": "1"}, {"files": [1]}, {"remote_id": None}]
)
def test_a_receipt_that_is_not_understood_vouches_for_nothing(tmp_path, damage):
    deliver(destination(tmp_path, zip=True))
    for receipt in (tmp_path / ".docferry").rglob("*.json"):
        receipt.write_text(json.dumps(json.loads(receipt.read_text()) | damage))

    with pytest.raises(OutputConflict):
        check_before_paying(destination(tmp_path, zip=True))


@pytest.mark.parametrize("deleted", ["document.md", "assets/a[1].png"])
def test_a_partly_deleted_folder_gets_back_what_it_lacks_and_keeps_the_users_work(out, deleted):
    deliver(destination(out))
    own = {"notes.txt": b"mine", "assets/b.png": b"retouched"}
    for name, content in own.items():
        write(f"{out}/book/{name}", content)
    assert destination(out).earlier_delivery()
    locations.delete_file(f"{out}/book/{deleted}")
    assert not destination(out).earlier_delivery()

    deliver(destination(out))

    assert contents(out) == {f"book/{name}": content for name, content in (BOOK | own).items()}


def test_another_tasks_files_are_never_mixed_into_what_remains(out):
    deliver(destination(out))
    locations.delete_file(f"{out}/book/assets/b.png")

    delivery = deliver(destination(out, remote_id="task-2"), EDITION)

    assert contents(delivery.output) == EDITION
    assert contents(f"{out}/book").keys() == BOOK.keys() - {"assets/b.png"}


def test_a_file_in_place_of_a_delivered_folder_is_a_conflict(out):
    deliver(destination(out))
    locations.delete_tree(f"{out}/book")
    write(f"{out}/book", b"mine")

    with pytest.raises(OutputConflict, match="isn't what docferry put there"):
        check_before_paying(destination(out))


@pytest.mark.parametrize("replacing", [False, True])
def test_a_delivery_that_is_cut_anywhere_never_passes_for_whole_and_is_finished_later(out, replacing):
    if replacing:
        deliver(destination(out, content=b"old"))
    new = destination(out, overwrite=replacing)
    for confirmations in count():
        with suppress(Interrupted):
            deliver(new, EDITION, lease_lost_after(confirmations))
            break
        present = contents(f"{out}/book")
        assert not new.earlier_delivery()
        assert not destination(out, content=b"old").earlier_delivery() or present == BOOK
        assert present.get("document.md") != EDITION["document.md"] or present == EDITION

    assert confirmations > 0
    assert new.earlier_delivery()
    assert contents(out) == {f"book/{name}": content for name, content in EDITION.items()}


@pytest.mark.parametrize("precious", ["chapter.PDF", "part/document.md", "part.zip", "old/.docferry/from-x"])
def test_overwriting_spares_sources_and_other_results_in_the_folder(out, precious):
    if precious == "part.zip":
        deliver(destination(out, target="book/part.zip", zip=True, content=b"part"))
    else:
        write(f"{out}/book/{precious}", b"precious")
    before = contents(f"{out}/book")
    greedy = destination(out, overwrite=True)

    with pytest.raises(OutputConflict, match="away with it"):
        check_before_paying(greedy)
    delivery = deliver(greedy)

    assert contents(f"{out}/book") == before
    assert contents(delivery.output) == BOOK
    assert [warning["code"] for warning in delivery.warnings] == ["output_renamed"]


@pytest.mark.parametrize("later_fence", [1, 9], ids=["after a wipe", "after a lapse"])
def test_a_frozen_attempt_that_wakes_cannot_touch_the_output(tmp_path, later_fence):
    def freeze_while_another_delivers():
        deliver(destination(tmp_path, fence=later_fence, overwrite=True))

    with pytest.raises(StorageUnavailable):
        deliver(destination(tmp_path, fence=5, overwrite=True), EDITION, freeze_while_another_delivers)

    assert contents(tmp_path / "book") == BOOK
    assert work_in_progress(tmp_path) == []


def test_what_killed_attempts_left_is_removed_and_live_work_is_not(tmp_path):
    with ExitStack() as never_ended:
        own, live, old = (
            never_ended.enter_context(destination(tmp_path, content=name).receiving())
            for name in (b"own", b"live", b"old")
        )
        for download in (own, live, old):
            download.write_bytes(b"half")
        for path in (live.parent, old.parent, old):
            os.utime(path, (time.time() - 90000,) * 2)

        OutputFolder(str(tmp_path)).prepare()
        assert (own.exists(), live.exists(), old.exists()) == (True, True, False)

        destination(tmp_path, content=b"own").earlier_delivery()
        assert work_in_progress(tmp_path) == [live.parent]


def test_a_drive_that_drops_out_in_mid_delivery_is_not_made_anew(tmp_path, monkeypatch):
    drive = tmp_path / "drive"
    to = destination(drive / "out")
    with pytest.raises(StorageUnavailable), to.receiving() as download:  # noqa: PT012
        download.write_bytes(archive(BOOK))
        # The download is open by then, as it would be while it is unpacked.
        monkeypatch.setattr("docferry.files.results.archive._refuse_unsafe", lambda *_: drive.rename(tmp_path / "away"))
        to.deliver(download, lambda: None)

    assert not drive.exists()


def test_too_little_room_is_found_before_paying(out):
    with pytest.raises(StorageUnavailable, match="bytes free"):
        check_before_paying(destination(out, size=2**60))


def test_deleting_a_tree_takes_no_name_for_a_pattern(out):
    kept = {"a1/x": b"", "ab/x": b"", "a[1]x": b"", "a*b/x": b""}
    for name in (*kept, "a[1]/deep/x", "a[1]/y", "a*/x", "lone"):
        write(f"{out}/{name}", b"")

    for name in ("a[1]", "a*", "lone", "missing", "a1/x/below"):
        locations.delete_tree(f"{out}/{name}")

    assert contents(out) == kept


def test_deleting_a_link_spares_what_it_points_to(tmp_path):
    write(f"{tmp_path}/real/file", b"kept")
    (tmp_path / "link").symlink_to("real")

    locations.delete_tree(f"{tmp_path}/link")

    assert contents(tmp_path) == {"real/file": b"kept"}
