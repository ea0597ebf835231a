"""Sources, destinations and the store on a real S3-protocol server."""

import socket
import subprocess
import sys

import pytest

from docferry.errors import ConfigurationError, OutputConflict, StorageUnavailable
from docferry.files import locations
from docferry.sandbox.samples import make_pdf
from tests.support.stack import all_delivered, delivered
from tests.support.waiting import PATIENCE, until


def test_workers_come_and_go_in_mid_batch_with_no_shared_disk(bucket, stack):
    stack.env["DOCFERRY_STORE"] = f"{bucket.url}/store"
    stack.sandbox.configure(hold=True)
    for number in range(8):
        bucket.put(f"in/scan-{number}.pdf", make_pdf(f"scan {number}"))
    uploads = [(f"upload-{number}.pdf", make_pdf(f"upload {number}")) for number in range(4)]
    batch = stack.submit_many([f"{bucket.url}/in", *uploads], out=f"{bucket.url}/out")
    assert len(bucket.keys("store/")) == 4

    def add_worker(name):
        (stack.folder / name).mkdir()
        return stack.add_worker("--concurrency", "1", DOCFERRY_HOME=stack.folder / name, TMPDIR=stack.folder / name)

    first = add_worker("first")
    until(lambda: stack.status.counts["running"] == 3)
    stack.sandbox.inject("download", "gate")
    stack.sandbox.finish()
    until(stack.sandbox.gated)
    add_worker("second")
    first.kill()
    until(lambda: stack.status.counts["succeeded"] == 3)
    stack.sandbox.configure(hold=False)

    all_delivered(batch)
    stats = stack.sandbox.stats()
    assert (stats.charges, stats.max_running, stats.conflicts_409) == (12, 3, 0)
    for job in batch.jobs:
        assert job.record.sha256 in bucket.read(job.output.removeprefix(f"{bucket.url}/")).decode()
    until(lambda: not bucket.keys("store/sources/"))
    assert len([key for key in bucket.keys("store/kept/") if "/used-" in key]) == 12
    assert not [path for path in (stack.folder / "second").rglob("*") if "docferry-work" in path.name]
    assert not stack.home.exists()


def test_names_are_no_patterns_and_changes_by_others_are_seen_at_once(bucket, live):
    for name in ("in[1]/a[1].pdf", "in[1]/a1.pdf", "in[1]/*.pdf", "in1/decoy.pdf"):
        bucket.put(name, make_pdf(name))
    bucket.put("in[1]/", b"")
    source, out = f"{bucket.url}/in[1]", f"{bucket.url}/out[1]"

    all_delivered(live.submit_many([source], out=out, to="epub"))
    assert bucket.keys("out") == ["out[1]/_.epub", "out[1]/a1.epub", "out[1]/a[1].epub"]

    bucket.put("in[1]/new.pdf", make_pdf("new"))
    bucket.delete("out[1]/a[1].epub")
    again = all_delivered(live.submit_many([source], out=out, to="epub"))
    assert again.summary.counts == {"delivered": 2, "already_there": 2}

    edited = bucket.put("in[1]/a[1].pdf", make_pdf("edited"))
    before = {key: bucket.read(key) for key in bucket.keys("out")}
    with pytest.raises(OutputConflict):
        live.client.submit(edited, to="epub", out=out)
    delivered(live.client.submit(edited, to="epub", out=out, overwrite=True))
    assert [key for key in before if bucket.read(key) != before[key]] == ["out[1]/a[1].epub"]
    assert live.charges == 5


def test_a_bucket_that_is_missing_or_misspelled_is_named_with_the_host(bucket, stack):
    for out in (f"{bucket.url}-missing/out", "s3://not a bucket/out"):
        with pytest.raises(StorageUnavailable, match=f"{socket.gethostname()} can't use {out}"):
            stack.submit(out=out)


def test_a_web_address_is_no_output_folder(bucket, stack):
    with pytest.raises(ConfigurationError, match="for a folder"):
        stack.submit(out=f"{bucket.client.meta.endpoint_url}/{bucket.name}/out")


FORKING = """
import os, sys
from docferry.files import locations

assert locations.list_files(sys.argv[1])
if os.fork() == 0:
    os._exit(0 if locations.list_files(sys.argv[1]) else 1)
assert os.wait()[1] == 0
assert locations.list_files(sys.argv[1])
"""


def test_a_forked_child_and_its_parent_both_reach_the_store(bucket):
    subprocess.run([sys.executable, "-c", FORKING, bucket.put("file", b"x")], check=True, timeout=PATIENCE)


def test_erasing_deletes_each_version_or_says_that_it_could_not(bucket, stack, monkeypatch):
    def versions():
        listed = bucket.client.list_object_versions(Bucket=bucket.name)
        found = (*listed.get("Versions", ()), *listed.get("DeleteMarkers", ()))
        return sorted(each["Key"] for each in found if "/.docferry/" not in each["Key"] or ".json" in each["Key"])

    def refusing_lists(method, *defaults, **arguments):
        if method == "list_object_versions":
            raise PermissionError("Access Denied")
        return call(method, *defaults, **arguments)

    stack.env["DOCFERRY_STORE"] = f"{bucket.url}/store"
    s3, _ = locations.resolve(bucket.url)
    call = s3.call_s3
    with monkeypatch.context() as patch:
        patch.setattr(s3, "call_s3", refusing_lists)
        assert stack.client.submit(make_pdf("plain"), name="plain.pdf", to="epub").delete()["pending"] == 0

    bucket.client.put_bucket_versioning(Bucket=bucket.name, VersioningConfiguration={"Status": "Enabled"})
    bucket.delete(bucket.put("store/own/letter.pdf", b"not docferry's").removeprefix(f"{bucket.url}/"))
    worker = stack.add_worker()
    spared = delivered(stack.client.submit(make_pdf("kept"), name="kept.pdf", to="epub"))
    until(lambda: not bucket.keys("store/sources"))
    before = [key for key in versions() if not key.startswith("store/sources/")]
    delivered(stack.client.submit(make_pdf("secret"), name="secret.pdf", to="markdown", tenant="acme"))
    until(lambda: not bucket.keys("store/sources"))
    worker.teardown()

    with monkeypatch.context() as patch:
        patch.setattr(s3, "call_s3", refusing_lists)
        assert stack.client.forget(tenant="acme")["pending"] > 0
    assert any("secret" in key for key in versions())

    assert stack.client.forget(tenant="acme")["pending"] == 0
    assert versions() == before
    assert bucket.read(str(spared.output).removeprefix(f"{bucket.url}/"))
