"""A FastAPI route that enqueues an upload, and one that awaits its end.

export DOCFERRY_SANDBOX=1
docferry up &
uvicorn --app-dir examples fastapi_app:app &
curl -L -F file=@scan.pdf http://127.0.0.1:8000/documents -o scan.epub
"""

from pathlib import Path
from uuid import uuid4

from fastapi import FastAPI, Request, UploadFile
from fastapi.responses import FileResponse, JSONResponse, RedirectResponse

from docferry import AsyncClient, DocferryError

app = FastAPI(max_body_size=100 * 2**20)
client = AsyncClient()


@app.post("/documents")
async def upload(file: UploadFile) -> RedirectResponse:
    # A folder for each upload keeps two people's scan.pdf apart. The same bytes are still paid for once.
    job = await client.submit(file.file, name=file.filename, to="epub", out=Path("converted", uuid4().hex))
    return RedirectResponse(f"/documents/{job.id}", status_code=303)


@app.get("/documents/{job_id}")
async def download(job_id: str) -> FileResponse:
    # Your own check that the job is this user's goes here.
    job = await client.get(job_id)
    # The wait holds no thread. If it runs out, the job goes on, and the caller is told to ask again.
    await job.wait(timeout=50)
    if job.error:
        raise job.error
    return FileResponse(str(job.output), media_type="application/epub+zip")


@app.exception_handler(DocferryError)
async def refuse(request: Request, error: DocferryError) -> JSONResponse:
    return JSONResponse({"error": error.code}, {"not_found": 404}.get(error.code, 503 if error.retryable else 400))
