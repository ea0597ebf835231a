"""The Django example, with its own server, broker and Celery worker beside docferry's."""

import re
import sys
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import httpx
import pytest
from django.utils.html import strip_tags

from docferry.sandbox.samples import make_pdf
from tests.support.processes import free_port
from tests.support.waiting import PATIENCE, until

EXAMPLE = Path(__file__).parents[2] / "examples" / "django_library"
MANAGE = (sys.executable, EXAMPLE / "manage.py")


class Browser(httpx.Client):
    def fill_in(self, path, files=None, **fields):
        self.get(path)
        return self.post(path, data=fields | {"csrfmiddlewaretoken": self.cookies["csrftoken"]}, files=files)

    def join_as(self, username):
        self.fill_in("/sign-up/", username=username, password1="low water", password2="low water")
        assert self.fill_in("/login/", username=username, password="low water").url.path == "/"

    def upload(self, name, content, *others):
        files = [("file", file) for file in ((name, content), *others)]
        assert name in self.fill_in("/upload/", files=files).text

    def cancel(self, number):
        return self.post(f"/documents/{number}/cancel/", data={"csrfmiddlewaretoken": self.cookies["csrftoken"]})

    def read(self, path="/"):
        return " ".join(strip_tags(self.get(path).raise_for_status().text).split())

    def wait_for(self, pattern):
        until(lambda: re.search(pattern, self.read()))


class Site:
    def __init__(self, stack, broker):
        self.stack, self.data, self.port = stack, stack.folder / "site", free_port()
        stack.sandbox.configure(convert=True, slots=1)
        # docferry's worker gets these too, as it would from one shell or one env file.
        stack.env |= {"CELERY_BROKER_URL": broker.url, "DJANGO_SETTINGS_MODULE": "library.settings"}
        stack.env |= {"DJANGO_SECRET_KEY": "test", "LIBRARY_DATA": self.data, "DOCFERRY_SLOTS": 1}
        self.ferry_worker = stack.add_worker()
        celery = (sys.executable, "-m", "celery", "--workdir", EXAMPLE, "--app", "library")
        options = ("--concurrency", 1, "--loglevel", "INFO", "--without-mingle")
        self.worker = stack.spawn(*celery, "worker", *options, C_FORCE_ROOT=1)
        self.manage("migrate")
        self.server = stack.spawn(*MANAGE, "runserver", "--noreload", f"127.0.0.1:{self.port}")
        until(self._answers)
        stack.wait_for_workers()

    def _answers(self):
        assert self.server.ready(), self.server.logs()
        with suppress(httpx.TransportError), self.browser() as browser:
            return browser.get("/")

    def browser(self):
        return Browser(
            base_url=f"http://127.0.0.1:{self.port}", timeout=PATIENCE, follow_redirects=True, trust_env=False
        )

    def manage(self, *arguments):
        command = self.stack.spawn(*MANAGE, *arguments)
        assert command.wait() == 0, command.logs()
        return command.logs()

    def places_that_hold(self, *words):
        """Among docferry's Redis keys, their values and its files, and the logs of both workers."""
        redis = self.stack.redis.client
        readers = {"string": ["GET"], "hash": ["HGETALL"], "set": ["SMEMBERS"], "stream": ["XRANGE", "-", "+"]}
        readers |= {"list": ["LRANGE", 0, -1], "zset": ["ZRANGE", 0, -1], "none": ["EXISTS"]}
        places = {}
        for key in redis.scan_iter():
            command, *arguments = readers[redis.type(key)]
            places[key] = repr(redis.execute_command(command, key, *arguments))
        for path in [*self.stack.home.rglob("*"), self.ferry_worker.log_path, self.worker.log_path]:
            with suppress(IsADirectoryError, FileNotFoundError):
                places[str(path)] = path.read_text(errors="replace")
        return [place for place, content in places.items() if any(word in place + content for word in words)]


@pytest.fixture
def site(stack, new_redis):
    return Site(stack, new_redis())


