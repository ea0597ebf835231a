"""The service's faults, met by real workers."""

import hashlib
import json
from itertools import pairwise

from tests.support.stack import API_KEY, all_delivered, delivered, failed, reaches
from tests.support.waiting import PATIENCE, until

REQUESTS = ("create", "upload_urls", "upload", "launch", "read", "download_urls", "download")
LISTS = ("list_waiting", "list_running", "list_finished")


def test_a_lost_answer_or_a_proxys_page_on_any_request_costs_nothing_and_leaves_no_stray_task(live):
    sandbox = live.sandbox
    sandbox.configure(page_size=2, list_order="shuffled")
    faults = {
        "lost": ("lose_answer", {}),
        "dropped": ("drop", {}),
        "portal": ("garbage", {"act": True}),
        "gateway": ("status", {"status": 502}),
    }
    for operation in REQUESTS:
        for name, (fault, details) in faults.items():
            sandbox.inject(operation, fault, match=name, **details)
    for operation in LISTS:
        sandbox.inject(operation, "lose_answer")

    # One at a time: a list that changes during a walk may hide a task, and an empty twin would then be fair.
    for name in faults:
        document = live.document(f"{name}.pdf")
        assert hashlib.sha256(document.read_bytes()).hexdigest() in delivered(live.submit(document)).output.read_text()

    assert [task.status for task in sandbox.tasks()] == ["succeeded"] * 4
    assert (live.charges, sandbox.stats().key_leaks) == (4, 0)
    assert sum(request.fault is not None for request in sandbox.requests()) == 4 * len(REQUESTS) + len(LISTS)


def test_retry_after_holds_back_every_worker_and_a_bad_key_only_its_own(stack):
    sandbox = stack.sandbox
    sandbox.configure(hold=True)
    stack.add_worker("--only", "control", PDFCRAFT_API_KEY="sk-revoked-0000")
    batch = stack.submit_many(4)
    stack.wait_for_cause("key_refused")
    stack.add_worker()
    stack.add_worker("--only", "control")
    stack.wait_for_workers(3)
    until(lambda: (stack.status.counts["running"], stack.status.counts["ready"]) == (3, 1))
    assert [cause.code for cause in stack.status.causes] == ["some_keys_refused"]

    sandbox.inject("api", "status", status=429, retry_after=3)
    stack.wait_for_cause("rate_limited")
    held_from = next(request.answered_at for request in sandbox.requests() if request.status == 429)
    seen = len(sandbox.requests())
    late = stack.submit("urgent.pdf", priority="high")
    sandbox.configure(hold=False)

    all_delivered(batch)
    delivered(late)
    # The refused key's probe and the watch are the only requests that can have been on their way.
    early = [request for request in sandbox.requests()[seen:] if request.received_at < held_from + 3]
    assert [request.operation for request in early] in ([], ["list_running"])
    assert stack.charges == 5


def test_a_refused_key_or_empty_credit_fails_no_job_and_work_resumes_by_itself(live):
    sandbox = live.sandbox
    sandbox.configure(hold=True, credit=1)
    paid = reaches(live.submit("paid.pdf"), "running")
    unpaid = live.submit("unpaid.pdf")
    assert "OOMOL_INSUFFICIENT_CREDIT" in live.wait_for_cause("no_credit").message

    sandbox.inject("api", "status", times=None, status=403, code="SUSPENDED")
    assert "SUSPENDED" in live.wait_for_cause("key_refused").message
    sandbox.clear_faults()
    sandbox.configure(hold=False)

    delivered(paid)
    assert not unpaid.reload().status.finished
    sandbox.configure(credit=5)
    delivered(unpaid)
    assert (live.charges, len(sandbox.tasks()), live.status.causes) == (2, 2, [])


def test_a_waiting_convert_exits_with_the_cause_and_carries_on_once_it_is_mended(embedded):
    command = ("convert", embedded.document(), "--to", "markdown", "--out", embedded.out)
    embedded.sandbox.configure(credit=0)

    bad_key = embedded.run(*command, PDFCRAFT_API_KEY="sk-revoked-0000")
    no_credit = embedded.run(*command)
    embedded.sandbox.configure(credit=1)
    mended = embedded.run(*command)

    assert (bad_key.returncode, no_credit.returncode, mended.returncode) == (1, 1, 0)
    assert "refuses the API key" in bad_key.stderr
    assert "out of credit" in no_credit.stderr
    assert len(embedded.sandbox.tasks()) == 1


def test_strangers_and_a_lower_cap_cause_no_storm_of_409s_and_no_second_upload(live):
    sandbox = live.sandbox
    strangers = sandbox.occupy(3)
    batch = live.submit_many(5)
    assert strangers[0] in live.wait_for_cause("slots_foreign").message
    assert sandbox.requests("launch") == []

    sandbox.configure(slots=1, hold=True)
    sandbox.finish()
    until(lambda: sandbox.stats().conflicts_409)
    sandbox.configure(hold=False)
    all_delivered(batch)

    stats = sandbox.stats()
    assert (stats.charges, stats.requests["create"], stats.requests["upload"]) == (5, 5, 5)
    assert stats.conflicts_409 <= 10
    watches = [request.received_at for request in sandbox.requests("list_running")]
    assert sum(later - earlier < 0.25 for earlier, later in pairwise(watches)) <= len(watches) / 3


