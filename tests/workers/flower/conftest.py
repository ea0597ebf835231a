import json
import os
import re
import shutil

import httpx
import pytest
from selenium import webdriver

from tests.support.waiting import PATIENCE, until

_FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync", "--disable-dev-shm-usage"),
    *("--disable-background-networking", "--disable-component-update", "--window-size=1360,1000"),
)


class Flower(httpx.Client):
    def __init__(self, process):
        self.process = process
        self.address = until(lambda: re.search(r"Flower is at (\S+)", process.logs()))[1]
        super().__init__(base_url=self.address, timeout=PATIENCE, trust_env=False)

    def pools_with(self, *answers, **query):
        """The names of the pools that have given Flower those answers."""
        known = self.get("/api/workers", params=query).json()
        return [name for name in known if set(answers) <= known[name].keys()]

    def wait_for_worker(self):
        """Returns the names of its two pools, once Flower would see their steps.

        Flower asks a pool for task events when it first hears of it, so a pool that answers after that has been asked.
        """
        until(lambda: sum(self.get("/api/workers?status=1").json().values()) == 2)
        return until(lambda: len(names := self.pools_with("stats", "conf", "active_queues", refresh=1)) == 2 and names)


@pytest.fixture
def start_flower():
    """Runs `docferry flower` with no API key, and returns an HTTP client for it."""
    clients = []

    def start(stack, *arguments, **env):
        process = stack.start("flower", "--port", "0", *arguments, PDFCRAFT_API_KEY=None, **env)
        clients.append(client := Flower(process))
        assert client.get("/healthcheck").text == "OK"
        return client

    yield start
    for client in clients:
        client.close()


class Browser(webdriver.Chrome):
    def texts(self, selector):
        """Read in one go, since the page can swap an element between two calls."""
        return self.execute_script(
            "return [...document.querySelectorAll(arguments[0])].map(e => e.innerText)", selector
        )

    def shows(self, selector, words):
        until(lambda: any(words in text for text in self.texts(selector)))

    def press(self, selector):
        """Waits for the element, which may be on the next page."""
        script = "const found = document.querySelector(arguments[0]); found?.click(); return Boolean(found)"
        until(lambda: self.execute_script(script, selector))

    def agree(self, selector, *words):
        """Presses a button that asks first, and agrees once the question has these words."""
        self.press(selector)
        for each in words:
            self.shows("#question", each)
        self.press("#agree")
        until(lambda: not self.texts("#question"))

    def rows(self):
        return [" ".join(text.split()) for text in self.texts("#rows tr")]

    def be_a_phone(self):
        screen = {"width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": True}
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)

    def errors(self):
        return [entry["message"] for entry in self.get_log("browser") if entry["source"] != "network"]

    def requested(self):
        """The web addresses that pages have asked for since the last call."""
        events = (json.loads(entry["message"])["message"] for entry in self.get_log("performance"))
        urls = {event["params"]["request"]["url"] for event in events if event["method"] == "Network.requestWillBeSent"}
        return {url for url in urls if url.startswith(("http", "ws"))}


@pytest.fixture
def browser(tmp_path):
    # With both paths given, Selenium downloads nothing.
    program, driver = shutil.which("chromium") or shutil.which("google-chrome"), shutil.which("chromedriver")
    assert program, "Put chromium on PATH."
    assert driver, "Put chromedriver on PATH."
    options = webdriver.ChromeOptions()
    options.binary_location = program
    options.set_capability("goog:loggingPrefs", {"performance": "ALL", "browser": "ALL"})
    for flag in (*_FLAGS, f"--user-data-dir={tmp_path / 'browser'}", *(["--no-sandbox"] if os.geteuid() == 0 else [])):
        options.add_argument(flag)
    with Browser(options, webdriver.ChromeService(driver)) as browser:
        yield browser
