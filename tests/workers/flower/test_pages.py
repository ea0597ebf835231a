"""The pages, in a real browser."""

import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote

import pytest
from selenium.webdriver.common.by import By

from tests.support.stack import all_delivered, delivered, failed, reaches
from tests.support.waiting import until

HOSTILE_NAME = "<img src=x onerror=alert(1)>\"'&amp;{{7*7}}.pdf"
HOSTILE_MESSAGE = "<script>alert(2)</script><img src=y onerror=alert(3)>"
PASSWORD = "flower-canary-19ae"
OVERFLOWING = """return [...document.querySelectorAll("html, .panel, td")]
    .filter(each => each.scrollWidth > Math.min(each.clientWidth + 1, 360)).map(each => each.innerText)"""
# As WCAG defines it, between one element's text and another's background.
CONTRAST = r"""
    const [text, ground] = [...arguments].map(each => getComputedStyle(document.querySelector(each)));
    const light = colour => colour.match(/[\d.]+/g).slice(0, 3).map(part => ((part / 255 + 0.055) / 1.055) ** 2.4)
        .reduce((sum, part, index) => sum + part * [0.2126, 0.7152, 0.0722][index], 0.05);
    return light(text.color) / light(ground.backgroundColor)"""


@pytest.fixture
def other_site(tmp_path):
    """Serves the files of `other_site.folder`, and answers a POST with 501."""
    (folder := tmp_path / "site").mkdir()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        server.folder, server.address = folder, f"http://localhost:{server.server_port}"
        yield server
        server.shutdown()


def assert_no_markup_got_in(browser):
    assert browser.find_elements(By.CSS_SELECTOR, "main img, main script") == []


def test_an_operator_watches_a_batch_and_cancels_and_retries_its_jobs(stack, start_flower, browser, other_site):
    stack.env |= {"DOCFERRY_WEBHOOK_SECRET": "whsec_" + "A" * 32, "DOCFERRY_ALLOW_PRIVATE_URLS": "true"}
    stack.sandbox.configure(hold=True)
    stack.sandbox.occupy(1)
    stack.add_worker()
    flower = start_flower(stack)
    flower.wait_for_worker()
    browser.get(f"{flower.address}/workers")
    browser.find_element(By.LINK_TEXT, "Conversions").click()
    browser.shows("#listing", "No jobs yet")

    # Everything from here to the next `get` arrives by the page's own refreshing.
    hostile = reaches(stack.submit(stack.document(HOSTILE_NAME, pages=7), webhook=other_site.address), "running")
    batch = stack.submit_many(8)
    first, last = until(lambda: next((job for job in batch.jobs if job.status == "running"), None)), batch.jobs[-1]
    stack.sandbox.finish(first.record.remote_id)
    browser.shows(".slots", HOSTILE_NAME)
    browser.shows(".slots", hostile.record.remote_id)
    browser.shows(".slots", "not ours")
    browser.shows("#count-succeeded", "1")
    browser.shows("#batches", "1 of 8")
    browser.shows("#batches", " left")
    browser.shows("#rows", HOSTILE_NAME)
    stack.client.pause()
    browser.shows(".cause", "paused by hand")
    stack.sandbox.fail(hostile.record.remote_id, "BROKEN", HOSTILE_MESSAGE)
    failed(hostile, "BROKEN")
    browser.shows("#rows", HOSTILE_MESSAGE)
    assert_no_markup_got_in(browser)

    browser.find_element(By.NAME, "q").send_keys("<IMG src\n")
    until(lambda: len(browser.texts("#rows tr")) == 1)
    assert_no_markup_got_in(browser)
    browser.press("#rows a")
    browser.shows("h1", HOSTILE_NAME)
    browser.shows(".problem", HOSTILE_MESSAGE)
    browser.shows("#timeline", "running")
    browser.shows("#facts", "Refund\nsubmitted")
    browser.shows("#deliveries", "HTTP 501")
    assert_no_markup_got_in(browser)

    browser.press("#retry")
    browser.shows("#question h1", "Pay for 7 pages?")
    assert_no_markup_got_in(browser)
    assert hostile.reload().status == "failed"
    confirmation = {name: browser.find_element(By.NAME, name).get_attribute("value") for name in ("seen", "pages")}
    browser.press("#agree")
    browser.shows("#state", "queued")
    browser.press("#cancel")
    browser.shows("#state", "cancelled")
    # The same confirmation again, as the browser's history would send it, pays for nothing.
    assert flower.post(f"/conversions/job/{hostile.id}/retry", data=confirmation).status_code == 303
    assert hostile.reload().status == "cancelled"

    browser.get(f"{flower.address}/conversions?q={last.id}")
    browser.shows("#rows", "doc-0007.pdf")
    last.cancel()
    browser.shows("#rows", "cancelled")

    too_late = flower.post(f"/conversions/job/{delivered(first).id}/cancel")
    assert (too_late.status_code, "already succeeded" in too_late.text) == (409, True)
    charges = stack.charges
    shutil.rmtree(first.output.parent)
    assert flower.post(f"/conversions/job/{first.id}/retry").status_code == 303
    assert (delivered(first).output.exists(), stack.charges) == (True, charges)

    shutil.rmtree(first.output.parent)
    stack.sandbox.expire(first.record.remote_id)
    shutil.rmtree(stack.home / "store" / "kept" / first.record.account / first.record.conversion)
    failed(first.retry(), "result_expired")
    browser.get(f"{flower.address}/conversions/job/{first.id}")
    browser.shows(".problem", "Convert again…")
    browser.agree(".problem .btn", "Pay for 1 page?")
    until(lambda: not first.reload().error)
    stack.client.resume()
    stack.sandbox.configure(hold=False)
    delivered(first)
    assert stack.sandbox.stats().charges_by_sha256[first.record.sha256] == 2

    browser.get(f"{flower.address}/tasks")
    browser.find_element(By.CSS_SELECTOR, "input[type=search]").send_keys(f"{hostile.id}\n")
    browser.shows("#tasks-table", f"{hostile.id} {HOSTILE_NAME}")
    browser.shows("#tasks-table", "job failed")
    assert_no_markup_got_in(browser)

    requested = browser.requested()
    assert len(requested) > 10
    assert [url for url in requested if not url.startswith(f"{flower.address}/")] == []
    assert browser.errors() == []


