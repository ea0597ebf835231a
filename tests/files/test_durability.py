"""A power cut keeps a new folder only if its name was synced in its parent."""

import fcntl
import io
import os
from pathlib import Path

import pytest

from docferry.files import locations, sources
from docferry.files.results.places import Disk
from docferry.files.store import Store
from docferry.local.embedded import services
from docferry.settings import Settings
from tests.providers.direct import job_record


@pytest.fixture
def synced(monkeypatch):
    """The inode of each folder that was synced, with each name that it then had."""
    names, fsync = set(), os.fsync

    def note(descriptor):
        fsync(descriptor)
        if os.path.isdir(descriptor):
            names.update((os.fstat(descriptor).st_ino, name) for name in os.listdir(descriptor))

    monkeypatch.setattr(os, "fsync", note)
    return names


def make_home(settings):
    with services(settings):
        return settings.home / "redis" / "appendonlydir"


def make_store_for_a_source(settings):
    return Path(sources.put_in_store(settings.store_location, "ledger", io.BytesIO(b"bytes")))


def make_store_for_a_result(settings):
    with Store(settings).receiving(job_record()):
        return Path(settings.store_location)


def make_output_folder(settings):
    place = Disk(str(settings.home / "out"))
    place.mark(".docferry/host")
    place.write(".docferry/paid/receipt.json", b"{}")
    return settings.home / "out" / ".docferry" / "paid" / "receipt.json"


@pytest.mark.parametrize("make", [make_home, make_store_for_a_source, make_store_for_a_result, make_output_folder])
def test_each_new_name_is_synced_in_its_parent(tmp_path, monkeypatch, synced, make):
    monkeypatch.setenv("DOCFERRY_HOME", str(tmp_path / "new" / "home"))

    made = make(Settings.load())

    new = [path for path in (made, *made.parents) if tmp_path in path.parents]
    assert [path for path in new if (path.parent.stat().st_ino, path.name) not in synced] == []


def test_a_system_with_a_full_sync_gets_one_after_the_last_file(tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda descriptor, command: calls.append(command))
    monkeypatch.setattr(os, "fsync", lambda descriptor: calls.append("fsync"))

    locations.sync(tmp_path, tmp_path.parent)

    assert calls == ["fsync", "fsync", 51]
