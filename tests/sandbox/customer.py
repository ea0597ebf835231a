"""A bare HTTP client of the contract, which shares nothing with docferry's provider."""

import io
import time
import zipfile
from collections.abc import Callable

import httpx

from docferry.sandbox import Sandbox
from docferry.sandbox.samples import make_pdf

PDF = make_pdf("A short letter.")
MARKDOWN = {"output_format": "markdown"}
# Loading certificates for each client would take longer than most of these tests.
_NO_TLS = {"verify": False, "trust_env": False}


class Customer:
    def __init__(self, sandbox: Sandbox, key: str | None = None) -> None:
        self.sandbox = sandbox
        headers = {"Authorization": f"Bearer {key or sandbox.api_key}"}
        self.api = httpx.Client(base_url=sandbox.base_url, headers=headers, timeout=30, **_NO_TLS)
        self.storage = httpx.Client(timeout=30, **_NO_TLS)

    def close(self) -> None:
        self.api.close()
        self.storage.close()

    def post_create(self, name: str = "letter.pdf", kind: str = "pdf") -> httpx.Response:
        return self.api.post("/transforms", json={"input_format": kind, "input_filename": name})

    def create(self, name: str = "letter.pdf", kind: str = "pdf") -> str:
        return self.post_create(name, kind).json()["uuid"]

    def upload_urls(self, uuid: str) -> dict:
        return self.api.get(f"/transforms/{uuid}/upload-urls").json()

    def put(self, link: dict, content=PDF) -> httpx.Response:
        return self.storage.put(link["put_url"], headers=link["headers"], content=content)

    def stage(self, content: bytes = PDF, name: str = "letter.pdf", kind: str = "pdf") -> str:
        uuid = self.create(name, kind)
        self.put(self.upload_urls(uuid), content).raise_for_status()
        return uuid

    def launch(self, uuid: str, **parameters) -> httpx.Response:
        return self.api.post(f"/transforms/{uuid}/launch", json=MARKDOWN | parameters)

    def start(self, content: bytes = PDF, name: str = "letter.pdf", kind: str = "pdf", **parameters) -> str:
        return self.launch(self.stage(content, name, kind), **parameters).raise_for_status().json()["uuid"]

    def convert(self, content: bytes = PDF, name: str = "letter.pdf", kind: str = "pdf", **parameters) -> str:
        uuid = self.start(content, name, kind, **parameters)
        self.sandbox.finish(uuid)
        return uuid

    def read(self, uuid: str) -> httpx.Response:
        return self.api.get(f"/transforms/{uuid}")

    def status(self, uuid: str) -> str:
        return self.read(uuid).json()["status"]

    def result_url(self, uuid: str) -> str:
        return self.api.get(f"/transforms/{uuid}/download-urls").raise_for_status().json()["get_url"]

    def result(self, uuid: str) -> bytes:
        return self.storage.get(self.result_url(uuid)).raise_for_status().content

    def listed(self, listing: str) -> list[str]:
        uuids, query = [], {"limit": 100}
        while True:
            page = self.api.get(f"/transforms/{listing}/", params=query).raise_for_status().json()
            uuids += [record["uuid"] for record in page["transforms"]]
            if "next_cursor" not in page:
                return uuids
            query["cursor"] = page["next_cursor"]


def refusal(response: httpx.Response) -> tuple[int, str]:
    return response.status_code, response.json()["error"]["code"]


def member(archive: bytes, name: str = "document.md") -> str:
    return zipfile.ZipFile(io.BytesIO(archive)).read(name).decode()


def wait_until(condition: Callable[[], object], seconds: float = 20) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.005)