def test_a_signed_in_browser_acts_for_its_user_and_not_for_another_site(stack, start_flower, browser, other_site):
    flower = start_flower(stack, DOCFERRY_FLOWER_PASSWORD=PASSWORD)
    job = stack.submit()
    page = f"{flower.address}/conversions/job/{job.id}"
    browser.get(page)
    assert job.id not in "".join(browser.texts("#facts"))
    # What the browser shows once its own prompt is dismissed, which a driver can't do.
    browser.get(f"data:text/html,{quote(flower.get(page, headers={'Accept': 'text/html'}).text)}")
    browser.shows("h1", "Flower needs its password")
    browser.get(page.replace("://", f"://anyone:{PASSWORD}@"))
    browser.shows("#facts", "Place in line\n1")
    job.pause()
    browser.shows("#state", "paused")

    for target in (f"{page}/cancel", f"{flower.address}/api/worker/shutdown/anyone"):
        (other_site.folder / "form.html").write_text(f'<form method="post" action="{target}"><button></form>')
        browser.get(f"{other_site.address}/form.html?{len(target)}")
        browser.press("button")
        browser.shows("#problem", "Other sites")
    assert job.reload().status == "queued"

    (other_site.folder / "link.html").write_text(f'<a href="{page}">The job</a>')
    browser.get(f"{other_site.address}/link.html")
    browser.press("a")
    browser.shows("#state", "queued")
    browser.press("#cancel")
    browser.shows("#state", "cancelled")

    stack.redis.kill()
    browser.shows("#stale", "can't be used")
    stack.redis.start()
    until(lambda: not browser.find_element(By.ID, "stale").is_displayed())

    stack.redis.kill()
    browser.refresh()
    browser.shows("#problem", "can't be used")
    stack.redis.start()
    browser.shows("#state", "cancelled")
    assert PASSWORD not in flower.process.logs()