def test_customers_upload_follow_search_and_see_their_usage_and_one_is_erased(stack, site):
    with site.browser() as ada, site.browser() as ben, site.browser() as stranger:
        ada.join_as("ada-lovelace")
        ben.join_as("ben-franklin")
        tides = make_pdf("The tide turns", pages=2)
        ada.upload("lovelace-tides.pdf", tides, ("lovelace-junk.pdf", b"junk"))
        ada.wait_for("1 of 2 uploaded files were converted")
        ada.wait_for(r"junk.pdf could not be converted \(not_a_document\)\. lovelace-tides.pdf is ready")

        stack.sandbox.configure(hold=True)
        ada.upload("lovelace-running.pdf", make_pdf("Running", pages=3))
        ada.wait_for(r"running.pdf is being converted\. \d of 3 pages are done")
        ben.upload("same-tides.pdf", tides)
        ben.wait_for(r"same-tides.pdf is number 1 in line\. About \d+ s left")
        ada.upload("lovelace-waiting.pdf", make_pdf("Waiting"))
        ada.wait_for(r"waiting.pdf is number \d in line")
        ben.upload("regret.pdf", make_pdf("Regret"))
        ben.wait_for(r"regret.pdf is number \d in line")
        assert ada.cancel(6).status_code == 404
        assert "regret.pdf was cancelled" in ben.cancel(6).text
        until(lambda: stack.client.jobs(tenant="customer-2", status="cancelled"))

        assert "lovelace-tides.pdf" in ada.read("/?q=tide+turns")
        assert "The tide turns" in ada.read("/documents/1/")
        assert "No documents" in ada.read("/?q=ebb")
        assert "No documents" in ben.read("/?q=tide+turns")
        assert "lovelace" not in ben.read()
        assert ben.get("/documents/1/").status_code == 404
        assert {stranger.get(path).url.path for path in ("/", "/upload/", "/documents/1/", "/usage/")} == {"/login/"}
        month = f"{datetime.now(UTC):%Y-%m}"
        assert ada.read("/usage/").endswith(f"refunded {month} 2 5 0")
        assert month not in ben.read("/usage/")

        # She is erased with a document in each state, and one whose task is still in the site's broker.
        site.worker.freeze()
        ada.upload("lovelace-queued.pdf", make_pdf("Queued"))
        her_files = [Path(job.source).stem for job in stack.client.jobs(tenant="customer-1")]
        assert site.places_that_hold("customer-1")
        assert "Jobs erased: 3." in site.manage("erase_customer", "ada-lovelace")
        site.worker.thaw()
        stack.sandbox.configure(hold=False)
        ben.upload("atlas.pdf", make_pdf("Atlas"))
        ben.wait_for(r"atlas.pdf is ready\. regret.pdf was cancelled\. same-tides.pdf is ready")

        assert site.places_that_hold("customer-1", "lovelace") == []
        assert all(place.endswith(".log") for place in site.places_that_hold(*her_files))
        assert site.places_that_hold("customer-2")
        assert ada.get("/").url.path == "/login/"
        assert len(list((site.data / "uploads").iterdir())) == 3
        assert ben.read("/usage/").endswith(f"refunded {month} 2 3 0")
        totals = {total["group"]: total["charged_pages"] for total in stack.client.usage(by="tenant")}
        assert (totals, stack.sandbox.stats().pages_charged) == ({None: 5, "customer-2": 3}, 8)

        ben.upload("tides-again.pdf", tides)
        ben.wait_for("tides-again.pdf is ready")
        assert stack.sandbox.stats().pages_charged == 8

        stack.sandbox.configure(fail_tasks=True)
        ben.upload("doomed.pdf", make_pdf("Doomed"))
        ben.wait_for(r"doomed.pdf could not be converted \(SANDBOX_\w+\)")
        invoice = ben.read(f"/invoices/{month}/")
        assert (sorted(re.findall(r"\+00:00 (\d+)", invoice)), invoice[-12:]) == (["0", "1", "2"], "Total: $0.15")
        assert ben.read("/invoices/2020-12/").endswith("Total: $0.00")
    site.manage("makemigrations", "--check")


def test_the_guides_code_is_the_examples():
    guide = (EXAMPLE.parents[1] / "docs" / "guides" / "django.md").read_text()
    source = "".join(path.read_text() for path in EXAMPLE.rglob("*.py"))
    shown = "".join(re.findall(r"```python\n(.*?)```", guide, re.DOTALL)).splitlines()

    assert shown
    assert [line for line in shown if line.strip() not in source] == []
