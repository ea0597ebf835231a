"""Batches, accounts and payments, steered from a real browser."""

import shutil
from concurrent.futures import ThreadPoolExecutor

from selenium.webdriver.common.by import By

from docferry.ledger import jobs
from docferry.sandbox.documents.pdf import write_pdf
from docferry.workers.flower import batches
from docferry.workers.flower.times import clock
from tests.support.prose import prose
from tests.support.stack import all_delivered, delivered, reaches
from tests.support.waiting import until


def form_of(browser):
    browser.shows("#question h1", "Pay for")
    return {name: browser.find_element(By.NAME, name).get_attribute("value") for name in ("seen", "pages")}


def timeline(browser, *beginnings):
    return [event for event in browser.texts("#timeline .wrapped") if event.startswith(beginnings)]


def test_a_wrong_batch_is_paused_resumed_cancelled_and_retried_at_the_prices_shown(stack, start_flower, browser):
    stack.env["DOCFERRY_SLOTS"] = "1"
    stack.sandbox.configure(hold=True)
    stack.documents(5, prefix="shelf/doc", pages=2)
    (stack.folder / "in" / "broken.pdf").write_text("no PDF")
    batch = stack.submit_many([stack.folder / "in"], tenant="acme")
    stack.add_worker()
    flower = start_flower(stack)
    until(lambda: stack.status.counts["running"])

    browser.get(f"{flower.address}/conversions")
    browser.shows("#batches", f"{stack.folder / 'in'}\nacme · ")
    browser.press("#batches .batch a")
    browser.shows("#rows", "refused")
    assert len(browser.rows()) == 6
    browser.agree("#pause", "holds back 4 waiting jobs, which would pay for 8 pages", "2 pages of 1 launched job")
    stack.sandbox.configure(hold=False)
    stack.sandbox.finish()
    browser.shows(".progress-of", "1 of 6")
    assert browser.texts(".pace") == ["paused"]
    browser.shows(".banner", "Resume the batch…")

    browser.get(f"{flower.address}/conversions")
    browser.agree(".account .pause", "costs nothing")
    browser.press("#batches .batch a")
    browser.agree("#resume", "The account is paused too, so this pays for nothing")
    browser.shows(".pace", "paused with its account")
    browser.agree("#cancel", "cancels 4 waiting jobs")
    browser.shows(".progress-of .state.cancelled", "4 cancelled")
    assert browser.texts(".progress-of .state.failed") == ["1 missing"]
    assert stack.charges == 1

    browser.agree("#retry", "Pay for 8 pages?", "4 jobs")
    browser.agree(".banner a[href$='/resume']", "Resume the account?", "pays for up to 8 pages")
    browser.shows("#batches", "5 of 6")
    assert (batch.reload().unfinished, stack.charges) == (0, 5)
    browser.get(f"{flower.address}/conversions/job/{batch.jobs[-1].id}")
    assert timeline(browser, "batch", "cancel") == ["batch paused", "batch resumed", "cancelled"]

    repeat = stack.submit_many([stack.folder / "in"], tenant="acme")
    browser.get(f"{flower.address}/conversions?q={repeat.id}")
    assert sum("already there repeat" in row for row in browser.rows()) == 5
    browser.press(".progress-of a")
    browser.shows("h2", "Missing outputs")
    (refused,) = browser.rows()
    assert repeat.summary.missing[0].error.message in refused
    assert browser.errors() == []


def test_a_resume_names_its_batch_and_pays_no_more_than_it_showed(live, start_flower, browser):
    live.client.pause()
    sources = live.documents(2, pages=5)
    held = live.submit_many(sources, tenant="acme", out=live.folder / "held").pause()
    flower = start_flower(live)
    other = live.submit_many(sources, tenant="acme")
    label = f"{live.folder / 'in'} · acme · {clock(held.record.created)} · to {live.folder / 'held'}"

    browser.get(f"{flower.address}/conversions")
    browser.shows(".cause", label)
    browser.press(".account .resume")
    browser.shows("#question", "lets 2 waiting jobs go ahead, and pays for up to 10 pages")
    late = live.submit_many(live.documents(3, "late", pages=100))
    browser.press("#agree")
    browser.shows("#agree", "Resume, and pay for up to 310 pages")
    assert flower.post(f"/conversions/account/{live.status.id}/resume").headers["Location"].endswith("/resume")
    assert (live.status.paused, live.charges) == (True, 0)
    late.cancel()
    browser.press("#agree")
    all_delivered(other)

    # The paused batch's files have been converted meanwhile.
    browser.get(f"{flower.address}/conversions/batch/{held.id}")
    browser.agree("#resume", label, "lets 2 waiting jobs go ahead, and pays for no pages")
    all_delivered(held)
    assert live.sandbox.stats().pages_charged == 10


