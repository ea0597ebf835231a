"""A provider for docling-serve, a conversion server that you run yourself."""

import json
import os

from docferry.conversion import RemoteTask
from docferry.model.accepts import Accepts
from docferry.providers.base import DocumentProvider
from docferry.providers.http import json_object, unexpected_answer

FORM = {"pipeline": "standard", "target_type": "zip", "image_export_mode": "referenced"}


class Docling(DocumentProvider):
    accepts = Accepts({"pdf": None}, to=["markdown"], options=[])
    free = True

    def __init__(self, account, http):
        self.http, self.headers = http, {"X-Api-Key": account.api_key}
        self.form = FORM | json.loads(os.environ.get("DOCLING_OPTIONS", "{}"))

    def launch(self, job, conversion, seconds_left):
        files = {"files": ("source.pdf", conversion.source)}
        response = self.http.request("POST", "/v1/convert/file/async", self.headers, form=self.form, files=files)
        return self.task_of(response)

    def read(self, remote_id):
        return self.task_of(self.http.request("GET", f"/v1/status/poll/{remote_id}", self.headers))

    def download(self, remote_id, file):
        file.write(self.http.request("GET", f"/v1/result/{remote_id}", self.headers).content)
        return []  # warnings

    def task_of(self, response):
        match json_object(response):
            case {"task_id": task_id, "task_status": "pending" | "started"}:
                return RemoteTask(task_id, "running")
            case {"task_id": task_id, "task_status": "success" | "partial_success"}:
                return RemoteTask(task_id, "succeeded")
            case {"task_id": task_id, "task_status": "failure" | "skipped" as status, "error_message": message}:
                error = {"code": "task_failed", "message": self.http.scrub(message or status), "retryable": False}
                return RemoteTask(task_id, "failed", error)
        raise unexpected_answer("a task")
