"""Each view needs a login, and reads only through that customer's documents or tenant."""

from contextlib import suppress
from functools import partial

from django.db import transaction
from django.forms import modelform_factory
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from docferry import LedgerUnavailable, Status
from library import ferry
from library.models import Document
from library.tasks import convert_and_index

UploadForm = modelform_factory(Document, fields=["file"])
UNFINISHED = [status for status in Status if not status.finished]


def upload(request: HttpRequest) -> HttpResponse:
    form = UploadForm(request.POST, request.FILES) if request.method == "POST" else UploadForm()
    if not form.is_valid():
        return render(request, "library/upload.html", {"form": form})
    form.instance.owner, form.instance.title = request.user, form.cleaned_data["file"].name
    with transaction.atomic():
        document = form.save()
        # Nothing is paid for an upload that is rolled back.
        transaction.on_commit(partial(convert_and_index, document))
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
    return render(request, "library/documents.html", {"rows": rows, "query": query, "converting": converting})


def text(request: HttpRequest, pk: int) -> HttpResponse:
    document = get_object_or_404(request.user.documents, pk=pk, state=Document.State.READY)
    return HttpResponse(document.text, content_type="text/plain; charset=utf-8")


def usage(request: HttpRequest) -> HttpResponse:
    months = ferry.client().usage(by="month", tenant=ferry.tenant(request.user))
    return render(request, "library/usage.html", {"months": months})
