"""Drives a destination as the download step does, with no worker."""

import hashlib
import io
import os
import zipfile
from pathlib import Path

from docferry.conversion import Conversion
from docferry.files import locations
from docferry.files.paid import Order, find_paid
from docferry.files.results.destination import Destination
from docferry.files.results.folder import OutputFolder, host_marker
from docferry.files.results.receipts import conversion_id
from docferry.model.job import JobRecord, Status
from docferry.model.parameters import Parameters

BOOK = {"document.md": b"text", "assets/a[1].png": b"a", "assets/b.png": b"b"}


def archive(files, method=zipfile.ZIP_DEFLATED):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", method) as writing:
        for name, content in files.items():
            writing.writestr(name, content)
    return packed.getvalue()


def job_record(out="/out", content=b"source", to="markdown", **changes):
    sha256 = hashlib.sha256(content).hexdigest()
    fields = {"id": sha256[:16], "seq": 1, "account": "a", "status": Status.DOWNLOADING, "created": 0, "priority": 1}
    fields |= {"name": "book.pdf", "source": "/book.pdf", "format": "pdf", "sha256": sha256, "size": len(content)}
    fields |= {"pages": 1, "parameters": Parameters(to), "out": str(out), "target": "book", "marker": host_marker()}
    fields["conversion"] = conversion_id(sha256, fields["parameters"].identity())
    return JobRecord(**fields | changes)


def destination(out, remote_id="task-1", **changes):
    OutputFolder(str(out)).prepare()
    job = job_record(out, **changes)
    return Destination(job, Order.of(job, "service", Conversion("c", 1, remote_id)).receipt)


def check_before_paying(to):
    to.require_marker()
    to.check_before_paying(find_paid(Order.of(to._job, "service"), folder=to.folder).finding)


def deliver(to, result=BOOK, confirm_lease=lambda: None):
    with to.receiving() as download:
        download.write_bytes(archive(result) if isinstance(result, dict) else result)
        return to.deliver(download, confirm_lease)


def contents(location):
    """Every file under a location, without the bookkeeping."""
    found = {}
    for name in locations.list_files(str(location)):
        if not any(part.startswith(".docferry") for part in name.split("/")):
            with locations.open_read(f"{location}/{name}".rstrip("/")) as file:
                found[name] = file.read()
    return found


def write(location, content):
    if locations.is_local(location):
        os.makedirs(os.path.dirname(location), exist_ok=True)
    filesystem, path = locations.resolve(location)
    filesystem.pipe_file(path, content)


def work_in_progress(out):
    return list(Path(out, ".docferry", "work").iterdir())
