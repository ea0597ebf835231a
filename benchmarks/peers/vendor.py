"""The vendor's API, as every peer calls it."""

import io
import zipfile
from functools import partial
from pathlib import Path
from typing import Any

import httpx


class Vendor:
    """Keeps its connections open. Safe across threads."""

    def __init__(self, base_url: str, api_key: str) -> None:
        headers = {"Authorization": f"Bearer {api_key}"}
        # By default one thread may close a connection that has been idle for 5 s just as another takes it.
        new_client = partial(httpx.Client, timeout=120, trust_env=False, limits=httpx.Limits(keepalive_expiry=None))
        self._api, self._storage = new_client(base_url=base_url, headers=headers), new_client()

    def close(self) -> None:
        self._api.close()
        self._storage.close()

    def create(self, source: Path) -> str:
        return str(self._ask("POST", "", {"input_format": "pdf", "input_filename": source.name})["uuid"])

    def upload_link(self, uuid: str) -> tuple[str, dict[str, str]]:
        link = self._ask("GET", f"/{uuid}/upload-urls")
        return link["put_url"], link["headers"]

    def upload(self, uuid: str, source: Path) -> None:
        url, headers = self.upload_link(uuid)
        self._storage.put(url, headers=headers, content=source.read_bytes()).raise_for_status()

    def launch(self, uuid: str) -> None:
        self._ask("POST", f"/{uuid}/launch", {"output_format": "markdown"})

    def has_ended(self, uuid: str) -> bool:
        return self._ask("GET", f"/{uuid}")["status"] in ("succeeded", "failed", "cancelled")

    def download_link(self, uuid: str) -> str:
        return str(self._ask("GET", f"/{uuid}/download-urls")["get_url"])

    def download(self, uuid: str, folder: Path) -> None:
        content = self._storage.get(self.download_link(uuid)).raise_for_status().content
        zipfile.ZipFile(io.BytesIO(content)).extractall(folder)

    def _ask(self, method: str, path: str, body: object = None) -> Any:
        return self._api.request(method, f"/transforms{path}", json=body).raise_for_status().json()
