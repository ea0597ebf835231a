"""Reading a result, wherever it lies."""

import asyncio
import hashlib
import shutil
import zipfile

import pytest

from docferry import AsyncClient, DocferryError, InvalidRequest, NotFound
from tests.support.stack import all_delivered, delivered
from tests.support.waiting import until


def test_a_result_reads_the_same_from_the_store_a_folder_and_a_zip(live):
    live.sandbox.configure(result_bytes=5000)
    source = live.document()
    jobs = [delivered(live.submit(source, **where)) for where in ({"out": None}, {}, {"zip": True})]

    for job in jobs:
        assert hashlib.sha256(source.read_bytes()).hexdigest() in job.read_text()
        with job.open("assets/padding.bin") as asset:
            assert asset.read() == (live.out / "book/assets/padding.bin").read_bytes()
        for name in ("assets/none.png", "assets", "", "../book.zip", str(source), "a\0"):
            with pytest.raises(NotFound):
                job.open(name)
    assert jobs[0].output.is_relative_to(live.home / "store")
    assert live.charges == 1

    async def read():
        async with AsyncClient(settings=live.client.settings) as client:
            job = await client.submit(source, to="markdown")
            with await job.open() as file:
                return job.id, await job.read_text(), file.read().decode()

    assert asyncio.run(read()) == (jobs[0].id, jobs[0].read_text(), jobs[0].read_text())

    shutil.rmtree(live.out)
    for job in jobs[1:]:
        with pytest.raises(DocferryError, match=f"docferry retry {job.id}"):
            job.read_text()
    assert delivered(jobs[1].retry()).read_text() == jobs[0].read_text()


def test_without_out_namesakes_never_collide_and_results_go_with_their_records(stack):
    sources = [stack.document(f"{folder}/scan.pdf") for folder in "ab"]
    assert stack.client.plan(sources, to="epub").documents == 2
    first, second = (stack.client.submit(source, to="epub") for source in sources)
    batch = stack.client.submit_many(stack.folder / "in", to="epub")
    with pytest.raises(DocferryError, match="still queued"):
        first.open()

    stack.add_worker()
    for job in (delivered(first), delivered(second), *all_delivered(batch).jobs):
        with job.open() as file:
            assert "META-INF/container.xml" in zipfile.ZipFile(file).namelist()
    with pytest.raises(InvalidRequest, match="isn't text"):
        first.read_text()
    assert stack.charges == 2

    stack.client.ledger.jobs.sweep(retention_days=0)
    until(lambda: [path.name for path in (stack.home / "store/results").iterdir()] == [".docferry"])
