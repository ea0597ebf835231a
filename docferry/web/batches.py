"""/v1/batches"""

import asyncio
from typing import Annotated

from fastapi import Depends, File, Request, Response

from docferry.client.aio import AsyncBatch
from docferry.web import forms, shapes
from docferry.web.access import TheClient, guarded_router
from docferry.web.jobs import Abandon, Pay, Redo, cancel_outcome, submitted
from docferry.web.problems import WITH_BODY
from docferry.web.shapes import Cursor, Id, Limit
from docferry.web.url_prefix import public_path
from docferry.web.waits import Wait, wait_for_end

router = guarded_router("batches")


@router.post(
    "/batches",
    status_code=201,
    responses=submitted(shapes.BatchInFull, "A repeat of an `Idempotency-Key`: the first batch."),
    dependencies=[Depends(forms.refuse_what_would_be_ignored)],
)
def submit_batch(
    client: TheClient,
    response: Response,
    form: Annotated[forms.BatchForm, File()],
    key: forms.IdempotencyKey = None,
    start_timeout: forms.StartTimeout = None,
) -> shapes.BatchInFull:
    """A refused file doesn't stop the rest. Without an `Idempotency-Key`, a repeat is a new batch of the same jobs."""
    batch = client.submit_many(
        form.sources(client), out=form.out(client), idempotency_key=key, start_timeout=start_timeout, **form.options()
    )
    response.status_code = 200 if batch.repeated else 201
    response.headers["Location"] = public_path(f"/v1/batches/{batch.id}")
    return shapes.BatchInFull.of(batch)


@router.post("/plans", responses=WITH_BODY, dependencies=[Depends(forms.refuse_what_would_be_ignored)])
def plan_batch(client: TheClient, form: Annotated[forms.BatchForm, File()]) -> shapes.Plan:
    """A dry run: what the same form would convert, skip and refuse as a batch. It creates nothing."""
    plan = client.plan(form.sources(client), out=form.out(client), **form.options())
    return shapes.Plan.of(plan)


@router.get("/batches")
def list_batches(client: TheClient, limit: Limit = 100, cursor: Cursor = None) -> shapes.Page[shapes.Batch]:
    """Newest first."""
    batches = client.batches(limit=limit + 1, after=int(cursor or 0))
    return shapes.Page.of({batch.record.seq: shapes.Batch.of(batch) for batch in batches}, limit)


@router.get("/batches/{batch_id}")
async def get_batch(request: Request, client: TheClient, batch_id: Id, wait: Wait = 0) -> shapes.BatchInFull:
    batch = AsyncBatch(await asyncio.to_thread(client.batch, batch_id))
    await wait_for_end(request, batch, wait)
    return await asyncio.to_thread(shapes.BatchInFull.of, batch.sync)


@router.post("/batches/{batch_id}/cancel")
def cancel_batch(client: TheClient, batch_id: Id, abandon: Abandon = False) -> shapes.Items[shapes.Outcome]:
    """One outcome for each job that was unfinished."""
    return shapes.Items(items=[cancel_outcome(job) for job in client.batch(batch_id).cancel(abandon=abandon)])


@router.post("/batches/{batch_id}/retry")
def retry_batch(client: TheClient, batch_id: Id, pay: Pay = False, redo: Redo = False) -> shapes.Items[shapes.Outcome]:
    """One outcome for each job that had failed or was cancelled."""
    outcomes = client.batch(batch_id).retry(pay=pay, redo=redo)
    return shapes.Items(items=[shapes.Outcome.of({"job": job, "error": error}) for job, error in outcomes])


@router.post("/batches/{batch_id}/pause")
def pause_batch(client: TheClient, batch_id: Id) -> shapes.Batch:
    return shapes.Batch.of(client.batch(batch_id).pause())


@router.post("/batches/{batch_id}/resume")
def resume_batch(client: TheClient, batch_id: Id) -> shapes.Batch:
    return shapes.Batch.of(client.batch(batch_id).resume())
