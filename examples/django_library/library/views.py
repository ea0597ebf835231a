"""Each view needs a login, and reads only through that customer's documents or tenant."""

from contextlib import suppress
from datetime import date, timedelta
from functools import partial

from celery.result import AsyncResult
from django.conf import settings
from django.db import transaction
from django.forms import modelform_factory
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from docferry import LedgerUnavailable, Status
from library import ferry
from library.models import Document
from library.tasks import convert_and_index

UploadForm = modelform_factory(Document, fields=["file"])
UNFINISHED = [status for status in Status if not status.finished]


def upload(request: HttpRequest) -> HttpResponse:
    forms = [UploadForm({}, {"file": file}) for file in request.FILES.getlist("file")]
    if not forms or not all(form.is_valid() for form in forms):
        return render(request, "library/upload.html", {"forms": forms})
    for form in forms:
        form.instance.owner, form.instance.title = request.user, form.cleaned_data["file"].name
    with transaction.atomic():
        documents = [form.save() for form in forms]
        # Nothing is paid for an upload that is rolled back.
        transaction.on_commit(partial(convert_and_index, documents))
    return redirect("documents")


@require_POST
def cancel(request: HttpRequest, pk: int) -> HttpResponse:
    document = get_object_or_404(request.user.documents, pk=pk)
    if request.user.documents.filter(pk=pk, state=Document.State.CONVERTING).update(state=Document.State.CANCELLED):
        AsyncResult(str(document.task_id)).revoke()
    return redirect("documents")


def documents(request: HttpRequest) -> HttpResponse:
    query = request.GET.get("q", "")
    found = request.user.documents.filter(text__icontains=query).defer("text").order_by("-pk")
    jobs = {}
    # If docferry is down, the page only lacks the progress.
    with suppress(LedgerUnavailable):
        unfinished = ferry.client().jobs(tenant=ferry.tenant(request.user), status=UNFINISHED)
        jobs = {job.metadata.get("document"): job for job in unfinished}
    rows = [(document, jobs.get(str(document.pk))) for document in found]
    converting = any(document.state == Document.State.CONVERTING for document in found)
    page = {"rows": rows, "query": query, "converting": converting, "notice": request.user.notices.last()}
    return render(request, "library/documents.html", page)


def text(request: HttpRequest, pk: int) -> HttpResponse:
    document = get_object_or_404(request.user.documents, pk=pk, state=Document.State.READY)
    return HttpResponse(document.text, content_type="text/plain; charset=utf-8")


def usage(request: HttpRequest) -> HttpResponse:
    months = ferry.client().usage(by="month", tenant=ferry.tenant(request.user))
    return render(request, "library/usage.html", {"months": months})


def invoice(request: HttpRequest, month: str) -> HttpResponse:
    first = date.fromisoformat(f"{month}-01")
    end = (first + timedelta(31)).replace(day=1)
    payments = ferry.client().payments(tenant=ferry.tenant(request.user), since=first, until=end)
    total = settings.PRICE_PER_PAGE * sum(payment["billable_pages"] for payment in payments)
    return render(request, "library/invoice.html", {"month": month, "payments": payments, "total": total})