def test_an_upload_deadline_that_passes_brings_a_fresh_task_and_one_charge(live):
    sandbox = live.sandbox
    for name, operation in (("unsent.pdf", "upload_urls"), ("sending.pdf", "upload"), ("sent.pdf", "launch")):
        sandbox.inject(operation, "gate")
        job = live.submit(name)
        (blocked,) = until(sandbox.gated)
        sandbox.expire(blocked.uuid)
        sandbox.open_gates()

        assert delivered(job).record.remote_id != blocked.uuid
    assert live.charges == 3


def test_expired_links_and_stalled_transfers_are_tried_afresh_and_no_secret_is_told(stack):
    sandbox = stack.sandbox
    sandbox.configure(result_bytes=200_000)
    worker = stack.add_worker("--log-level", "debug", DOCFERRY_STALL_SECONDS=2)
    sandbox.inject("upload", "stall", match="ranges")
    sandbox.inject("download", "stall", match="ranges")
    with_ranges = delivered(stack.submit("ranges.pdf"))
    assert sandbox.requests("download")[-1].status == 206

    sandbox.configure(ranges=False)
    sandbox.inject("download", "stall", match="whole")
    without_ranges = delivered(stack.submit("whole.pdf"))
    sandbox.open_gates()

    sandbox.configure(link_lifetime=0)
    job = stack.submit("links.pdf")
    assert until(lambda: job.reload().record.trouble).code == "transfer_failed"
    sandbox.inject("download_urls", "gate")
    sandbox.configure(link_lifetime=900)
    until(sandbox.gated)
    sandbox.configure(link_lifetime=0)
    words = f"{API_KEY} may not read https://files.example/result?signature=canary"
    sandbox.inject("download_urls", "status", status=500, code="LEAKY", message=words, times=None)
    sandbox.open_gates()
    until(lambda: job.reload().trouble and job.trouble.code == "LEAKY")
    told = [json.dumps(job.to_dict()), repr(job.record), json.dumps(stack.status.to_dict())]
    sandbox.clear_faults()
    sandbox.configure(link_lifetime=900)
    delivered(job)

    assert (with_ranges.warnings, without_ranges.warnings, stack.charges) == ([], [], 3)
    assert sandbox.stats().key_leaks == 0
    # Redis's log on disk has every record and message that it was ever given.
    files = [*stack.redis.folder.rglob("*.aof"), *(stack.out / ".docferry").rglob("*")]
    told += [worker.logs(), *(file.read_text(errors="replace") for file in files if file.is_file())]
    assert sum("LEAKY" in text for text in told) >= 5
    for secret in (API_KEY, "signature=", "/storage/"):
        assert not any(secret in text for text in told)


def test_a_task_that_fails_is_cancelled_or_expires_ends_its_job_and_is_never_launched_again(live):
    sandbox = live.sandbox
    sandbox.configure(hold=True)
    broken, cancelled, expired = (reaches(live.submit(f"{name}.pdf"), "running") for name in "abc")
    sandbox.inject("launch", "status", status=503, code="OUT_OF_SERVICE", retryable=False, match="refused")
    refused = live.submit("refused.pdf")

    sandbox.fail(broken.record.remote_id, "OCR_FAILED", "Page 3 is unreadable.")
    sandbox.cancel(cancelled.record.remote_id)
    sandbox.inject("download_urls", "gate")
    sandbox.finish(expired.record.remote_id)
    until(sandbox.gated)
    sandbox.expire(expired.record.remote_id)
    sandbox.open_gates()

    assert failed(broken, "OCR_FAILED").error.message == "Page 3 is unreadable."
    failed(cancelled, "task_cancelled")
    failed(live.miss_for_minutes(expired), "result_expired")
    failed(refused, "OUT_OF_SERVICE")
    assert live.status.holders == []
    until(lambda: sandbox.stats().refunds == 1)
    assert [live.submit(f"{name}.pdf").wait(PATIENCE).status for name in "abc"] == ["failed"] * 3
    assert (live.charges, len(sandbox.requests("launch"))) == (3, 4)


def test_a_404_from_a_proxy_or_under_another_users_key_only_parks_a_paid_job(stack):
    sandbox = stack.sandbox
    sandbox.configure(hold=True, any_key=True)
    first = stack.add_worker()
    job = reaches(stack.submit(), "running")
    first.terminate()

    stranger = stack.add_worker("--only", "control", PDFCRAFT_API_KEY="sk-another-user")
    assert until(lambda: job.reload().record.trouble).code == "other_key"
    stranger.terminate()

    sandbox.inject("read", "status", status=404, times=None)
    sandbox.finish()
    stack.add_worker()
    until(lambda: job.reload().trouble.code == "http_404")
    sandbox.clear_faults()

    delivered(job)
    assert (stack.charges, len(sandbox.tasks())) == (1, 1)