def test_incomplete_results_are_found_and_redone_at_the_price_shown(live, start_flower, browser):
    live.sandbox.configure(convert=True, spoil="hole")
    for name in ("a.pdf", "b.pdf", "c.pdf"):
        with live.document(name).open("wb") as file:
            write_pdf(file, prose(12, seed=name))
    batch = live.submit_many([live.folder / "in"])
    flower = start_flower(live)
    first, *_ = map(delivered, batch.jobs)
    live.sandbox.configure(spoil=None)
    delivered(live.submit("whole.pdf"))

    browser.get(f"{flower.address}/conversions")
    browser.shows("#count-incomplete", "3")
    browser.press("#count-incomplete")
    until(lambda: ["lacks the text of pages 7-10" in row for row in browser.rows()] == [True] * 3)
    assert "docferry retry" not in browser.texts("#rows")[0]
    assert flower.post(f"/conversions/job/{first.id}/redo").headers["Location"].endswith("/redo")
    browser.press(f"[data-job='{first.id}'] .detail a")
    form = form_of(browser)
    browser.shows("#agree", "Pay for 12 pages")
    browser.press("#agree")
    until(lambda: not first.reload().incomplete)
    delivered(first)
    flower.post(f"/conversions/job/{first.id}/redo", data=form)
    assert "less than a day ago" in flower.get(f"/conversions/job/{first.id}/redo").text
    assert live.charges == 5

    browser.get(f"{flower.address}/conversions/batch/{batch.id}")
    browser.agree("#redo", "Pay for 24 pages?", "2 jobs")
    all_delivered(batch)
    until(lambda: not browser.texts("#redo"))
    assert (live.charges, browser.errors()) == (7, [])


def test_a_split_job_shows_its_parts_and_is_steered_while_some_wait(stack, start_flower, browser):
    stack.env["DOCFERRY_SLOTS"] = "1"
    stack.sandbox.configure(hold=True, convert=True)
    stack.add_worker()
    flower = start_flower(stack)
    flower.wait_for_worker()
    with (source := stack.document("secret.pdf")).open("wb") as file:
        write_pdf(file, prose(60))
    job = reaches(stack.submit(source, split=True), "running")
    # Two parts are uploaded at once, and either may be the first to finish that.
    (first,) = (part.range for part in job.parts if part.status == "running")
    name = f"secret (pages {first}).pdf"

    browser.get(f"{flower.address}/conversions")
    browser.shows(".slots", name)
    browser.press(".slots a")
    browser.shows("#steps", name)
    browser.agree("#pause", "holds back 1 waiting job, which would pay for 40 pages", "too late for 20 pages")
    stack.sandbox.finish()
    browser.shows("#parts", "20 of 60 pages converted")
    browser.shows("#parts", f"Pages {first}\tsucceeded")
    browser.agree("#resume", "pays for up to 40 pages")
    browser.shows("#parts", "running")
    assert timeline(browser, "paused", "resumed") == ["paused", "resumed"]
    browser.agree("#cancel", "would pay for 20 pages", "too late for 20 pages")
    stack.sandbox.finish()
    reaches(job, "cancelled")
    browser.get(f"{flower.address}/conversions/job/{job.id}/retry")
    assert (form_of(browser)["pages"], stack.sandbox.stats().pages_charged) == ("20", 40)

    # A part's job is gone at the next sweep, and its steps keep their names for as long as the whole job is there.
    stack.client.ledger.jobs.sweep(30)
    browser.get(f"{flower.address}/tasks")
    browser.shows("#tasks-table", "secret (pages ")
    browser.press("#tasks-table a[href*='/job/']")
    browser.shows("h1", "secret.pdf")
    browser.press("#steps tr:last-child a")
    browser.shows("#its-job", "secret.pdf")
    job.delete()
    until(lambda: "secret" not in flower.get("/api/tasks").text)
    assert browser.errors() == []


def test_a_long_batch_has_every_source_on_some_page(stack, start_flower, browser):
    batch = stack.submit_many(batches.PAGE + 3)
    browser.get(f"{start_flower(stack).address}/conversions/batch/{batch.id}")
    names = browser.texts("#rows a")
    browser.press("#next")
    browser.shows("footer", "51 to 53 of 53")
    assert names + browser.texts("#rows a") == [job.record.name for job in batch.jobs]