def test_a_search_stays_fresh_and_files_can_be_told_apart_on_a_phone(stack, start_flower, browser):
    long_name = f"{'Verhandlungen_der_Naturforschenden_Gesellschaft_' * 3}.pdf"
    for name in ("2023/report.pdf", "2024/report.pdf", "Mu\N{COMBINING DIAERESIS}ller.pdf", long_name):
        stack.document(name)
    batch = stack.submit_many([stack.folder / "in"])
    older, newer = (job for job in batch.jobs if job.record.name == "report.pdf")
    flower = start_flower(stack)

    browser.get(f"{flower.address}/conversions?q=M\N{LATIN SMALL LETTER U WITH DIAERESIS}ller")
    assert len(browser.rows()) == 1
    browser.get(f"{flower.address}/conversions?q=report&status=cancelled")
    browser.shows("#more", "No matches")
    older.cancel()
    browser.shows("#rows", "in/2023")
    newer.cancel()
    older.retry(pay=True)
    until(lambda: ["in/2024" in row for row in browser.rows()] == [True])

    browser.be_a_phone()
    (longest,) = (job for job in batch.jobs if job.record.name == long_name)
    for page in ("", f"/batch/{batch.id}", f"/job/{longest.id}"):
        browser.get(f"{flower.address}/conversions{page}")
        assert browser.execute_script(OVERFLOWING) == []
        assert long_name in browser.texts("main")[0]


def test_tenants_have_their_own_jobs_batches_and_spending(live, start_flower, browser):
    odd = "<img src=x> & Söhne"
    live.client.set_budget("archive", 20)
    live.client.set_tenant(odd, monthly_pages=50)
    all_delivered(live.submit_many(live.documents(2, "theirs/doc", pages=3), tenant=odd, budget="archive"))
    all_delivered(live.submit_many(live.documents(1, "others/doc", pages=4), tenant="other", out=live.folder / "other"))
    flower = start_flower(live)

    browser.get(f"{flower.address}/conversions/spending")
    assert sum(map(int, browser.texts("#days .number"))) == 10
    browser.shows("#budgets", "14 of 20 pages left")
    browser.shows("#stores", "keeps 3 results")
    browser.shows("#tenants", "Limit: 50 a month")
    browser.press("#tenants a")
    until(lambda: sum(map(int, browser.texts("#days .number"))) == 6)
    browser.shows("#limits", "Pages a month\n50")
    assert browser.texts(".payment a") in (["doc-0000.pdf", "doc-0001.pdf"], ["doc-0001.pdf", "doc-0000.pdf"])
    browser.shows(".total", "6 pages charged")
    assert_no_markup_got_in(browser)
    page = browser.current_url
    browser.execute_script("document.forms[0].first.value = document.forms[0].last.value = '2020-02-02'")
    browser.press(".search button")
    browser.shows("#days", "2020-02-02 to 2020-02-02")
    assert browser.texts("#payments tr") == []

    browser.get(page)
    browser.press("#limits a[href*=batches]")
    until(lambda: browser.texts(".batch a") == [f"{live.folder}/in/theirs"])
    browser.get(f"{flower.address}/conversions?q=doc-0000")
    assert browser.texts("#rows .tenant") == ["other", odd]
    browser.find_element(By.NAME, "tenant").send_keys(f"{odd}\n")
    until(lambda: browser.texts("#rows .tenant") == [odd])
    browser.press("#rows .tenant a")
    browser.press("#limits a[href*=jobs]")
    until(lambda: browser.texts("#rows .tenant") == [odd, odd])
    browser.press("#rows a")
    browser.shows("#facts", "Pages charged\n3")
    assert_no_markup_got_in(browser)


