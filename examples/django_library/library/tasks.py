from celery import chord, shared_task
from django.contrib.auth.models import User

from docferry import LedgerUnavailable, Outcome, StorageUnavailable
from docferry.canvas import convert
from library import ferry
from library.models import Document, Notice


def convert_and_index(documents: list[Document]) -> None:
    """The documents are one customer's."""
    conversions = [
        convert.s(
            document.file.path,
            to="markdown",
            tenant=ferry.tenant(document.owner),
            metadata={"document": str(document.pk)},
            idempotency_key=str(document.task_id),
            errors="return",
        ).set(task_id=str(document.task_id), link=index.s(document.pk))
        for document in documents
    ]
    chord(conversions, announce.s(documents[0].owner.pk)).delay()


@shared_task(acks_late=True, autoretry_for=(LedgerUnavailable, StorageUnavailable), retry_backoff=True, max_retries=20)
def index(job: Outcome, document_id: int) -> None:
    # Unlike `save`, `update` can't bring back a document that was erased meanwhile.
    document = Document.objects.filter(pk=document_id)
    if job["error"]:
        # The message is for operators, and can name the server's paths.
        document.update(state=Document.State.FAILED, error_code=job["error"]["code"])
    else:
        text = ferry.client().get(str(job["id"])).read_text()
        document.update(state=Document.State.READY, text=text)


@shared_task
def announce(jobs: list[Outcome], customer_id: int) -> None:
    converted = sum(job["status"] == "succeeded" for job in jobs)
    for customer in User.objects.filter(pk=customer_id):
        Notice.objects.create(owner=customer, text=f"{converted} of {len(jobs)} uploaded files were converted.")
