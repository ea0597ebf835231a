"""A Flask view that enqueues an upload, and hears of its end by a signed webhook.

pip install flask
export DOCFERRY_WEBHOOK_SECRET=whsec_$(openssl rand -base64 32) DOCFERRY_ALLOW_PRIVATE_URLS=1
export DOCFERRY_SANDBOX=1 APP_URL=http://127.0.0.1:5000
docferry up &
flask --app examples/flask_app.py run &
curl -F file=@scan.pdf $APP_URL/documents
"""

import os
from pathlib import Path
from typing import Any
from uuid import uuid4

from flask import Flask, abort, request
from standardwebhooks import Webhook, WebhookVerificationError

from docferry import Client, DocferryError

app = Flask(__name__)
app.config["MAX_CONTENT_LENGTH"] = 100 * 2**20
client = Client()
signatures = Webhook(os.environ["DOCFERRY_WEBHOOK_SECRET"])
# Not from the request's Host header, which the caller chooses.
WEBHOOK_URL = f"{os.environ['APP_URL']}/webhooks/docferry"

# Stands for your database.
ended: dict[str, dict[str, Any]] = {}


@app.post("/documents")
def upload() -> tuple[dict[str, Any], int]:
    # A folder for each upload keeps two people's scan.pdf apart. The same bytes are still paid for once.
    job = client.submit(request.files["file"], to="markdown", out=Path("converted", uuid4().hex), webhook=WEBHOOK_URL)
    return {"id": job.id}, 202


@app.post("/webhooks/docferry")
def hear_of_the_end() -> tuple[str, int]:
    try:
        job = signatures.verify(request.get_data(), dict(request.headers))["data"]
    except WebhookVerificationError, ValueError:
        abort(401)
    # An event can come twice, so do what is safe to repeat.
    ended[job["id"]] = job
    return "", 204


@app.get("/documents/<job_id>")
def show(job_id: str) -> dict[str, Any]:
    job = ended.get(job_id, {"status": "pending"})
    markdown = Path(job["output"]).read_text(encoding="utf-8") if job["status"] == "succeeded" else None
    return {"status": job["status"], "markdown": markdown}


@app.errorhandler(DocferryError)
def refuse(error: DocferryError) -> tuple[dict[str, Any], int]:
    return {"error": error.code}, 503 if error.retryable else 400
