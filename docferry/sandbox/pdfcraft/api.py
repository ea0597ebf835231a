"""The Transform API's endpoints."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from docferry.sandbox.pdfcraft import bodies
from docferry.sandbox.pdfcraft.links import Links
from docferry.sandbox.pdfcraft.service import Service
from docferry.sandbox.pdfcraft.storage import upload_headers
from docferry.sandbox.pdfcraft.task import Task
from docferry.sandbox.server.call import Call
from docferry.sandbox.server.gateway import Gateway, Host
from docferry.sandbox.server.reply import Reply, RequestError, json_reply

Answer = dict[str, Any]
Action = Callable[[Call], Answer]


class Api(Host):
    def __init__(self, service: Service, links: Links) -> None:
        self._service = service
        self._links = links

    def mount(self, gateway: Gateway) -> None:
        endpoints: list[tuple[str, str, str, Action]] = [
            ("create", "POST", "", self.create),
            ("list_waiting", "GET", "/waiting-for-upload/", partial(self.page, "waiting")),
            ("list_running", "GET", "/running/", partial(self.page, "running")),
            ("list_finished", "GET", "/finished/", partial(self.page, "finished")),
            ("read", "GET", "/{uuid}", self.read),
            ("rename", "PATCH", "/{uuid}", self.rename),
            ("upload_urls", "GET", "/{uuid}/upload-urls", self.upload_urls),
            ("launch", "POST", "/{uuid}/launch", self.launch),
            ("download_urls", "GET", "/{uuid}/download-urls", self.download_urls),
            ("observation", "GET", "/{uuid}/observation", self.observation),
            ("notification", "PATCH", "/{uuid}/notification", self.notification),
            ("refund", "POST", "/{uuid}/refund", self.refund),
        ]
        for operation, method, path, action in endpoints:
            gateway.add(self, operation, method, f"/v1/pcc-api/transforms{path}", partial(self._answer, action))

    def identify(self, call: Call) -> None:
        entry = call.entry
        entry.uuid = call.request.path_params.get("uuid")
        if entry.uuid and (task := self._service.store.find(entry.uuid)):
            entry.input_filename = task.input_filename
        elif entry.operation == "create":
            with suppress(RequestError):
                entry.input_filename = bodies.Create.read(call.body).input_filename

    def word(self, refusal: RequestError) -> Reply:
        error: Answer = {"code": refusal.code, "message": refusal.message}
        if refusal.retryable is not None:
            error["retryable"] = refusal.retryable
        envelopes: dict[str, Answer] = {
            "nested": {"error": error},
            "top-level": error,
            "detail": {"detail": refusal.message},
            "bare": {},
        }
        return json_reply(envelopes[self._service.state.options.error_envelope], refusal.status)

    def create(self, call: Call) -> Answer:
        user, body = self._user(call), bodies.Create.read(call.body)
        task = self._service.create(user, body.input_format, body.input_filename)
        call.entry.uuid = task.uuid
        return task.record()

    def page(self, listing: str, call: Call) -> Answer:
        user, query = self._user(call), bodies.ListQuery.read(dict(call.request.query_params))
        options = self._service.state.options
        size = min(query.limit, options.page_size)
        tasks, cursor = self._service.store.page(user, listing, options.list_order, size, query.cursor)
        call.entry.listed = [task.uuid for task in tasks]
        answer: Answer = (
            {"transforms": [task.record() for task in tasks]} if tasks or not options.bare_empty_lists else {}
        )
        return answer | {"next_cursor": cursor} if cursor else answer

    def read(self, call: Call) -> Answer:
        return self._task(call).record()

    def rename(self, call: Call) -> Answer:
        task = self._task(call)
        task.input_filename = bodies.Rename.read(call.body).input_filename
        self._service.store.save(task)
        return task.record()

    def upload_urls(self, call: Call) -> Answer:
        task = self._task(call)
        if task.uploaded or task.stranger:
            return self._links.for_reading(call.request, task.uuid, "source")
        return {"put_url": self._links.make(call.request, "PUT", task.uuid, "source"), "headers": upload_headers(task)}

    def launch(self, call: Call) -> Answer:
        task = self._task(call)
        self._service.launch(task, bodies.Launch.read(call.body).normalized(task.input_format))
        return task.record()

    def download_urls(self, call: Call) -> Answer:
        task, query = self._task(call), bodies.DownloadQuery.read(dict(call.request.query_params))
        if task.status != "succeeded":
            raise RequestError(400, "SANDBOX_NO_RESULT", f"The task is {task.status}, and has no result.")
        return self._links.for_reading(call.request, task.uuid, "result", query.filename)

    def observation(self, call: Call) -> Answer:
        task = self._task(call)
        bodies.ObservationQuery.read(dict(call.request.query_params))
        if task.status != "running" or task.launched_at is None:
            return {"status": task.status}
        share = (time.time() - task.launched_at) / max(task.due_at - task.launched_at, 0.001)
        done = min(int(share * task.pages), task.pages - 1)
        return {"status": task.status, "progress": {"stage": "converting", "pages_done": done, "pages": task.pages}}

    def notification(self, call: Call) -> Answer:
        task, settings = self._task(call), bodies.Notification.read(call.body)
        if task.status != "running":
            raise RequestError(400, "SANDBOX_NOT_RUNNING", "Only a running task's notification can be changed.")
        task.notification = settings.changed(task.notification or task.parameters or {})
        self._service.store.save(task)
        return task.notification

    def refund(self, call: Call) -> Answer:
        task = self._task(call)
        self._service.refund(task)
        return {"refund_status": task.refund_status}

    async def _answer(self, action: Action, call: Call) -> Reply:
        if call.body and not call.request.headers.get("content-type", "").startswith("application/json"):
            raise RequestError(415, "SANDBOX_INVALID_REQUEST", "Send the body as application/json.")
        answer = action(call)
        call.entry.task_status = answer.get("status")
        return json_reply(answer, 201 if call.entry.operation == "create" else 200)

    def _user(self, call: Call) -> str:
        scheme, _, key = call.request.headers.get("authorization", "").partition(" ")
        user = self._service.state.options.user_of(key)
        if scheme.lower() != "bearer" or user is None:
            raise RequestError(401, "SANDBOX_UNAUTHORIZED", "The API key is missing or unknown.")
        return user

    def _task(self, call: Call) -> Task:
        return self._service.get(call.request.path_params["uuid"], self._user(call))
