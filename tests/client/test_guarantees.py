"""Deadlines, priority, cancel, retry, pause, batches and budgets, on real workers."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from docferry import BudgetExceeded, DocferryError, NotFound, PaymentRequired
from docferry.sandbox.samples import make_epub, make_pdf
from tests.support.stack import all_delivered, delivered, failed, reaches
from tests.support.waiting import until


def launched_names(stack):
    tasks = sorted((task for task in stack.sandbox.tasks() if task.launched_at), key=lambda task: task.launched_at)
    return [task.input_filename.partition(" [")[0] for task in tasks]


def release(stack):
    stack.sandbox.configure(hold=False)
    stack.sandbox.finish()


def fail_remotely(stack, job):
    stack.sandbox.fail(reaches(job, "running").record.remote_id, code="BAD_SCAN", refund="not_required")
    return failed(job, "BAD_SCAN")


def test_a_job_that_is_not_launched_in_time_ends_uncharged(live):
    live.sandbox.configure(hold=True)
    in_time = [reaches(live.submit(f"early-{number}.pdf", start_timeout=60), "running") for number in range(3)]

    late = live.submit_many(8, start_timeout=0.5).wait(60)
    release(live)

    assert [job.error.code for job in late.jobs] == ["start_timeout"] * 8
    assert [delivered(job) for job in in_time]
    assert live.charges == 3


def test_cancel_and_deadline_either_win_or_lose_against_launch(stack):
    stack.sandbox.configure(slots=8, base_seconds=0)
    stack.add_worker(DOCFERRY_SLOTS=8)
    delivered(stack.submit("warm-up.pdf"))

    def race(number):
        job = stack.submit(f"race-{number}.pdf", start_timeout=0.005 * 1.5 ** (number % 20) if number % 2 else None)
        if number % 2:
            return job, None
        stages = ["queued", "staging", "ready", "running"]
        while job.reload().status in stages[: number // 2 % 5]:
            pass
        return job, job.cancel()

    with ThreadPoolExecutor(2) as threads:
        results = list(threads.map(race, range(40)))

    for job, _ in results:
        job.wait(60)
    paid = set(launched_names(stack))
    for job, cancelled in results:
        assert (job.status == "succeeded") == (job.record.name.removesuffix(".pdf") in paid)
        assert not (cancelled and job.status == "succeeded")
    assert {"cancelled", "succeeded", "failed"} == {job.status for job, _ in results}


def test_a_pending_cancel_wins_once_the_launch_is_refused(live):
    live.sandbox.inject("launch", "gate")
    job = live.submit()
    until(live.sandbox.gated)
    assert (job.cancel(), job.to_dict()["cancel_requested"]) == (False, True)

    live.sandbox.occupy(3)
    live.sandbox.open_gates()

    assert (job.wait(60).status, live.charges) == ("cancelled", 0)


def test_cancel_spares_what_is_launched_and_what_another_job_wants(stack):
    stack.sandbox.configure(hold=True)
    stack.add_worker(DOCFERRY_SLOTS=1)
    launched = reaches(stack.submit("launched.pdf"), "running")
    leader = reaches(stack.submit(stack.document("leader.pdf", "twins")), "ready")
    follower = stack.submit(stack.document("follower.pdf", "twins"), priority="high")
    rest = stack.submit_many(5)

    assert (leader.cancel(), launched.cancel()) == (True, False)
    assert [job.status for job in rest.cancel()] == ["cancelled"] * 5
    release(stack)

    assert [delivered(launched), delivered(follower)]
    assert launched_names(stack) == ["launched", "leader"]


def test_an_urgent_job_goes_first_and_batches_take_turns(stack):
    stack.sandbox.configure(hold=True)
    stack.submit_many(stack.documents(3, "low"), priority="low")
    batches = [stack.submit_many(stack.documents(3, name)) for name in ("first", "second")]
    stack.add_worker(DOCFERRY_SLOTS=1)
    until(lambda: (stack.status.counts["running"], stack.status.counts["ready"]) == (1, 1))

    reaches(stack.submit("urgent.pdf", priority="high"), "ready")
    for charges in range(1, 9):
        until(lambda charges=charges: stack.charges == charges and not stack.status.counts["staging"])
        stack.sandbox.finish()

    order = [name.partition("-")[0] for name in launched_names(stack)]
    assert sorted(order[:3]) == ["first", "second", "urgent"]
    assert order[1] == "urgent"
    assert [sorted(order[3:5]), sorted(order[5:7]), order[7]] == [["first", "second"], ["first", "second"], "low"]
    assert [all_delivered(batch) for batch in batches]


def test_a_pause_stops_spending_but_not_collecting(live):
    live.sandbox.configure(hold=True)
    batch = live.submit_many(8)
    until(lambda: live.charges == 3)

    live.client.pause()
    release(live)
    until(lambda: live.status.counts["succeeded"] == 3)
    killed = live.status.workers
    live.worker.restart()
    until(lambda: {worker.id for worker in live.status.workers} - {worker.id for worker in killed})
    assert (live.charges, live.status.causes[0].code) == (3, "paused")

    batch.pause()
    live.client.resume()
    delivered(live.submit("unpaused.pdf"))
    assert live.charges == 4

    all_delivered(batch.resume())
    assert (live.charges, len(live.sandbox.tasks())) == (9, 9)


def test_only_a_retry_with_pay_pays_for_a_failed_job_again(live):
    live.sandbox.configure(hold=True)
    book = live.document(pages=7)
    job = fail_remotely(live, live.submit(book))

    again = live.submit(book)
    assert (again.id, again.status, again.error.code) == (job.id, "failed", "BAD_SCAN")
    assert "ended earlier" in again.error.message
    assert f"docferry retry {job.id} --pay" in again.error.message
    with pytest.raises(PaymentRequired, match="7 pages"):
        job.retry()
    assert live.charges == 1

    release(live)
    delivered(again.retry(pay=True))
    assert live.charges == 2

    for pay in (False, True):
        job.reload().output.unlink()
        job.output.parent.rename(live.folder / f"removed-{pay}")
        assert delivered(job.retry(pay=pay)).output.exists()
    assert live.charges == 2


def test_an_abandoned_job_frees_its_token_and_can_still_be_collected(live):
    live.sandbox.configure(hold=True)
    job = reaches(live.submit(), "running")

    assert job.cancel(abandon=True)
    assert (job.error.code, live.status.holders) == ("abandoned", [])

    release(live)
    delivered(job.retry())
    assert live.charges == 1


def test_a_batch_fans_out_and_succeeds_with_a_warning_for_each_missing_output(live):
    book = live.document()
    (novel := live.folder / "in" / "novel.epub").write_bytes(make_epub("Once"))

    batch = live.submit_many([book, novel], to=["markdown", "epub"], translate=["de", "fr"])
    batch = live.client.batch(batch.id).wait(60)

    assert (batch.status, batch.total, batch.summary.counts) == ("succeeded", 8, {"delivered": 6, "refused": 2})
    assert [(each["source"], each["to"], each["translate"]) for each in batch.summary.warnings] == [
        (str(novel), "markdown", "de"),
        (str(novel), "markdown", "fr"),
    ]
    assert [each.id for each in live.client.batches()] == [batch.id]
    assert live.submit_many([novel]).status == "failed"


def test_a_budget_holds_at_submit_and_is_spent_at_the_launch(live):
    def status():
        budget = live.client.budget("team")
        return budget["held"], budget["spent"]

    live.sandbox.configure(hold=True)
    live.client.set_budget("team", 40)
    good, bad, expired = (
        reaches(live.submit(live.document(f"{pages}.pdf", pages=pages), budget="team"), "running")
        for pages in (1, 2, 4)
    )
    cancelled = live.submit(live.document("8.pdf", pages=8), budget="team")
    late = live.submit(live.document("16.pdf", pages=16), budget="team", start_timeout=0.2)
    live.submit(live.folder / "in" / "1.pdf", budget="team")
    failed(late, "start_timeout")
    assert status() == (8, 7)

    cancelled.cancel()
    fail_remotely(live, bad)
    live.sandbox.inject("download_urls", "gate", match="4 [")
    release(live)
    until(live.sandbox.gated)
    live.sandbox.expire(expired.record.remote_id)
    live.sandbox.open_gates()
    failed(live.miss_for_minutes(expired), "result_expired")
    delivered(good)
    assert status() == (0, 7)

    delivered(live.submit(live.document("twin.pdf", ascii("1.pdf")), budget="team"))
    delivered(bad.retry(pay=True))
    assert status() == (0, 9)
    live.client.set_budget("team", 20)
    with pytest.raises(BudgetExceeded, match="11 left"):
        late.retry(pay=True)


def test_a_budget_is_never_overdrawn_by_submits_at_once(stack):
    stack.client.set_budget("small", 10)

    def submit(document):
        try:
            return stack.submit(document, budget="small").status
        except BudgetExceeded as error:
            return error.code

    with ThreadPoolExecutor(8) as threads:
        outcomes = list(threads.map(submit, stack.documents(20, pages=3)))

    assert (outcomes.count("queued"), outcomes.count("budget_exceeded")) == (3, 17)
    with pytest.raises(DocferryError, match="no budget named") as raised:
        stack.submit(budget="typo")
    assert raised.value.code == "unknown_budget"


def test_finished_records_and_their_files_are_dropped_after_the_retention_time(stack):
    stack.add_worker(DOCFERRY_RETENTION_DAYS=2 / 86400)
    store = stack.home / "store"
    stack.sandbox.inject("download", "gate", match="unfinished")
    unfinished = stack.submit("unfinished.pdf")
    uploads = [("upload.pdf", make_pdf("upload"))]
    batch = stack.submit_many(uploads, out=store / "results" / "one", temporary_out=True)
    job = batch.jobs[0]

    until(lambda: [each.id for each in stack.client.jobs()] == [unfinished.id] and not stack.client.batches())

    with pytest.raises(NotFound):
        job.reload()
    until(
        lambda: [path.name[:5] for path in store.rglob("*") if path.is_file() and "work" not in path.parts] == ["from-"]
    )
    until(lambda: len(stack.redis.client.keys("docferry:*conversion:*")) == 1)
    assert stack.redis.client.keys("docferry:batch*") == []
    assert stack.charges == 2
