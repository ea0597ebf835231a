"""PDF Craft's requests, and how to recover when one is in doubt."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, BinaryIO
from urllib.parse import quote

from docferry.conversion import Conversion, FoundTask, RemoteTask, SourceReader, SurveyPage, TaskGone, Trouble
from docferry.errors import DocferryError
from docferry.model.accepts import DOCUMENTS
from docferry.model.account import Account
from docferry.model.job import ErrorShape, JobRecord
from docferry.providers import transfer
from docferry.providers.base import EarlierFindings, Provider
from docferry.providers.http import Http, HttpTrouble, json_object, quick_tries, unexpected_answer
from docferry.providers.pdfcraft import wire
from docferry.providers.pdfcraft.lists import Lists, Position

_LISTS = (wire.WAITING, wire.RUNNING, wire.FINISHED)  # The way that tasks move, so that none overtakes the reader.
_PREFERENCE = ("created", "failed", "running", "succeeded")
_PAGES_FOR_A_404 = 2


class PdfCraft(Provider):
    accepts = DOCUMENTS

    def __init__(self, account: Account, http: Http) -> None:
        self._http = http
        self._headers = {"Authorization": f"Bearer {account.api_key}", "Accept": "application/json"}
        self._lists = Lists(http, self._headers)

    def create(self, job: JobRecord, conversion: Conversion) -> RemoteTask:
        return self._create(job.format, wire.tagged_name(job, conversion))

    def _create(self, input_format: str, name: str) -> RemoteTask:
        body = {"input_format": input_format, "input_filename": name}
        return self._task(json_object(self._http.request("POST", "/transforms", self._headers, body=body)))

    def find(self, conversion: Conversion) -> str | None:
        tag = (conversion.id, conversion.generation)
        tagged = (record["uuid"] for record in self._lists.records(wire.WAITING) if wire.tag_of(record) == tag)
        return next(tagged, None)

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
        records = self._lists.records(wire.RUNNING, retry=False)
        return {record["uuid"]: self._http.scrub(record.get("input_filename") or "") for record in records}

    def survey(self) -> tuple[Mapping[str, FoundTask], Mapping[str, str]]:
        found: dict[str, FoundTask] = {}
        cursor = None
        while True:
            page = self.survey_page(cursor, lambda among: found)
            found.update(page.found)
            if not (cursor := page.cursor):
                return found, self.running(())

    def survey_page(self, cursor: str | None, earlier: EarlierFindings) -> SurveyPage:
        position = Position.load(cursor) if cursor else Position(_LISTS[0])
        page = quick_tries(partial(self._lists.page, position))
        ours = [(tag, record) for record in page.records if (tag := wire.tag_of(record))]
        best = dict(earlier([conversion for (conversion, _), _ in ours]))
        for (conversion, generation), record in ours:
            found = (generation, wire.listed_task(record, position.name, self._http.scrub))
            if conversion not in best or self._outranks(found, best[conversion]):
                best[conversion] = found
        following = page.following or next(map(Position, _LISTS[_LISTS.index(position.name) + 1 :]), None)
        return SurveyPage(best, len(page.records), following.dump() if following else None)

    def _outranks(self, found: FoundTask, known: FoundTask) -> bool:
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
            self._http.request("POST", f"{_path(remote_id)}/refund", self._headers)
            if self.read(remote_id).refund == "available":
                raise Trouble(DocferryError("The refund isn't on the task's record yet.", retryable=True), "job")

    def observe(self, remote_id: str) -> Mapping[str, Any]:
        return dict(self._http.redact(self._about(remote_id, "GET", "/observation")))

    def _about(self, remote_id: str, method: str, action: str = "", body: Any = None) -> dict[str, Any]:
        try:
            return json_object(self._http.request(method, _path(remote_id) + action, self._headers, body=body))
        except HttpTrouble as answer:
            if answer.status != 404:
                raise
            try:
                if self._is_gone(remote_id):
                    raise TaskGone from None
            except Trouble as trouble:
                if trouble.concerns_account:
                    raise
            raise answer.with_scope("service") from None

    def _is_gone(self, remote_id: str) -> bool:
        """A proxy or a wrong URL can answer 404 too. Only the real API can also list its tasks without this one."""
        witness, seen_all = None, True
        for name in _LISTS:
            for number, page in enumerate(self._lists.pages(name), 1):
                listed = [record["uuid"] for record in page.records]
                if remote_id in listed:
                    return False
                witness = listed[-1] if listed else witness
                cut_short = name != wire.RUNNING and number >= _PAGES_FOR_A_404 and page.following is not None
                seen_all = seen_all and not cut_short and not page.bare
                if cut_short:
                    break
        # Paging can miss a task while others leave the lists, so the task itself has the last word.
        return (seen_all or self._is_alone_in_missing(remote_id, witness)) and self._answers_404(_path(remote_id))

    def _is_alone_in_missing(self, remote_id: str, witness: str | None) -> bool:
        """For lists that are too long to read, or prove nothing: a second route lacks it, and another task reads."""
        if not self._answers_404(f"{_path(remote_id)}/observation"):
            return False
        # An empty task is free, and is listed for the next look.
        witness = witness or self._create("pdf", "docferry-check.pdf").remote_id
        return json_object(self._http.request("GET", _path(witness), self._headers)).get("uuid") == witness

    def _answers_404(self, path: str) -> bool:
        try:
            self._http.request("GET", path, self._headers)
        except HttpTrouble as answer:
            if answer.status != 404:
                raise
            return True
        return False

    def _task(self, record: Any) -> RemoteTask:
        return wire.task_of(record, self._http.scrub)


def _path(remote_id: str) -> str:
    return f"/transforms/{quote(remote_id, safe='')}"
