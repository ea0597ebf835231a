"""Output disks that are full, unwritable or gone."""

import resource
import socket
import sys

from tests.support.processes import DOCFERRY
from tests.support.stack import all_delivered, delivered, reaches
from tests.support.waiting import until

LIMIT = 2**20


def troubled(job):
    trouble = until(lambda: job.reload().record.trouble)
    assert trouble.code == "storage_unavailable"
    assert socket.gethostname() in trouble.message
    return trouble.message


def test_jobs_wait_for_a_drive_before_and_after_paying_and_never_make_it_anew(stack):
    drive, away = stack.folder / "drive", stack.folder / "away"
    stack.sandbox.configure(hold=True)
    job = stack.submit(out=drive / "out")
    drive.rename(away)
    stack.add_worker()

    troubled(job)
    assert "isn't the folder that the submitter saw" in stack.run("status").stdout
    assert not drive.exists()
    # A worker on another host, or an empty mount point: the path is there, but it is not the submitter's folder.
    (drive / "out").mkdir(parents=True)
    tries = job.reload().record.tries
    until(lambda: job.reload().record.tries > tries)
    assert stack.sandbox.tasks() == []
    (drive / "out").rmdir()

    away.replace(drive)
    reaches(job, "running")
    drive.rename(away)
    stack.sandbox.finish()
    troubled(reaches(job, "downloading"))
    assert not drive.exists()

    away.rename(drive)
    delivered(job)
    assert stack.charges == 1


def test_a_lasting_fault_is_found_before_paying_and_does_not_churn_through_the_backlog(stack):
    stack.env["DOCFERRY_SLOTS"] = "1"
    stack.documents(12, prefix="shelf/doc")
    batch = stack.submit_many([stack.folder / "in"])
    (stack.out / "shelf").write_text("a file where a folder should be")
    stack.add_worker()

    assert "shelf is not a folder" in stack.wait_for_cause("jobs_in_trouble").message
    delivered(stack.submit("elsewhere.pdf", out=stack.folder / "elsewhere"))
    until(lambda: any(job.tries >= 3 for job in stack.status.troubled))

    assert stack.status.counts["queued"] >= 6
    assert len(stack.sandbox.tasks()) == 1
    (stack.out / "shelf").unlink()
    all_delivered(batch)


def test_a_result_that_fits_nowhere_stops_launches_and_is_not_lost(stack):
    stack.env["DOCFERRY_SLOTS"] = "1"
    stack.sandbox.configure(result_bytes=2 * LIMIT)
    limited = f"import os, resource, sys; resource.setrlimit({resource.RLIMIT_FSIZE}, ({LIMIT}, {LIMIT})); "
    full = stack.spawn(sys.executable, "-c", f"{limited}os.execv(sys.argv[1], sys.argv[1:])", *DOCFERRY, "worker")
    batch = stack.submit_many(4)

    until(lambda: sum(job.tries >= 3 for job in stack.status.troubled) == 2)
    assert "File too large" in stack.wait_for_cause("jobs_in_trouble").message
    assert stack.wait_for_cause("results_unsaved")
    assert (stack.status.stalled, stack.charges) == (True, 2)
    assert [path.name for path in stack.out.iterdir()] == [".docferry"]

    full.terminate()
    stack.add_worker()
    all_delivered(batch)
    assert stack.charges == 4
