"""The pages, in a real browser."""

import json
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from selenium.webdriver.common.by import By

from tests.support.stack import delivered, failed, reaches
from tests.support.waiting import until

HOSTILE_NAME = "<img src=x onerror=alert(1)>\"'&amp;{{7*7}}.pdf"
HOSTILE_MESSAGE = "<script>alert(2)</script><img src=y onerror=alert(3)>"
PASSWORD = "flower-canary-19ae"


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
    until(lambda: len(flower.get("/api/workers?refresh=1").json()) == 2)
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
    confirmation = {"pay": browser.find_element(By.NAME, "pay").get_attribute("value")}
    browser.press("#pay")
    browser.shows("#state", "queued")
    browser.press("#cancel")
    browser.shows("#state", "cancelled")
    # The same confirmation again, as the browser's history would send it, pays for nothing.
    assert flower.post(f"/conversions/job/{hostile.id}/retry", data=confirmation).status_code == 402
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
    browser.press("#again")
    browser.shows("#question h1", "Pay for 1 page?")
    browser.press("#pay")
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
    assert [entry["message"] for entry in browser.get_log("browser") if entry["source"] != "network"] == []


def test_a_signed_in_browser_acts_for_its_user_and_not_for_another_site(stack, start_flower, browser, other_site):
    flower = start_flower(stack, DOCFERRY_FLOWER_PASSWORD=PASSWORD)
    job = stack.submit()
    page = f"{flower.address}/conversions/job/{job.id}"
    browser.get(page)
    assert job.id not in "".join(browser.texts("#facts"))
    browser.get(page.replace("://", f"://anyone:{PASSWORD}@"))
    browser.shows("#state", "queued")
    job.pause()
    browser.shows("#state", "paused")

    for target in (f"{page}/cancel", f"{flower.address}/api/worker/shutdown/anyone"):
        (other_site.folder / "form.html").write_text(f'<form method="post" action="{target}"><button></form>')
        browser.get(f"{other_site.address}/form.html?{len(target)}")
        browser.press("button")
        browser.shows("pre", "Other sites")
        assert json.loads(browser.texts("pre")[0])["error"]["code"] == "forbidden"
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
    assert PASSWORD not in flower.process.logs()
