"""/v1/jobs"""

import asyncio
from collections.abc import Mapping
from typing import Annotated, Any

from fastapi import Depends, File, Query, Request, Response
from fastapi.responses import StreamingResponse

from docferry.client.aio import AsyncJob
from docferry.client.job import Job
from docferry.model.filters import Filters, metadata_of
from docferry.model.job import Status
from docferry.web import forms, results, shapes
from docferry.web.access import TheClient, guarded_router
from docferry.web.problems import WITH_BODY, Responses, problems
from docferry.web.queries import Since, Until
from docferry.web.shapes import Cursor, Id, Limit
from docferry.web.url_prefix import public_path
from docferry.web.waits import Wait, wait_for_end

router = guarded_router("jobs")

Abandon = Annotated[bool, Query(description="Give up even a launched job, without fetching its result.")]
Redo = Annotated[bool, Query(description="Replace a result with a new one. For a batch, each that is incomplete.")]
Pay = Annotated[bool, Query(description="Pay for a new conversion if the old one can't be fetched again.")]


def submitted(model: type, repeat: str) -> Responses:
    headers = {"Location": {"description": "Where to read it.", "required": True, "schema": {"type": "string"}}}
    answers: Responses = {200: {"model": model, "description": repeat, "headers": headers}, 201: {"headers": headers}}
    return answers | WITH_BODY | problems(402, 409)


@router.post(
    "/jobs",
    status_code=201,
    responses=submitted(shapes.Job, "A repeat: the first job, with nothing new held."),
    dependencies=[Depends(forms.refuse_what_would_be_ignored)],
)
def submit_job(
    client: TheClient,
    response: Response,
    form: Annotated[forms.JobForm, File()],
    key: forms.IdempotencyKey = None,
    start_timeout: forms.StartTimeout = None,
) -> shapes.Job:
    """Without an `Idempotency-Key`, the file's name and bytes and the parameters are the key."""
    name, source = form.source(client)
    job = client.submit(source, name=name, idempotency_key=key, start_timeout=start_timeout, **form.options())
    response.status_code = 200 if job.repeated else 201
    response.headers["Location"] = public_path(f"/v1/jobs/{job.id}")
    return shapes.Job.of(job)


@router.get("/jobs")
def list_jobs(
    client: TheClient,
    status: Annotated[list[Status] | None, Query()] = None,
    tenant: str | None = None,
    metadata: Annotated[list[str] | None, Query(description="KEY=VALUE. Repeatable.")] = None,
    batch: Annotated[str | None, Query(description="The batch that first recorded the job.")] = None,
    since: Since = None,
    until: Until = None,
    warning: Annotated[str | None, Query(description="The code of a warning, such as result_incomplete.")] = None,
    task_id: Annotated[str | None, Query(description="The id of a Celery `convert` task.")] = None,
    limit: Limit = 100,
    cursor: Cursor = None,
) -> shapes.Page[shapes.Job]:
    """Those that match every filter, newest first."""
    filters = Filters(
        status=status, tenant=tenant, metadata=metadata_of(metadata), batch=batch, since=since, until=until
    )
    jobs = client.jobs(limit=limit + 1, after=int(cursor or 0), **filters | {"warning": warning, "task_id": task_id})
    return shapes.Page.of({job.record.seq: shapes.Job.of(job) for job in jobs}, limit)


@router.get("/jobs/{job_id}")
async def get_job(request: Request, client: TheClient, job_id: Id, wait: Wait = 0) -> shapes.Job:
    job = AsyncJob(await asyncio.to_thread(client.get, job_id))
    await wait_for_end(request, job, wait)
    return shapes.Job.of(job)


@router.delete("/jobs/{job_id}")
def delete_job(client: TheClient, job_id: Id) -> shapes.Erasure:
    """Erases the job and its files in the store. Safe to repeat: `jobs` is then 0."""
    return shapes.Erasure.of(client.forget(job_id))


@router.get("/jobs/{job_id}/result", response_class=StreamingResponse, responses=results.RESPONSES)
def get_result(client: TheClient, job_id: Id, wanted: results.Wanted) -> StreamingResponse:
    """Markdown comes as a ZIP of `document.md` and its assets."""
    return results.whole(client, job_id, wanted)


@router.get("/jobs/{job_id}/result/{name:path}", response_class=StreamingResponse, responses=results.PART_RESPONSES)
def get_result_file(client: TheClient, job_id: Id, name: str, wanted: results.Wanted) -> StreamingResponse:
    """`document.md` of a Markdown result, or an asset under the name that the document links to."""
    return results.part(client, job_id, name, wanted)


@router.get("/jobs/{job_id}/observation", responses=problems(409))
def observe_job(client: TheClient, job_id: Id) -> Mapping[str, Any] | None:
    """The service's own account of a running job, or null. The server needs the API key for this alone."""
    return client.observe(job_id)


@router.post("/jobs/{job_id}/cancel")
def cancel_job(client: TheClient, job_id: Id, abandon: Abandon = False) -> shapes.Outcome:
    job = client.get(job_id)
    job.cancel(abandon=abandon)
    return cancel_outcome(job)


def cancel_outcome(job: Job) -> shapes.Outcome:
    return shapes.Outcome.of({"job": job, "error": job.why_not_cancelled})


@router.post("/jobs/{job_id}/retry", responses=problems(402, 409))
def retry_job(client: TheClient, job_id: Id, pay: Pay = False, redo: Redo = False) -> shapes.Job:
    """Without `pay`, a retry that would cost anything is refused with the number of pages."""
    return shapes.Job.of(client.get(job_id).retry(pay=pay, redo=redo))


@router.post("/jobs/{job_id}/pause")
def pause_job(client: TheClient, job_id: Id) -> shapes.Job:
    return shapes.Job.of(client.get(job_id).pause())


@router.post("/jobs/{job_id}/resume")
def resume_job(client: TheClient, job_id: Id) -> shapes.Job:
    return shapes.Job.of(client.get(job_id).resume())
