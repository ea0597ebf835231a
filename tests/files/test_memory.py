"""Big files stream: what is held at once doesn't grow with them."""

import tracemalloc
import zipfile

from docferry.conversion import Conversion
from docferry.files import locations, sources
from docferry.files.store import Store
from docferry.settings import Settings
from tests.files.deliveries import destination, job_record

SIZE = 128 * 2**20


def test_a_big_source_and_a_big_result_are_never_held_whole(tmp_path, out):
    job, to, store = job_record(content=bytes(SIZE)), destination(out), Store(Settings.load(store=f"{out}/store"))
    with (tmp_path / "source").open("w+b") as source:
        source.truncate(SIZE)
        tracemalloc.start()
        try:
            stored = sources.put_in_store(out, "ledger", source)
            uploaded = sum(map(len, sources.read_verified(job_record(source=stored, sha256=job.sha256, size=SIZE))))
            with store.receiving(job) as download:
                with zipfile.ZipFile(download, "w") as archive:
                    archive.write(source.name, "document.md")
                kept = store.keep(download, job, Conversion("c", 1, "task-1"))
            delivery = to.deliver_copy(store.location_of(kept), lambda: None)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert uploaded == locations.list_files(delivery.output)["document.md"]["size"] == SIZE
    assert peak < SIZE * 0.75
    locations.delete_tree(out)
    (tmp_path / "source").unlink()
