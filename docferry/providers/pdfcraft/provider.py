"""PDF Craft's requests, and how to recover when one is in doubt."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, BinaryIO
from urllib.parse import quote

from docferry.conversion import Conversion, RemoteTask, TaskGone, Trouble
from docferry.errors import DocferryError
from docferry.model.accepts import DOCUMENTS
from docferry.model.account import Account
from docferry.model.job import ErrorShape, JobRecord
from docferry.providers import transfer
from docferry.providers.base import SourceReader
from docferry.providers.http import Http, HttpTrouble, json_object, quick_tries, unexpected_answer
from docferry.providers.pdfcraft import wire

_LISTS = (wire.WAITING, wire.RUNNING, wire.FINISHED)  # The way that tasks move, so that none overtakes the reader.
_PREFERENCE = ("created", "failed", "running", "succeeded")


class PdfCraft:
    accepts = DOCUMENTS

    def __init__(self, account: Account, http: Http) -> None:
        self._http = http
        self._headers = {"Authorization": f"Bearer {account.api_key}", "Accept": "application/json"}

    def create(self, job: JobRecord, conversion: Conversion) -> RemoteTask:
        body = {"input_format": job.format, "input_filename": wire.tagged_name(job, conversion)}
        return self._task(json_object(self._http.request("POST", "/transforms", self._headers, body=body)))

    def find(self, conversion: Conversion) -> str | None:
        tag = (conversion.id, conversion.generation)
        matches = (record for record in self._list(wire.WAITING) if wire.tag_of(record) == tag)
        return next((self._task(record).remote_id for record in matches), None)

    def upload(self, job: JobRecord, conversion: Conversion, source: SourceReader) -> None:
        remote_id = str(conversion.remote_id)

        def attempt() -> None:
            links = self._about(remote_id, "GET", "/upload-urls")
            if links.get("get_url"):
                return
            url, headers = links.get("put_url"), links.get("headers") or {}
            if not isinstance(url, str) or not isinstance(headers, dict):
                raise unexpected_answer("a set of upload links")
            headers = {name: str(value) for name, value in headers.items()}
            if not transfer.put(self._http.storage, url, headers, job.size, source()) and not self._has_file(remote_id):
                raise transfer.failure("answered, but the file didn't arrive")

        try:
            quick_tries(attempt)
        except Trouble as trouble:
            # A task that was cancelled meanwhile takes no file. The launch step reports how it ended.
            if trouble.scope not in ("job", "final") or self.read(remote_id).state == "created":
                raise

    def _has_file(self, remote_id: str) -> bool:
        return bool(self._about(remote_id, "GET", "/upload-urls").get("get_url"))

    def launch(self, job: JobRecord, conversion: Conversion, seconds_left: float | None) -> RemoteTask:
        remote_id = str(conversion.remote_id)
        try:
            task = self._task(self._about(remote_id, "POST", "/launch", wire.launch_body(job.parameters)))
        except HttpTrouble as answer:
            return self._after_refused_launch(job, remote_id, answer)
        if task.state == "created":
            raise unexpected_answer("a launched task")
        return task

    def _after_refused_launch(self, job: JobRecord, remote_id: str, answer: HttpTrouble) -> RemoteTask:
        full = Trouble(answer.error, "slots", refused=True)
        if answer.error.code == "TRANSFORM_CONCURRENCY_LIMIT":
            raise full
        if answer.scope != "final":
            raise answer
        # The job fails on this, so first make sure that nothing is running for it.
        try:
            record = quick_tries(lambda: self._about(remote_id, "GET"))
        except Trouble as trouble:
            # That this read was refused says nothing of the launch.
            raise replace(trouble, refused=False) from None
        task = self._task(record)
        if task.state == "created":
            raise full if answer.error.code in ("http_409", "409") else replace(answer, refused=True)
        asked, launched = wire.launch_body(job.parameters), record.get("parameters") or {}
        if any(launched.get(name) not in (None, asked.get(name)) for name in ("output_format", "target_language")):
            raise answer
        return task

    def read(self, remote_id: str) -> RemoteTask:
        return quick_tries(lambda: self._task(self._about(remote_id, "GET")))

    def download(self, remote_id: str, file: BinaryIO) -> Sequence[ErrorShape]:
        def attempt() -> None:
            url = self._about(remote_id, "GET", "/download-urls").get("get_url")
            if not isinstance(url, str):
                raise unexpected_answer("a set of download links")
            transfer.get(self._http.storage, url, file)

        while True:
            had = file.tell()
            try:
                quick_tries(attempt)
                return ()
            except Trouble as trouble:
                # The next step would start from nothing, so a download that is getting somewhere goes on.
                if trouble.scope != "job" or trouble.retry_after or file.tell() <= had:
                    raise

    def running(self, ours: Sequence[str]) -> Mapping[str, str]:
        # No quick tries: the next watch is the next try, at a pace that the service can bear.
        return {record["uuid"]: self._name(record) for record in self._list(wire.RUNNING, retry=False)}

    def survey(self) -> tuple[Mapping[str, tuple[int, RemoteTask]], Mapping[str, str]]:
        best: dict[str, tuple[int, RemoteTask]] = {}
        running: dict[str, str] = {}
        for name in _LISTS:
            for record in self._list(name):
                if name == wire.RUNNING:
                    running[record["uuid"]] = self._name(record)
                elif name == wire.FINISHED:
                    running.pop(record["uuid"], None)
                if tag := wire.tag_of(record):
                    found = (tag[1], self._task(record))
                    if tag[0] not in best or self._outranks(found, best[tag[0]]):
                        best[tag[0]] = found
        return best, running

    def _outranks(self, found: tuple[int, RemoteTask], known: tuple[int, RemoteTask]) -> bool:
        (generation, task), (known_generation, known_task) = found, known
        if generation != known_generation:
            return generation > known_generation
        if task.remote_id == known_task.remote_id:
            return True
        if task.state != known_task.state or task.state != "created":
            return _PREFERENCE.index(task.state) > _PREFERENCE.index(known_task.state)
        # A lost create leaves an empty twin. Only the one with the file can have a launch on its way.
        try:
            return quick_tries(lambda: self._has_file(task.remote_id))
        except TaskGone:
            return False

    def refund(self, remote_id: str) -> None:
        # The answer's shape is unknown, so the record is what counts.
        if self.read(remote_id).refund == "available":
            self._http.request("POST", f"/transforms/{quote(remote_id, safe='')}/refund", self._headers)
            if self.read(remote_id).refund == "available":
                raise Trouble(DocferryError("The refund isn't on the task's record yet.", retryable=True), "job")

    def observe(self, remote_id: str) -> Mapping[str, Any]:
        return dict(self._http.redact(self._about(remote_id, "GET", "/observation")))

    def _about(self, remote_id: str, method: str, action: str = "", body: Any = None) -> dict[str, Any]:
        path = f"/transforms/{quote(remote_id, safe='')}"
        try:
            return json_object(self._http.request(method, path + action, self._headers, body=body))
        except HttpTrouble as answer:
            if answer.status != 404:
                raise
            if self._is_gone(remote_id, path):
                raise TaskGone from None
            raise answer.with_scope("service") from None

    def _is_gone(self, remote_id: str, path: str) -> bool:
        """A proxy or a wrong URL can answer 404 too. Only the real API can also list its tasks without this one."""
        unlisted = False
        try:
            if unlisted := not any(record["uuid"] == remote_id for name in _LISTS for record in self._list(name)):
                # Paging can miss a task while others leave the lists, so the task itself has the last word.
                self._http.request("GET", path, self._headers)
        except Trouble as trouble:
            if trouble.concerns_account:
                raise
            return unlisted and isinstance(trouble, HttpTrouble) and trouble.status == 404
        return False

    def _list(self, name: str, retry: bool = True) -> Iterator[dict[str, Any]]:
        query: dict[str, Any] = {"limit": 100}
        seen: set[tuple[str, ...]] = set()
        while True:
            read_page = partial(self._page, name, query)
            page = quick_tries(read_page) if retry else read_page()
            yield from page["transforms"]
            if not page.get("next_cursor"):
                return
            mark = (str(page["next_cursor"]), *(record["uuid"] for record in page["transforms"]))
            if mark in seen:
                raise unexpected_answer("a list that ends")
            seen.add(mark)
            query["cursor"] = page["next_cursor"]

    def _page(self, name: str, query: Mapping[str, Any]) -> dict[str, Any]:
        try:
            page = json_object(self._http.request("GET", f"/transforms/{name}/", self._headers, query=query))
        except HttpTrouble as answer:
            # No job is at fault, so none may fail. Lists always exist, so a 404 is a proxy's or a wrong base URL's.
            scope = "service" if answer.scope == "final" else answer.scope
            raise answer.with_scope(scope, "http_404" if answer.status == 404 else None) from None
        records = page.get("transforms")
        if not isinstance(records, list) or not all(map(wire.is_record, records)):
            raise unexpected_answer("a list of tasks")
        return page

    def _name(self, record: dict[str, Any]) -> str:
        return self._http.scrub(record.get("input_filename") or "")

    def _task(self, record: Any) -> RemoteTask:
        return wire.task_of(record, self._http.scrub)
