"""Sources between submit and upload."""

import io
import os
import shutil
import socket

import pytest

from docferry.errors import InvalidDocument, StorageUnavailable
from docferry.files import sources
from docferry.sandbox.samples import make_pdf
from tests.files.deliveries import job_record
from tests.support.stack import delivered, failed
from tests.support.waiting import until

MIB = 2**20


@pytest.mark.parametrize("size", [3 * MIB, 3 * MIB + 5])
@pytest.mark.parametrize("edit", ["altered", "grown", "cut"])
def test_a_source_that_is_edited_in_mid_upload_is_never_sent_whole(tmp_path, size, edit):
    (path := tmp_path / "book.pdf").write_bytes(bytes(size))
    chunks = sources.read_verified(job_record(content=bytes(size), source=str(path)))
    sent = [next(chunks)]
    with path.open("r+b") as file:
        file.seek(size if edit == "grown" else size - 1)
        file.truncate() if edit == "cut" else file.write(b"!")

    with pytest.raises(InvalidDocument, match="has changed"):
        sent.extend(chunks)

    assert sum(map(len, sent)) < size


def test_a_missing_source_is_given_up_only_where_it_is_certainly_deleted(tmp_path, bucket):
    path, device = f"{tmp_path}/gone/book.pdf", tmp_path.stat().st_dev
    os.mkfifo(tmp_path / "pipe.pdf")
    for error, changes in [
        (InvalidDocument, {"source": path, "device": device}),
        (InvalidDocument, {"source": f"{tmp_path}/pipe.pdf", "device": device}),
        (InvalidDocument, {"source": f"{bucket.url}/book.pdf"}),
        (StorageUnavailable, {"source": path, "device": device + 1}),
        (StorageUnavailable, {"source": path, "device": device, "marker": "another host"}),
        (StorageUnavailable, {"source": path}),
        (StorageUnavailable, {"source": f"{bucket.url}-elsewhere/book.pdf"}),
    ]:
        with pytest.raises(error, match=socket.gethostname()):
            list(sources.read_verified(job_record(**changes)))


def test_edited_and_removed_sources_cost_nothing_and_submitting_again_mends_them(stack):
    paths = [stack.document(name) for name in ("edited.pdf", "removed.pdf", "folder/removed too.pdf")]
    edited, *removed = [stack.submit(path) for path in paths]
    stack.document("edited.pdf", "second thoughts")
    paths[1].unlink()
    shutil.rmtree(paths[2].parent)
    stack.add_worker()

    failed(edited, "source_changed")
    for job in removed:
        failed(job, "source_missing")
    assert stack.charges == 0
    assert not any(task.uploaded for task in stack.sandbox.tasks())

    for job in [stack.submit(paths[0]), stack.submit("removed.pdf"), stack.submit("folder/removed too.pdf")]:
        assert job.record.sha256 in delivered(job).output.read_text()
    assert stack.charges == 3


def test_an_edit_between_two_tries_of_an_upload_is_not_paid_for(live):
    live.sandbox.inject("upload", "stall")
    # The half that the stall leaves unread must not fit into the sockets' buffers, which can grow to 36 MiB.
    path = live.document(padding=80 * MIB)
    job = live.submit(path)
    until(live.sandbox.gated)
    with path.open("r+b") as file:
        file.seek(-100, os.SEEK_END)
        file.write(b"edited")

    live.sandbox.open_gates()

    failed(job, "source_changed")
    assert [task.uploaded for task in live.sandbox.tasks()] == [False]


def test_bytes_that_the_store_lost_are_mended_by_submitting_again(stack):
    job = stack.submit(make_pdf("upload"), name="upload.pdf")
    os.unlink(job.record.source)
    stack.add_worker()
    failed(job, "source_missing")

    delivered(stack.submit(make_pdf("upload"), name="upload.pdf"))


def test_stored_bytes_and_their_name_are_synced(tmp_path, monkeypatch):
    synced, fsync = {}, os.fsync

    def note(descriptor):
        synced[os.fstat(descriptor).st_ino] = os.fstat(descriptor).st_size
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", note)

    location = sources.put_in_store(f"{tmp_path}/store", "ledger", io.BytesIO(b"bytes"))

    assert synced[os.stat(location).st_ino] == 5
    assert os.stat(os.path.dirname(location)).st_ino in synced


def test_a_host_that_does_not_see_the_store_leaves_the_deletion_to_another(tmp_path):
    sources.delete(f"{tmp_path}/deleted already")
    with pytest.raises(StorageUnavailable):
        sources.delete(f"{tmp_path}/not mounted/file")