def test_a_tenants_page_says_why_a_document_waits_or_was_refused(live, start_flower, browser):
    live.sandbox.configure(hold=True)
    live.client.set_tenant("acme", monthly_pages=10, max_running=1)
    running = reaches(live.submit("running.pdf", tenant="acme"), "running")
    live.submit("limited.pdf", tenant="acme")
    live.submit("paused.pdf", tenant="acme").pause()
    for _ in range(2):
        live.submit_many([live.document("Thesis.pdf", pages=30)], tenant="acme")
    flower = start_flower(live)

    browser.get(f"{flower.address}/conversions?q=thesis")
    (refusal,) = browser.texts("#refusals tr")
    assert "needs 30 pages, and its tenant has 7 left" in refusal
    assert "acme has a limit of 10 pages a month" in refusal
    assert "Thesis" not in flower.get("/conversions", params={"q": "thesis", "tenant": "other"}).text
    browser.press("#refusals .detail a")
    browser.shows("#limits", "Pages a month\n10")
    browser.shows("#refusals", "Thesis.pdf")
    reasons = ["The job is paused", "has reached max_running, which is 1", "waits for the service"]
    assert [reason in row for reason, row in zip(reasons, browser.texts("#waiting tr"), strict=True)] == [True] * 3
    assert browser.texts(".payment a") == [running.record.name]

    browser.get(f"{flower.address}/conversions/spending?tenant=Acme")
    browser.shows("#problem", "There is no tenant named “Acme”. Did you mean acme?")
    assert "Nothing was charged" not in browser.texts("main")[0]
    browser.press("#problem a")
    browser.shows("h1", "acme")
    assert flower.get("/conversions/spending", params={"first": "soon"}).status_code == 400
    browser.be_a_phone()
    assert browser.execute_script(OVERFLOWING) == []


def test_the_focus_outlasts_a_refresh_and_controls_can_be_seen_and_reached(live, start_flower, browser):
    flower = start_flower(live)
    flower.wait_for_worker()
    all_delivered(live.submit_many(22))
    dark = {"name": "prefers-color-scheme", "value": "dark"}
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": [dark]})

    browser.get(f"{flower.address}/conversions")
    assert browser.execute_script(CONTRAST, ".account .pause", ".account") >= 4.5
    browser.execute_script("document.querySelector('#batches .batch a').focus()")
    focused = browser.execute_script("return document.activeElement.href")
    live.client.pause()
    live.submit_many(live.documents(1, "later"))
    until(lambda: browser.texts(".cause") and len(browser.texts(".batch")) == 2)
    assert browser.execute_script("return document.activeElement.href") == focused
    browser.press("#rows a")
    browser.shows("#timeline", "account paused")

    browser.be_a_phone()
    browser.get(f"{flower.address}/tasks")
    until(lambda: len(browser.texts(".paginate_button")) >= 8)
    edges = "return [...document.querySelectorAll('.paginate_button')].map(each => each.getBoundingClientRect())"
    assert [box for box in browser.execute_script(edges) if box["left"] < 0 or box["right"] > 360] == []


def test_everything_works_under_a_url_prefix(stack, start_flower, browser):
    stack.sandbox.configure(hold=True)
    stack.add_worker()
    flower = start_flower(stack, "--url-prefix", "ops/flower/")
    assert flower.address.endswith("/ops/flower")
    assert flower.get(flower.address.replace("/ops/flower", "/conversions")).status_code == 404
    flower.wait_for_worker()
    batch = stack.submit_many(8)
    # A batch that is paused before its first step has no step to link to.
    until(lambda: flower.get("/api/tasks").json())

    browser.get(flower.address)
    browser.press("#batches .batch a")
    browser.agree("#pause")
    browser.shows(".pace", "paused")
    browser.get(f"{flower.address}/tasks")
    browser.press("#tasks-table a[href*='/job/']")
    browser.press("#steps a")
    browser.press("#its-batch")
    browser.shows("#facts", batch.id)

    pages = ["/conversions", "/conversions/batches", f"/conversions/batch/{batch.id}", "/workers", "/broker"]
    for page in [*pages, f"/conversions/job/{batch.jobs[0].id}"]:
        browser.get(flower.address + page)
        script = "return [...document.querySelectorAll('a:not([target]), form')].map(e => e.href ?? e.action)"
        for address in set(browser.execute_script(script)):
            assert address.startswith(flower.address)
            assert flower.get(address, follow_redirects=True).status_code == 200, address
    assert [url for url in browser.requested() if not url.startswith(flower.address)] == []
    assert browser.get_log("browser") == []
