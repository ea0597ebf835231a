"""A provider for tasks, as the guide of an earlier release showed it."""

from docferry.conversion import RemoteTask
from docferry.providers.base import DirectProvider, idempotency_key
from docferry.providers.http import json_object, unexpected_answer


class Acme(DirectProvider):
    def __init__(self, account, http):
        self.http, self.headers = http, {account.auth_header: account.api_key}

    def launch(self, job, conversion, seconds_left):
        headers = self.headers | {"Idempotency-Key": idempotency_key(conversion), "Content-Type": "application/json"}
        return self.task_of(self.http.request("POST", job.task["path"], headers, body=job.task["input"].encode()))

    def read(self, remote_id):
        return self.task_of(self.http.request("GET", f"/v1/jobs/{remote_id}", self.headers))

    def download(self, remote_id, file):
        file.write(self.http.request("GET", f"/v1/jobs/{remote_id}/result", self.headers).content)
        return []  # warnings

    def task_of(self, response):
        match json_object(response):
            case {"job_id": job_id, "lifecycle": "queued" | "running"}:
                return RemoteTask(job_id, "running")
            case {"job_id": job_id, "lifecycle": "succeeded"}:
                return RemoteTask(job_id, "succeeded")
            case {"job_id": job_id, "error": {"code": code, "message": message}}:
                error = {"code": code, "message": self.http.scrub(message), "retryable": False}
                return RemoteTask(job_id, "failed", error)
        raise unexpected_answer("a job")
