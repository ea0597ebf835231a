"""The client for asyncio. Each call runs the plain client's in a thread, so the logic exists once."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from dataclasses import replace
from functools import wraps
from itertools import islice
from typing import Any, Concatenate, Self

from docferry.client.batch import Batch
from docferry.client.client import Client
from docferry.client.job import Job
from docferry.errors import DocferryError
from docferry.model.batch import BatchView, Row, Summary
from docferry.model.job_view import JobView
from docferry.settings import Settings

_ITEMS_PER_THREAD_CALL = 100


def _threaded_as[**P, Plain, Result](
    method: Callable[Concatenate[Any, P], Plain], convert: Callable[[Plain], Result]
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, Result]]:
    @wraps(method)
    async def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> Result:
        return convert(await asyncio.to_thread(method, self.sync, *args, **kwargs))

    return call


def _threaded[**P, Plain](
    method: Callable[Concatenate[Any, P], Plain],
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, Plain]]:
    return _threaded_as(method, lambda result: result)


def _streamed[**P, Plain, Result](
    method: Callable[Concatenate[Any, P], Iterator[Plain]], convert: Callable[[Plain], Result]
) -> Callable[Concatenate[Any, P], AsyncIterator[Result]]:
    @wraps(method)
    async def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> AsyncIterator[Result]:
        items = await asyncio.to_thread(method, self.sync, *args, **kwargs)
        while chunk := await asyncio.to_thread(lambda: list(islice(items, _ITEMS_PER_THREAD_CALL))):
            for item in chunk:
                yield convert(item)

    return call


class _AsyncHandle:
    # A slot, because the instance's dictionary is the plain handle's own: both always show the same state.
    __slots__ = ("__dict__", "sync")
    sync: Job | Batch

    def __init__(self, handle: Job | Batch) -> None:
        self.sync, self.__dict__ = handle, handle.__dict__

    async def reload(self) -> Self:
        await asyncio.to_thread(self.sync.reload)
        return self

    async def wait(self, timeout: float | None = None) -> Self:
        """Holds no thread between looks. Cancelling the wait, like its WaitTimeout, leaves the work going."""
        pauses = self.sync.waiting(timeout)
        while (pause := await asyncio.to_thread(lambda: next(pauses, None))) is not None:
            await asyncio.sleep(pause)
        return self

    async def pause(self) -> Self:
        await asyncio.to_thread(self.sync.pause)
        return self

    async def resume(self) -> Self:
        await asyncio.to_thread(self.sync.resume)
        return self


class AsyncJob(_AsyncHandle, JobView):
    """A `Job` whose methods are awaited."""

    sync: Job
    cancel = _threaded(Job.cancel)
    open = _threaded(Job.open)
    read_text = _threaded(Job.read_text)
    delete = _threaded(Job.delete)

    async def retry(self, *, pay: bool = False, redo: bool = False) -> Self:
        await asyncio.to_thread(self.sync.retry, pay=pay, redo=redo)
        return self


def _row(row: Row[Any]) -> Row[AsyncJob]:
    return replace(row, job=row.job and AsyncJob(row.job))


def _jobs(jobs: list[Job]) -> list[AsyncJob]:
    return [AsyncJob(job) for job in jobs]


def _retried(outcomes: list[tuple[Job, DocferryError | None]]) -> list[tuple[AsyncJob, DocferryError | None]]:
    return [(AsyncJob(job), error) for job, error in outcomes]


class AsyncBatch(_AsyncHandle, BatchView):
    """A `Batch` whose methods are awaited. `jobs` and `summary` read the ledger, so here they are methods too."""

    sync: Batch
    rows = _streamed(Batch.rows, _row)
    cancel = _threaded_as(Batch.cancel, _jobs)
    retry = _threaded_as(Batch.retry, _retried)

    async def jobs(self) -> list[AsyncJob]:
        return _jobs(await asyncio.to_thread(lambda: self.sync.jobs))

    async def summary(self) -> Summary:
        return await asyncio.to_thread(lambda: self.sync.summary)


def _batches(batches: list[Batch]) -> list[AsyncBatch]:
    return [AsyncBatch(batch) for batch in batches]


def _found(page: tuple[list[Job], str | None]) -> tuple[list[AsyncJob], str | None]:
    return _jobs(page[0]), page[1]


class AsyncClient:
    """A `Client` whose methods are awaited. A call that is cancelled still runs to its end, and is safe to repeat."""

    def __init__(
        self,
        redis_url: str | None = None,
        *,
        account: str | None = None,
        sandbox: bool | None = None,
        settings: Settings | None = None,
    ) -> None:
        self.sync = Client(redis_url, account=account, sandbox=sandbox, settings=settings)
        self.settings = self.sync.settings

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    close = _threaded(Client.close)

    submit = _threaded_as(Client.submit, AsyncJob)
    submit_many = _threaded_as(Client.submit_many, AsyncBatch)
    submit_task = _threaded_as(Client.submit_task, AsyncJob)
    plan = _threaded(Client.plan)

    get = _threaded_as(Client.get, AsyncJob)
    jobs = _threaded_as(Client.jobs, _jobs)
    iter_jobs = _streamed(Client.iter_jobs, AsyncJob)
    search = _threaded_as(Client.search, _found)
    rows = _streamed(Client.rows, _row)
    observe = _threaded(Client.observe)
    batch = _threaded_as(Client.batch, AsyncBatch)
    batches = _threaded_as(Client.batches, _batches)

    deliveries = _threaded(Client.deliveries)
    redeliver = _threaded(Client.redeliver)

    account = _threaded(Client.account)
    status = _threaded(Client.status)
    stores = _threaded(Client.stores)
    pause = _threaded(Client.pause)
    resume = _threaded(Client.resume)
    cancel_all = _threaded_as(Client.cancel_all, _jobs)

    set_budget = _threaded(Client.set_budget)
    set_tenant = _threaded(Client.set_tenant)
    budgets = _threaded(Client.budgets)
    budget = _threaded(Client.budget)
    delete_budget = _threaded(Client.delete_budget)
    tenant = _threaded(Client.tenant)
    tenants = _threaded(Client.tenants)
    payments = _threaded(Client.payments)
    usage = _threaded(Client.usage)
    forget = _threaded(Client.forget)