def test_one_agreement_pays_once_and_never_more_than_it_showed(stack, start_flower, browser):
    stack.client.set_budget("small", 9)
    batch = stack.submit_many(stack.documents(3, pages=3), budget="small")
    first, second, third = batch.jobs
    batch.cancel()
    flower = start_flower(stack)

    stack.client.set_budget("small", 2)
    browser.get(f"{flower.address}/conversions/job/{first.id}")
    browser.press("#retry")
    browser.shows("#question", "needs 3 pages, and budget small has 2 left")
    assert browser.texts("#agree") == []

    stack.client.set_budget("small", 4)
    browser.get(f"{flower.address}/conversions/batch/{batch.id}/retry")
    browser.shows("#question", "2 jobs can't be retried")
    assert (form_of(browser)["pages"], stack.client.budget("small")["held"]) == ("3", 0)
    stack.client.set_budget("small", 6)
    browser.press("#agree")
    browser.shows("#question h1", "Pay for 6 pages?")
    assert batch.reload().unfinished == 0

    # A double click, whose two requests both arrive.
    form, page = form_of(browser), f"/conversions/batch/{batch.id}"
    with ThreadPoolExecutor() as threads:
        answers = list(threads.map(lambda _: flower.post(f"{page}/retry", data=form), range(2)))
    assert [answer.headers["Location"] for answer in answers] == [page, page]
    assert [job.reload().status for job in (first, second, third)] == ["queued", "queued", "cancelled"]

    stack.client.set_budget("small", 9)
    browser.get(f"{flower.address}/conversions/job/{third.id}/retry")
    form = form_of(browser)
    browser.execute_script("agree.click(); setTimeout(() => agree.click(), 5)")
    browser.shows("#state", "queued")
    browser.back()
    browser.shows("#question", "Nothing to retry")
    assert browser.texts("#agree") == []
    third.cancel()
    flower.post(f"/conversions/job/{third.id}/retry", data=form)
    assert third.reload().status == "cancelled"


def test_each_broken_folder_has_a_banner_with_its_fix(stack, start_flower, browser):
    broken = {}
    for name in ("first", "second"):
        stack.document(f"{name}/shelf/{name}.pdf")
        broken[name] = stack.submit_many([stack.folder / "in" / name], out=stack.folder / name)
        (stack.folder / name / "shelf").write_text("a file where a folder should be")
    stack.add_worker()
    browser.get(f"{start_flower(stack).address}/conversions")

    for name in broken:
        browser.shows(".cause", f"{stack.folder / name}")
    banners = browser.texts(".cause")
    assert [("Mount that place" in banner, "docferry " in banner) for banner in banners] == [(True, False)] * 2
    browser.agree(f".cause a[href$='{broken['first'].id}/cancel']", "cancels 1 waiting job")
    reaches(broken["first"].jobs[0], "cancelled")

    browser.get(browser.current_url.replace(broken["first"].id, broken["second"].id))
    browser.press("#rows a")
    browser.shows("#waits", "waits to try its create step again")
    browser.shows(".problem", "Mount that place")
    browser.shows("#steps", "RETRY\tjob staging: storage_unavailable")
    stack.sandbox.configure(hold=True)
    (stack.folder / "second" / "shelf").unlink()
    job = reaches(broken["second"].jobs[0], "running")

    # The folder goes for good after the launch.
    shutil.rmtree(stack.folder / "second")
    stack.sandbox.finish()
    browser.agree("#abandon", "What it has paid stays paid")
    assert (job.reload().error.code, stack.charges) == ("abandoned", 1)


def test_many_jobs_in_one_broken_folder_do_not_hide_another(stack):
    def break_a_job(name, out):
        stack.document(f"{name}/shelf/{name}.pdf")
        stack.submit_many([stack.folder / "in" / name], out=stack.folder / out)
        (stack.folder / out / "shelf").write_text("a file where a folder should be")

    stack.client.pause()
    for number in range(22):
        (stack.folder / "first" / "shelf").unlink(missing_ok=True)
        break_a_job(f"early-{number}", "first")
    stack.add_worker()
    stack.client.resume()
    until(lambda: stack.status.troubled_count == 22)
    stack.client.pause()
    break_a_job("late", "second")
    stack.client.resume()

    until(lambda: [f"{stack.folder}/second" in cause.message for cause in stack.status.causes] == [False, True])
    assert stack.status.causes[0].message.startswith("At least 20 jobs")


def test_a_quote_counts_a_budget_across_scripts_and_holds_nothing(stack, monkeypatch):
    stack.client.set_budget("small", 5)
    batch = stack.submit_many(5, budget="small")
    batch.cancel()
    stack.client.set_budget("small", 3)
    monkeypatch.setattr(jobs, "CHUNK", 2)

    quotes = list(stack.client.ledger.jobs.plan_retry({job.id: None for job in batch.jobs}))

    verdicts = [each.error.code if each.error else each.verdict for _, each in quotes]
    assert verdicts == ["convert"] * 3 + ["budget_exceeded"] * 2
    assert stack.client.budget("small")["held"] == 0
