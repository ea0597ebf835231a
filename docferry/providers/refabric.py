"""Refabric's Task APIs. There is nothing to create or upload, and the submit, which holds the money, is the launch.

This follows the vendor's page on reliability and has not been run against the live service.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, BinaryIO
from urllib.parse import quote

import httpx

from docferry.conversion import Conversion, RemoteTask, TaskGone, TaskState, Trouble
from docferry.errors import ConfigurationError, DocferryError
from docferry.model.account import Account
from docferry.model.job import ErrorShape, JobRecord
from docferry.providers.base import DirectProvider, idempotency_key
from docferry.providers.http import Http, HttpTrouble, json_object, json_value, quick_tries, unexpected_answer

# Everything that the vendor's page leaves open is between these lines. docs/providers.md has the same as a table.
# ---------------------------------------------------------------------------------------------------------------------
READ_PATH = "/v1/jobs/{job_id}"
LIFECYCLE: dict[str, TaskState] = {
    "queued": "running",
    "running": "running",
    "succeeded": "succeeded",
    "failed": "failed",
    "cancelled": "failed",
}
# A job that was cancelled after delivering a part has a result. This field tells it from a proxy's JSON.
SUMMARY = "summary"
TIMEOUT_UNITS_PER_SECOND = 1
# Where a webhook's event may name its job.
EVENT_JOB_ID = (("job_id",), ("data", "job_id"), ("job", "job_id"))
# No answer can show whether an Idempotency-Key is remembered for ever, and under all of an account's API keys.
# These can be contradicted, and then their words go into the job's error.
ASSUMPTIONS = {
    "submit_answer": "a submit is a POST of the input as JSON, answered with a JSON object that has `job_id`",
    "read_path": f"a job is read with GET {READ_PATH}",
    "lifecycle": f"a job's `lifecycle` is one of {', '.join(LIFECYCLE)}",
}
# ---------------------------------------------------------------------------------------------------------------------

CONTRADICTED = "assumption_contradicted"


class Refabric(DirectProvider):
    # A 404 may be a proxy's, or mean that READ_PATH is wrong.
    gone_statuses = ()

    def __init__(self, account: Account, http: Http) -> None:
        if not account.auth_header:
            setting = f"DOCFERRY_ACCOUNTS__{account.name.upper()}__AUTH_HEADER"
            raise ConfigurationError(f"Set {setting} to the name of the header that carries the key.", field=setting)
        http.retried_statuses = (429, 500, 502, 503, 504)
        self._http = http
        self._headers = {account.auth_header: str(account.api_key), "Accept": "application/json"}
        self._get = partial(http.request, "GET", headers=self._headers)

    def launch(self, job: JobRecord, conversion: Conversion, seconds_left: float | None) -> RemoteTask:
        assert job.task is not None
        path, body = job.task["path"], job.task["input"].encode()
        headers = {"Idempotency-Key": idempotency_key(conversion), "Content-Type": "application/json"}
        if seconds_left is not None:
            headers["X-Refabric-Start-Timeout"] = str(max(int(seconds_left * TIMEOUT_UNITS_PER_SECOND), 1))
        try:
            answer = json_object(self._http.request("POST", path, self._headers | headers, body=body))
        except HttpTrouble as trouble:
            raise self._classify_submit(trouble, conversion) from None
        job_id = answer.get("job_id")
        if isinstance(job_id, str | int) and job_id != "":
            # Even if it has ended: only a read is sure to hold its error.
            return RemoteTask(str(job_id), "running")
        error = _contradiction("submit_answer", f"the answer has only {self._http.scrub(sorted(answer))}")
        if (job.trouble and job.trouble.code) != CONTRADICTED:
            # Once, it may be a proxy's.
            raise Trouble(error, "job")
        return RemoteTask("", "failed", error.to_dict(), inconclusive=True)

    def _classify_submit(self, trouble: HttpTrouble, conversion: Conversion) -> Trouble:
        if trouble.status == 403 and trouble.explained and trouble.scope == "key" and self._reachable():
            # The API key works, so it is this task that is forbidden.
            return trouble.with_scope("final")
        if trouble.scope == "final" and conversion.in_doubt and not trouble.explained:
            # An earlier submit may be running, and a proxy's page is no reason to give it up.
            return trouble.with_scope("service")
        return replace(trouble, refused=True) if trouble.scope == "final" else trouble

    def read(self, remote_id: str) -> RemoteTask:
        # A job is stopped for a contradiction only if it comes twice.
        return _asked_twice_if(lambda task: task.inconclusive, lambda: self._read(remote_id))

    def _read(self, remote_id: str) -> RemoteTask:
        try:
            record = self._record(remote_id)
        except HttpTrouble as trouble:
            if trouble.scope != "final" or not self._reachable():
                raise
            seen = f"reading job {remote_id} got: {trouble.error.message.rstrip('.')} ({trouble.error.code})"
            return RemoteTask(remote_id, "failed", _contradiction("read_path", seen).to_dict(), inconclusive=True)
        lifecycle = str(record.get("lifecycle"))
        if lifecycle not in LIFECYCLE:
            seen = f"job {remote_id} has {self._http.scrub(repr(record.get('lifecycle')))[:80]}"
            return RemoteTask(remote_id, "failed", _contradiction("lifecycle", seen).to_dict(), inconclusive=True)
        if LIFECYCLE[lifecycle] != "failed":
            return RemoteTask(remote_id, LIFECYCLE[lifecycle])
        if lifecycle == "cancelled" and self._has_part(remote_id):
            message = "The job was cancelled at the service. The result is the part that it had delivered by then."
            return RemoteTask(remote_id, "succeeded", DocferryError(message, code="task_cancelled").to_dict())
        error = self._shape(record.get("error") or f"The service reports the job as {lifecycle}.", f"task_{lifecycle}")
        # Another generation would override whoever cancelled it, or start after the deadline.
        try_again = error["retryable"] and lifecycle == "failed" and error["code"] != "start_timeout"
        return RemoteTask(remote_id, "failed", error, try_again=try_again)

    def _has_part(self, remote_id: str) -> bool:
        """Whether a cancelled job delivered anything, and so was charged. Raises until the service itself has said."""
        try:
            result = json_value(self._result(remote_id))
        except HttpTrouble as trouble:
            if _is_last_word(trouble):
                return False
            if trouble.scope == "final":
                raise trouble.with_scope("job") from None
            raise
        if _at(result, SUMMARY) is None:
            # One job's odd result must not hold up the account.
            raise Trouble(unexpected_answer(f"a cancelled job's result with a `{SUMMARY}`").error, "job")
        return True

    def download(self, remote_id: str, file: BinaryIO) -> Sequence[ErrorShape]:
        def attempt() -> tuple[bytes, Any]:
            response = self._result(remote_id)
            return response.content, json_value(response)

        try:
            # The shape is unknown, so only a second look can tell a result from a proxy's JSON.
            content, result = _asked_twice_if(lambda answer: _at(answer[1], SUMMARY) is None, attempt)
        except HttpTrouble as trouble:
            if trouble.status in (404, 410) and _is_last_word(trouble):
                raise TaskGone from None
            raise
        file.write(content)
        warnings = _at(result, SUMMARY, "warnings") or []
        return [self._shape(each, "warning") for each in (warnings if isinstance(warnings, list) else [warnings])]

    def running(self, ours: Sequence[str]) -> Mapping[str, str]:
        # The list's shape is unknown, so each job is read by its id. Without any, this is the test of an API key.
        if not ours:
            self._reachable()
        return {remote_id: remote_id for remote_id in ours if self._is_running(remote_id)}

    def _is_running(self, remote_id: str) -> bool:
        try:
            return LIFECYCLE.get(str(self._record(remote_id).get("lifecycle"))) == "running"
        except Trouble as trouble:
            if trouble.concerns_account or trouble.error.code == "network_error":
                raise
            # One job's trouble is for its own poll to deal with, and holds up no other.
            return False

    def observe(self, remote_id: str) -> Mapping[str, Any]:
        return dict(self._http.redact(self._record(remote_id)))

    def _record(self, remote_id: str) -> dict[str, Any]:
        return json_object(self._get(READ_PATH.format(job_id=quote(remote_id, safe=""))))

    def _result(self, remote_id: str) -> httpx.Response:
        return self._get(f"/v1/jobs/{quote(remote_id, safe='')}/result")

    def _reachable(self) -> bool:
        """Whether the one free request that the page documents works. Raises for a bad API key or passing trouble."""
        try:
            self._get("/v1/jobs")
        except HttpTrouble as trouble:
            if trouble.scope != "final":
                raise
            return False
        return True

    def _shape(self, said: Any, code: str) -> dict[str, Any]:
        """An error or a warning in docferry's one shape, whatever shape it came in."""
        known = said if isinstance(said, dict) else {"message": said}
        return self._http.error_of(known, json.dumps(said), code, known.get("retryable") is True).to_dict()


def read_event(event: Any) -> tuple[str, str] | None:
    """A webhook event's own id and its job's, if it has both."""
    job_id = next((found for path in EVENT_JOB_ID if (found := _at(event, *path))), None)
    ids = (_at(event, "id"), job_id)
    usable = all(isinstance(each, str | int) and str(each).isprintable() and len(str(each)) <= 200 for each in ids)
    return (str(ids[0]), str(ids[1])) if usable else None


def _asked_twice_if[T](doubtful: Callable[[T], bool], ask: Callable[[], T]) -> T:
    answer = quick_tries(ask)
    return quick_tries(ask) if doubtful(answer) else answer


def _is_last_word(trouble: HttpTrouble) -> bool:
    """Whether the service itself, and no proxy, says that asking again won't help."""
    return trouble.explained and trouble.scope == "final"


def _at(value: Any, *path: str) -> Any:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def _contradiction(name: str, seen: str) -> DocferryError:
    return DocferryError(
        f"docferry assumes that {ASSUMPTIONS[name]} (assumption `{name}` in docs/providers.md), but {seen}. "
        "The job may be running there, and charged. It is not submitted as a new one.",
        code=CONTRADICTED,
    )
