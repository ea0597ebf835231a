"""The object storage behind the signed links."""

import asyncio
import hashlib
import re
from html import escape
from pathlib import Path
from urllib.parse import quote

from docferry.sandbox.pdfcraft.conversion import count_pages
from docferry.sandbox.pdfcraft.links import Links
from docferry.sandbox.pdfcraft.service import Service
from docferry.sandbox.pdfcraft.task import Task
from docferry.sandbox.server.call import Call
from docferry.sandbox.server.gateway import Gateway, Host
from docferry.sandbox.server.reply import FilePart, Reply, RequestError

_MEDIA_TYPES = {"pdf": "application/pdf", "epub": "application/epub+zip", "markdown": "application/zip"}
_RANGE = re.compile(r"bytes=(\d+)-(\d*)|bytes=-(\d+)")


def upload_headers(task: Task) -> dict[str, str]:
    return {"Content-Type": _MEDIA_TYPES[task.input_format], "x-sandbox-upload": task.uuid}


class Storage(Host):
    api = False

    def __init__(self, service: Service, links: Links, chosen_results: list[tuple[str, Path]]) -> None:
        self._chosen_results = chosen_results
        self._service = service
        self._links = links

    def mount(self, gateway: Gateway) -> None:
        # HEAD comes first, because a GET route would take it too.
        gateway.add(self, "head", "HEAD", "/storage/{uuid}/{name}", self.download)
        gateway.add(self, "upload", "PUT", "/storage/{uuid}/source", self.upload)
        gateway.add(self, "download_source", "GET", "/storage/{uuid}/source", self.download)
        gateway.add(self, "download", "GET", "/storage/{uuid}/result", self.download)

    def identify(self, call: Call) -> None:
        call.entry.uuid = call.request.path_params["uuid"]
        if task := self._service.store.find(call.request.path_params["uuid"]):
            call.entry.input_filename = task.input_filename
        if "authorization" in call.request.headers:
            self._service.state.counters["key_leaks"] += 1

    def word(self, refusal: RequestError) -> Reply:
        body = f"<Error><Code>{escape(refusal.code)}</Code><Message>{escape(refusal.message)}</Message></Error>"
        return Reply(refusal.status, body.encode(), {"content-type": "application/xml"})

    async def upload(self, call: Call) -> Reply:
        service, headers = self._service, call.request.headers
        task = service.awaiting_file(self._admit(call))
        if "transfer-encoding" in headers or "content-length" not in headers:
            raise RequestError(411, "MissingContentLength", "Storage takes no chunked upload.")
        for name, value in upload_headers(task).items():
            if headers.get(name) != value:
                raise RequestError(403, "SignatureDoesNotMatch", f"The header {name} is missing or was changed.")
        largest = service.state.options.largest_upload
        if largest is not None and int(headers["content-length"]) > largest:
            raise RequestError(400, "EntityTooLarge", "Your proposed upload exceeds the maximum allowed size")

        scratch, digest = service.store.scratch_path(), hashlib.sha256()
        try:
            with scratch.open("wb") as file:
                async for chunk in call.receive(int(headers["content-length"]), service.state.options.upload_seconds):
                    digest.update(chunk)
                    file.write(chunk)
            pages = await asyncio.to_thread(count_pages, scratch, task.input_format)
            service.attach(task.uuid, scratch, digest.hexdigest(), pages)
        finally:
            scratch.unlink(missing_ok=True)
        return Reply(200, headers={"etag": f'"{digest.hexdigest()}"'})

    async def download(self, call: Call) -> Reply:
        request = call.request
        task = self._service.get(self._admit(call))
        if request.url.path.endswith("/source"):
            path, kind = self._service.store.path(task.uuid, "source"), task.input_format
        else:
            path, kind = self._result(task), (task.parameters or {})["output_format"]
        if not path.exists():
            raise RequestError(404, "NoSuchKey", "There is no such file.")

        size = path.stat().st_size
        headers = {"content-type": _MEDIA_TYPES[kind], "etag": f'"{path.name}"'}
        if filename := request.query_params.get("filename"):
            headers["content-disposition"] = f"attachment; filename*=UTF-8''{quote(filename, safe='')}"
        if self._service.state.options.ranges:
            headers["accept-ranges"] = "bytes"
            wanted = _RANGE.fullmatch(request.headers.get("range", ""))
            if wanted and request.headers.get("if-range", headers["etag"]) == headers["etag"]:
                return _part(path, size, wanted, headers)
        return Reply(200, FilePart(path, 0, size), headers)

    def _admit(self, call: Call) -> str:
        if "authorization" in call.request.headers:
            raise RequestError(400, "InvalidArgument", "A signed link takes no Authorization header.")
        self._links.check(call.request)
        return str(call.request.path_params["uuid"])

    def _result(self, task: Task) -> Path:
        chosen = (path for match, path in reversed(self._chosen_results) if match in (task.input_filename or ""))
        return next(chosen, self._service.store.path(task.uuid, "result"))


def _part(path: Path, size: int, wanted: re.Match[str], headers: dict[str, str]) -> Reply:
    first, last, tail = wanted.groups()
    start = max(0, size - int(tail)) if tail else int(first)
    stop = min(size, int(last) + 1) if last else size
    if start >= stop:
        return Reply(416, headers={"content-range": f"bytes */{size}"})
    return Reply(206, FilePart(path, start, stop), headers | {"content-range": f"bytes {start}-{stop - 1}/{size}"})
