"""When a file in a drop folder counts as whole."""

from types import SimpleNamespace

from docferry.files.intake import drop_folder
from docferry.files.intake.walk import walk


def test_each_change_starts_the_wait_again(tmp_path, monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(drop_folder, "time", clock)
    folders = drop_folder.DropFolders([str(tmp_path)], 30, lambda: walk([tmp_path], "out", lambda _: False))
    scan = tmp_path / "scan.pdf"

    def taken_at(seconds, look=True):
        clock.now = seconds
        assert not look or folders.look() == []
        return [source.name for source in folders.take(folders.settled())]

    assert taken_at(0) == []
    for page, seconds in enumerate((10, 35, 60), 1):
        scan.write_text("page" * page)
        assert taken_at(seconds) == []
    scan.write_text("a change that no look has seen")
    assert [taken_at(95, look=False), taken_at(124), taken_at(125), taken_at(200)] == [[], [], ["scan.pdf"], []]


def test_a_folder_that_drops_out_is_reported_and_not_taken_for_a_document(tmp_path):
    (inbox := tmp_path / "inbox").mkdir()
    folders = drop_folder.DropFolders([str(inbox)], 0, lambda: walk([inbox], "out", lambda _: False))
    inbox.rmdir()
    assert ([each.error.code for each in folders.look()], folders.settled()) == (["storage_unavailable"], [])
