"""Takes one page through the service, and checks each assumption on the way. Only `launch` can cost anything."""

import io
import os
import time
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any
from urllib.parse import quote
from uuid import uuid4

from docferry.model.check import Check
from docferry.providers.pdfcraft import wire
from docferry.providers.pdfcraft.live.session import Answer, Session, Stop

_REPORT = "Put this output in a bug report."
_FIXES = {
    "key": "Check the API key, the base URL and the network.",
    "launch": "Check the account's credit, and that one of its slots is free.",
    "poll": "If it was only slow, give a longer --timeout. Another run pays for another page.",
}
_STATUSES = {
    wire.WAITING: ("waiting_for_upload",),
    wire.RUNNING: ("running",),
    wire.FINISHED: ("succeeded", "failed", "cancelled"),
}
_MOST_PAGES, _POLL_SECONDS, _RANGE_FROM = 20, 2, 10


class Unproved(Exception):
    """A check could not tell, or found something that docferry copes with."""


class Trial:
    """Each check returns what it found, or raises."""

    def __init__(self, session: Session, document: bytes, patience: float) -> None:
        self._session, self._document, self._patience = session, document, patience
        # As long as a worker's longest name, and with the same signs, but with no tag that a worker would adopt.
        self._name = f"{'docferry doctor é':_<200} [check-{os.urandom(12).hex()}].pdf"
        self._uuid = self._twin = self._path = ""

    def run(self, pay: bool) -> Iterator[Check]:
        checks: list[Callable[[], str]] = [self.key, self.errors, self.lists, self.create, self.find, self.upload]
        checks += [self.launch, self.relaunch, self.poll, self.download] if pay else []
        for number, check in enumerate(checks, 1):
            name = check.__name__
            try:
                yield Check(name, "ok", check())
            except Unproved as doubt:
                yield Check(name, "warning", str(doubt), _REPORT)
            except Stop as stop:
                left = ", ".join(each.__name__ for each in checks[number:])
                message = f"{stop} Not tried: {left}." if left else str(stop)
                yield Check(name, "failed", message, f"{_FIXES.get(name, '')} {_REPORT}".strip())
                return

    def key(self) -> str:
        self._records(self._session.api("the key's test", "GET", f"/{wire.RUNNING}/", params={"limit": 1}))
        return "The service accepts the key."

    def errors(self) -> str:
        api = self._session.api
        try:
            wrong_key = api("a wrong key", "GET", f"/{wire.RUNNING}/", key="docferry-doctor-wrong-key")
            unknown = api("an unknown task", "GET", f"/{uuid4()}")
            invalid = api("an invalid create", "POST", "", json={"input_format": "none"})
        except Stop as stop:
            raise Unproved(str(stop)) from None
        found = f"A wrong key gets {wrong_key.status}, an unknown task {unknown.status}, a bad field {invalid.status}."
        if wrong_key.status not in (401, 403) or unknown.status != 404 or not 400 <= invalid.status < 500:
            raise Unproved(f"{found} docferry expects 401 or 403, 404, and a 4xx.")
        return found

    def lists(self) -> str:
        odd = set()
        for name, statuses in _STATUSES.items():
            records = self._records(self._session.api(f"the {name} list", "GET", f"/{name}/", params={"limit": 100}))
            strays = (record.get("status") for record in records if record.get("status") not in statuses)
            odd |= {f"{self._session.word(status)} in the {name} list" for status in strays}
        if odd:
            raise Unproved(f"The lists have statuses that docferry doesn't expect there: {', '.join(sorted(odd))}.")
        return "All three lists can be read, and their first pages hold only the expected statuses."

    def create(self) -> str:
        body = {"input_format": "pdf", "input_filename": self._name}
        # The second shows the order of a list, and that its cursor works.
        first, second = (self._task(self._session.api("a create", "POST", "", json=body)) for _ in range(2))
        self._uuid, self._twin, self._path = first["uuid"], second["uuid"], f"/{quote(first['uuid'], safe='')}"
        if (status := self._read().get("status")) != "waiting_for_upload":
            raise Stop(f"A new task has the status {self._session.word(status)}.")
        if first["uuid"] == second["uuid"]:
            raise Stop("Two creates gave the same task.")
        self._observe()
        return "A new task waits for its upload."

    def find(self) -> str:
        # Pages of one record, so that a cursor is needed even on a new account.
        list(islice(self._pages("a page of one", wire.WAITING, 1), 2))
        record = self._listed("the search for the new task", wire.WAITING, self._twin)
        if record.get("input_filename") != self._name:
            raise Stop("The list doesn't give the task's name back as it was sent, so a lost task can't be found.")
        return "The waiting list has the new task, under its whole name."

    def upload(self) -> str:
        links = self._links("the upload links", "upload-urls", "put_url")
        if links.get("get_url") or not isinstance(headers := links.get("headers") or {}, dict):
            raise Stop(f"The links of a task without a file are {self._session.fields(links)}.")
        put = {"headers": {name: str(value) for name, value in headers.items()}, "content": self._document}
        sent = self._session.storage("the upload", "PUT", links["put_url"], **put)
        # If an answer was lost, it is the repeat that was refused. The links have the last word.
        stored = self._session.api("the upload links", "GET", f"{self._path}/upload-urls").get("get_url")
        if not isinstance(stored, str):
            raise Stop(f"The upload got {self._session.outcome(sent)}, and the links don't show the file.")
        with suppress(Stop):
            self._session.storage("a second PUT", "PUT", links["put_url"], **put)
        if self._fetch("the uploaded file", stored) != self._document:
            raise Stop("Storage doesn't give the uploaded file back as it was sent.")
        return "Storage takes the file without the key, and the links then show it."

    def launch(self) -> str:
        try:
            answer = self._launch("the launch")
        except Stop as stop:
            raise Stop(f"{stop} It may have been paid for.") from None
        record = answer.body if answer.ok and wire.is_record(answer.body) else self._read()
        if (record or {}).get("status") == "waiting_for_upload":
            raise Stop(f"The launch got {self._session.outcome(answer)}, and the task still waits. Nothing was paid.")
        if not answer.ok or not wire.is_record(answer.body):
            raise Unproved(f"The task started, but the launch got {self._session.outcome(answer)} and no record.")
        return "One page was launched."

    def relaunch(self) -> str:
        try:
            again = self._task(self._launch("the same launch again"))
        except Stop as stop:
            raise Unproved(str(stop)) from None
        if again["uuid"] != self._uuid:
            raise Stop("The same launch again gave another task, so a lost answer could be paid for twice.")
        return "The same launch again returns the same task."

    def poll(self) -> str:
        deadline = time.monotonic() + self._patience
        # Read after the list, so a task that still runs was running all the while.
        pages = self._pages("the watch", wire.RUNNING, 100)
        watched = any(record["uuid"] == self._uuid for page in pages for record in page)
        self._observe()
        unlisted = False
        while (record := self._read()).get("status") == "running":
            unlisted = not watched
            if time.monotonic() >= deadline:
                raise Stop(f"The page was paid for, and is still running after {self._patience:g} s.")
            time.sleep(min(_POLL_SECONDS, max(deadline - time.monotonic(), 0)))
        if record.get("status") != "succeeded":
            raise Stop(self._after_failure(record))
        if unlisted:
            raise Unproved("The task succeeded, but the running list didn't have it while it ran.")
        return "The task succeeded."

    def download(self) -> str:
        result = self._fetch("the result", self._links("the download links", "download-urls", "get_url")["get_url"])
        try:
            with zipfile.ZipFile(io.BytesIO(result)) as archive:
                archive.read("document.md")
        except zipfile.BadZipFile, zlib.error, KeyError, NotImplementedError, RuntimeError:
            raise Stop("The result isn't a ZIP with document.md.") from None
        if self._listed("the search for the finished task", wire.FINISHED).get("input_filename") != self._name:
            raise Stop("The finished list has the task under another name, so a lost payment can't be found.")
        return "The result is a ZIP with document.md, and the finished list has the task."

    def _after_failure(self, record: dict[str, Any]) -> str:
        word, error = self._session.word, record.get("error")
        code = f" ({word(error.get('code'))})" if isinstance(error, dict) else ""
        found = f"The task ended as {word(record.get('status'))}{code}."
        if record.get("refund_status") != "available":
            return found
        self._session.api("the refund", "POST", f"{self._path}/refund")
        return f"{found} A refund was asked for, and its status is {word(self._read().get('refund_status'))}."

    def _observe(self) -> None:
        # Nothing depends on the answer, so a failure is only reported.
        with suppress(Stop):
            self._session.api("an observation", "GET", f"{self._path}/observation")

    def _launch(self, request: str) -> Answer:
        return self._session.api(request, "POST", f"{self._path}/launch", json={"output_format": "markdown"})

    def _read(self) -> dict[str, Any]:
        return self._task(self._session.api("the task", "GET", self._path))

    def _links(self, request: str, action: str, needed: str) -> dict[str, Any]:
        answer = self._session.api(request, "GET", f"{self._path}/{action}")
        return self._expect(answer, isinstance(answer.get(needed), str), f"a {needed}")

    def _fetch(self, request: str, url: str) -> bytes:
        plain = {"Accept-Encoding": "identity"}
        whole = self._session.storage(request, "GET", url, headers=plain)
        if not whole.ok:
            raise Stop(f"The request for {request} got {self._session.outcome(whole)}.")
        ranged = plain | {"Range": f"bytes={_RANGE_FROM}-"}
        part = self._session.storage(f"a range of {request}", "GET", url, headers=ranged)
        if part.status == 206 and part.response.content != whole.response.content[_RANGE_FROM:]:
            raise Stop(f"A range of {request} has other bytes than were asked for.")
        return whole.response.content

    def _listed(self, request: str, name: str, *others: str) -> dict[str, Any]:
        """The task's record in a list, which must have those others too."""
        read = 0
        records: dict[str, dict[str, Any]] = {}
        for page in self._pages(request, name, 100):
            read += 1
            records |= {record["uuid"]: record for record in page}
            if records.keys() >= {self._uuid, *others}:
                return records[self._uuid]
        if read == _MOST_PAGES:
            raise Unproved(f"The task isn't in the first {read} pages of the {name} list. No more were read.")
        raise Stop(f"The {name} list doesn't have the task.")

    def _pages(self, request: str, name: str, limit: int) -> Iterator[list[dict[str, Any]]]:
        query: dict[str, Any] = {"limit": limit}
        earlier = None
        for _ in range(_MOST_PAGES):
            answer = self._session.api(request, "GET", f"/{name}/", params=query)
            if (records := self._records(answer)) and records == earlier:
                raise Stop(f"The {name} list's cursor leads to the same page again.")
            yield records
            if not answer.get("next_cursor"):
                return
            query["cursor"], earlier = answer.get("next_cursor"), records

    def _records(self, answer: Answer) -> list[dict[str, Any]]:
        self._expect(answer, answer.records is not None, "a list of tasks")
        return answer.records or []

    def _task(self, answer: Answer) -> dict[str, Any]:
        return self._expect(answer, wire.is_record(answer.body), "a task's record")

    def _expect(self, answer: Answer, sound: bool, what: str) -> dict[str, Any]:
        if not answer.ok or not sound:
            raise Stop(f"The request for {answer.request} got {self._session.outcome(answer)}, and not {what}.")
        return answer.body or {}
