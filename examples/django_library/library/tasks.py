from typing import Any

from celery import shared_task

from docferry import LedgerUnavailable, StorageUnavailable
from docferry.canvas import convert
from library import ferry
from library.models import Document


def convert_and_index(document: Document) -> None:
    conversion = convert.s(
        document.file.path,
        to="markdown",
        tenant=ferry.tenant(document.owner),
        metadata={"document": str(document.pk)},
    )
    (conversion | index.s(document.pk)).on_error(record_failure.s(document.pk)).delay()


@shared_task(acks_late=True, autoretry_for=(LedgerUnavailable, StorageUnavailable), retry_backoff=True, max_retries=20)
def index(job: dict[str, Any], document_id: int) -> None:
    text = ferry.client().get(job["id"]).read_text()
    # Unlike `save`, `update` can't bring back a document that was erased meanwhile.
    Document.objects.filter(pk=document_id).update(state=Document.State.READY, text=text)


@shared_task
def record_failure(request: Any, error: Exception, traceback: Any, document_id: int) -> None:
    # The message is for operators, and can name the server's paths.
    code = getattr(error, "code", "error")
    Document.objects.filter(pk=document_id).update(state=Document.State.FAILED, error_code=code)
