"""`convert` against a server that keeps the contract with none of the sandbox's habits."""

import io
import json
import os
import subprocess
import zipfile
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

from docferry.sandbox.samples import make_pdf
from tests.providers.direct import serving
from tests.support.processes import DOCFERRY
from tests.support.waiting import PATIENCE

LISTS = {"waiting-for-upload": "waiting_for_upload", "running": "running", "finished": "succeeded"}
CURSOR = "a+b/c== &é:"
SIGNATURE = "X-Sig=a%2Fb%3D+c&empty=&X-Sig=again"


class Vendor:
    """Opaque ids and cursors, pages of one record, other 2xx codes, unknown fields and no optional ones."""

    def __init__(self):
        self.statuses, self.files, self.launches, self.complaints = {}, {}, [], []
        self.storage_url = None

    def record(self, uuid):
        return {"uuid": uuid, "status": self.statuses[uuid], "input_format": "pdf", "novelty": {"status": ["failed"]}}

    def api(self, request):
        url = urlsplit(request.path)
        if request.headers["Authorization"] != "Bearer k" or "docferry" not in request.headers["User-Agent"]:
            return 401, b""
        name, _, action = url.path.removeprefix("/other/base/transforms").removeprefix("/").partition("/")
        uuid = unquote(name)
        if name in LISTS and url.path.endswith("/"):
            return 200, self.page(LISTS[name], parse_qs(url.query).get("cursor", [f"{CURSOR}0"])[0])
        if (request.command, name) == ("POST", ""):
            self.statuses[uuid := f"T:{os.urandom(4).hex()}+/= #?"] = "waiting_for_upload"
            return 200, self.record(uuid)
        link = f"{self.storage_url}/{uuid.encode().hex()}?{SIGNATURE}"
        match request.command, action:
            case "GET", "upload-urls" if uuid not in self.files:
                return 200, {"put_url": link, "headers": {"x-Odd-Header": "as given"}}
            case "GET", "upload-urls" | "download-urls":
                return 203, {"get_url": link, "head_url": link}
            case "POST", "launch" if uuid in self.files and json.loads(request.body) == {"output_format": "markdown"}:
                self.launches.append(uuid)
                self.statuses[uuid] = "running"
                return 202, self.record(uuid)
            case "GET", "":
                return 200, self.record(uuid)
        self.complaints.append(request.path)
        return 400, b""

    def page(self, status, cursor):
        position = int(cursor.removeprefix(CURSOR))
        uuids = [uuid for uuid, each in list(self.statuses.items()) if each == status]
        page = {"transforms": [self.record(uuid) for uuid in uuids[position : position + 1]], "total": "unknown"}
        # The last page is empty, and tasks end once a whole running list has shown them.
        if position < len(uuids):
            return page | {"next_cursor": f"{CURSOR}{position + 1}"}
        if status == "running":
            self.statuses |= dict.fromkeys(uuids, "succeeded")
        return page | {"next_cursor": None}

    def storage(self, request):
        path, _, query = request.path.partition("?")
        if query != SIGNATURE or "Authorization" in request.headers:
            self.complaints.append(request.path)
            return 403, b""
        uuid = bytes.fromhex(path.rpartition("/")[2]).decode()
        if request.command == "PUT" and request.headers["x-Odd-Header"] == "as given":
            self.files[uuid] = request.body
            return 204, b""
        if not path.startswith("/edge/"):
            return 302, b"", {"Location": f"/edge{request.path}"}
        with zipfile.ZipFile(result := io.BytesIO(), "w") as archive:
            archive.writestr("document.md", "The book. ![](assets/source.bin)")
            archive.writestr("assets/source.bin", self.files[uuid])
        return 200, result.getvalue()


@pytest.mark.processes
def test_convert_needs_only_the_base_url_and_the_key(tmp_path):
    (tmp_path / "in").mkdir()
    documents = {f"book-{number}": make_pdf(f"Book {number}") for number in range(5)}
    for name, content in documents.items():
        (tmp_path / "in" / f"{name}.pdf").write_bytes(content)
    vendor = Vendor()

    with serving(vendor.api) as api_url, serving(vendor.storage) as vendor.storage_url:
        done = subprocess.run(
            [*DOCFERRY, "convert", "in", "--to", "markdown", "--out", "out"],
            env=os.environ | {"PDFCRAFT_BASE_URL": f"{api_url}/other/base/", "PDFCRAFT_API_KEY": "k"},
            capture_output=True,
            text=True,
            timeout=2 * PATIENCE,
        )

    assert done.returncode == 0, done.stderr
    assert (len(vendor.statuses), sorted(vendor.launches), vendor.complaints) == (5, sorted(vendor.statuses), [])
    for name, content in documents.items():
        assert (tmp_path / "out" / name / "assets" / "source.bin").read_bytes() == content
