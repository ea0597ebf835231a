"""The endpoints. Where the vendor's page is silent, paths and shapes are the sandbox's own."""

import json
from typing import Any

from pydantic import ValidationError

from docferry.sandbox.refabric.jobs import Jobs, Script
from docferry.sandbox.reports import RefabricJob
from docferry.sandbox.server.call import Call
from docferry.sandbox.server.gateway import Gateway, Host
from docferry.sandbox.server.reply import Reply, RequestError, json_reply


class Api(Host):
    gateway_statuses = (429, 500, 502, 503, 504)

    def __init__(self, jobs: Jobs) -> None:
        self._jobs = jobs

    def mount(self, gateway: Gateway) -> None:
        gateway.add(self, "refabric_submit", "POST", "/refabric/v1/tasks/{task:path}", self.submit)
        gateway.add(self, "refabric_list", "GET", "/refabric/v1/jobs", self.listing)
        gateway.add(self, "refabric_read", "GET", "/refabric/v1/jobs/{job_id}", self.read)
        gateway.add(self, "refabric_result", "GET", "/refabric/v1/jobs/{job_id}/result", self.result)

    def identify(self, call: Call) -> None:
        call.entry.uuid = call.request.path_params.get("job_id")
        call.entry.input_filename = call.request.path_params.get("task")

    def word(self, refusal: RequestError) -> Reply:
        retryable = refusal.status in self.gateway_statuses if refusal.retryable is None else refusal.retryable
        error = {"code": refusal.code, "message": refusal.message, "retryable": retryable, "field": refusal.field}
        return json_reply({"error": error}, refusal.status)

    async def submit(self, call: Call) -> Reply:
        user, headers = self._user(call), call.request.headers
        timeout = headers.get("x-refabric-start-timeout")
        if timeout is not None and not (timeout.isdecimal() and int(timeout) > 0):
            message = "Give whole seconds, 1 or more."
            raise RequestError(400, "invalid_header", message, field="X-Refabric-Start-Timeout")
        path, key = f"/v1/tasks/{call.request.path_params['task']}", headers.get("idempotency-key")
        try:
            job = self._jobs.submit(user, path, json.loads(call.body), key, int(timeout) if timeout else None)
        except ValidationError as error:
            first = error.errors()[0]
            raise RequestError(422, "invalid_input", f"{first['msg']}.", field=str(first["loc"][0])) from None
        except ValueError:
            raise RequestError(400, "invalid_json", "The body isn't JSON.") from None
        call.entry.uuid = job.job_id
        return json_reply(_record(job), 202)

    async def listing(self, call: Call) -> Reply:
        return json_reply({"jobs": [_record(job) for job in reversed(self._jobs.of(self._user(call))[-100:])]})

    async def read(self, call: Call) -> Reply:
        return json_reply(_record(self._job(call)))

    async def result(self, call: Call) -> Reply:
        job = self._job(call)
        if not job.charged:
            raise RequestError(409, "no_result", f"The job is {job.lifecycle}.", retryable=job.held > 0)
        warnings = [
            {"code": "output_missing", "message": f"Output {number + 1} was not made."}
            for number in range(job.charged, Script.of(job.input).outputs)
        ]
        outputs = [f"Sandbox output {number + 1}" for number in range(job.charged)]
        summary = {"charged": job.charged, "warnings": warnings}
        return json_reply({"job_id": job.job_id, "input": job.input, "outputs": outputs, "summary": summary})

    def _job(self, call: Call) -> RefabricJob:
        return self._jobs.get(self._user(call), call.request.path_params["job_id"])

    def _user(self, call: Call) -> str:
        if user := self._jobs.state.options.user_of(call.request.headers.get("x-sandbox-key", "")):
            return user
        raise RequestError(401, "unauthorized", "Send a known key as X-Sandbox-Key.")


def _record(job: RefabricJob) -> dict[str, Any]:
    return {"job_id": job.job_id, "lifecycle": Script.of(job.input).lifecycle or job.lifecycle, "error": job.error}
