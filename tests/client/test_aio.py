"""The asyncio client."""

import asyncio
import inspect
from concurrent.futures import ThreadPoolExecutor

import pytest

from docferry import AsyncClient, Batch, Client, Job, NotFound, PaymentRequired, WaitTimeout
from docferry.client.aio import AsyncBatch, AsyncJob
from tests.support.waiting import PATIENCE


def public(kind):
    return {name: member for name, member in inspect.getmembers(kind) if not name.startswith("_")}


@pytest.mark.parametrize(("plain", "twin"), [(Client, AsyncClient), (Job, AsyncJob), (Batch, AsyncBatch)])
def test_the_asynchronous_classes_keep_in_step_with_the_plain_ones(plain, twin):
    # `waiting` is how a wait is driven, and `sync` is the plain object.
    assert public(twin).keys() - {"sync"} == public(plain).keys() - {"waiting"}
    for name, member in public(plain).items():
        # What a handle inherits from its view only reads memory.
        if name in vars(plain) and name != "waiting":
            other = getattr(twin, name)
            assert inspect.iscoroutinefunction(other) or inspect.isasyncgenfunction(other), name
            assert inspect.signature(other).parameters == inspect.signature(getattr(member, "fget", member)).parameters
    assert inspect.signature(AsyncClient) == inspect.signature(Client)


def test_waits_hold_no_thread_and_can_be_cancelled(stack):
    async def use(client):
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        async with client:
            batch = await client.submit_many(stack.documents(5), to="epub", out=stack.out)
            jobs = await batch.jobs()
            waits = [asyncio.create_task(each.wait(PATIENCE)) for each in (batch, *jobs)]

            # Six waits are under way, and the only thread is still free for all of this.
            dropped = await client.submit(stack.document().read_bytes(), name="book.pdf", to="epub", out=stack.out)
            with pytest.raises(WaitTimeout):
                await dropped.wait(0.05)
            assert (await dropped.pause()).to_dict()["paused"]
            assert await dropped.cancel()
            assert dropped.status == "cancelled"
            with pytest.raises(PaymentRequired):
                await dropped.retry()
            with pytest.raises(NotFound):
                await client.get("nothing")
            abandoned = waits.pop()
            abandoned.cancel()

            stack.add_worker()
            await asyncio.gather(*waits)
            assert abandoned.cancelled()
            assert all(job.output.exists() for job in jobs[:-1])
            assert (await batch.summary()).counts == {"delivered": 5}
            assert [(await row.job.reload()).status async for row in batch.rows()] == ["succeeded"] * 5
            assert [job.id async for job in client.iter_jobs()] == [job.id for job in (dropped, *reversed(jobs))]

    asyncio.run(use(AsyncClient(settings=stack.client.settings)))
    assert stack.charges == 5
