"""What the ledger is offered for one source and output. `lua/client/submit.lua` reads these fields by name."""

import hashlib
import json
import os
import posixpath
import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from typing import Any

from docferry.client.submit.destinations import Destination, subfolder
from docferry.client.submit.inspection import Inspected
from docferry.client.submit.submission import Submission, scoped_id
from docferry.client.submit.wants import Output, Want
from docferry.errors import DocferryError, InvalidRequest
from docferry.files import locations, sources
from docferry.files.intake import folder_books
from docferry.files.intake.source import Source
from docferry.files.intake.spelling import safe_stem
from docferry.files.intake.walk import PassedOver
from docferry.files.paid import Order, find_paid
from docferry.files.results.receipts import Receipt, receipt_name, warnings_of
from docferry.model.job import ErrorShape
from docferry.model.parameters import Parameters
from docferry.model.text import digest

_LEDGERS_OWN = re.compile(r"\A[0-9a-f]{8}-(?=[0-9a-f]{32}/)")
_TASK_PATH = re.compile(r"(/[\w~-][\w.~-]*)+/?", re.ASCII)


@dataclass
class Candidate:
    # These become the fields of the job's record.
    job: dict[str, Any]
    # The destination is free, there, gone or a conflict, as a Finding says.
    found: str
    # A whole copy of the result lies at this location.
    output: str | None
    output_place: str | None
    proof: dict[str, Any] | None
    conflict: dict[str, Any] | None
    # What the check of the result that is there has found.
    warnings: list[ErrorShape] | None
    # A repeat lowers its job's priority only if it names one.
    lowers_priority: bool | None


@dataclass
class Refusal:
    source: str
    error: dict[str, Any]
    parameters: dict[str, Any] | None = None
    pages: int | None = None


Offered = Candidate | Refusal | PassedOver


def job_entries(offered: Iterable[Offered]) -> list[dict[str, Any]]:
    """As `ledger.jobs.plan` takes them."""
    return [vars(each) for each in offered if isinstance(each, Candidate)]


def document_candidate(submission: Submission, inspected: Inspected, want: Want, destination: Destination) -> Candidate:
    """Puts an upload in the store. Whoever records the candidate deletes it there if the job doesn't take it."""
    source, document = inspected.source, inspected.document
    job: dict[str, Any] = {"name": source.name, "source": source.location}
    job |= {"format": document.format, "size": document.size, "pages": want.output.parameters.count(document.pages)}
    if inspected.upload is not None:
        job["upload"] = True
        if submission.store:
            job["source"] = sources.put_in_store(submission.store, submission.ledger_id, inspected.upload)
            job["stored"] = True
    elif locations.is_local(source.location):
        with locations.reaching(source.location):
            job["device"] = os.stat(source.location).st_dev
    return _candidate(submission, want, destination, job)


def with_copy(submission: Submission, arrival: Candidate | Refusal) -> Candidate | Refusal:
    """A file in a drop folder may be replaced at any moment, so its job reads a copy in the store."""
    if isinstance(arrival, Candidate) and arrival.found != "there" and submission.store:
        location = arrival.job["source"]
        try:
            read = folder_books.pack if folder_books.is_book(location) else locations.open_read
            with locations.reaching(location), read(location) as file:
                copy = sources.put_in_store(submission.store, submission.ledger_id, file)
        except DocferryError as error:
            return Refusal(location, error.to_stored())
        arrival.job |= {"source": copy, "stored": True}
    return arrival


def task_candidate(submission: Submission, path: str, task_input: Any, name: str | None, key: str | None) -> Candidate:
    """A task for a job API has no document to find or inspect."""
    if not isinstance(path, str) or len(path) > 500 or not _TASK_PATH.fullmatch(path):
        raise InvalidRequest("path must be the task's path under the base URL, such as /v1/tasks/draw.", field="path")
    try:
        text = json.dumps(task_input, sort_keys=True, allow_nan=False, separators=(",", ":"))
    except (TypeError, ValueError) as error:
        raise InvalidRequest(f"input can't be written as JSON: {error}.", field="input") from None
    account, want = submission.account, Want(Output(Parameters("json")), submission.terms, key)
    account.accepts.check(account.name, "json", len(text), want.output.parameters)
    sha256 = hashlib.sha256(f"{path} {text}".encode()).hexdigest()
    unnamed = f"{path.strip('/').rpartition('/')[2]}-{digest(sha256, str(key), length=8)}"
    stem = Source.named(name).name if name else unnamed
    within = subfolder(submission, want, stem, sha256)
    target = posixpath.join(within, f"{safe_stem(stem.removesuffix('.json') + '.pdf')}.json")
    # The same input may be meant to give a new result each time, so tasks never share a conversion.
    job_id, _ = _job_and_request_ids(submission, want, sha256, target)
    wanted = Receipt.wanted(account.service, sha256, want.output.identity, want.terms.tenant_id)
    order = Order(account.id, replace(wanted, conversion=digest("task", job_id, length=24)), target, is_folder=False)
    destination = Destination(order, find_paid(order, store=submission.kept, folder=submission.folder))
    job = {"name": path, "source": path, "format": "json", "size": len(text), "pages": 0}
    return _candidate(submission, want, destination, job | {"task": {"path": path, "input": text}})


def _candidate(submission: Submission, want: Want, destination: Destination, job: dict[str, Any]) -> Candidate:
    """`job` has the fields that describe the source."""
    folder, wanted, target = submission.folder, destination.order.receipt, destination.order.name
    job_id, request = _job_and_request_ids(submission, want, wanted.sha256, target)
    job |= {
        "id": job_id,
        "key": want.key,
        "request": request if want.key else None,
        # Tells a script that runs twice from a caller who submits twice.
        "submission": os.urandom(4).hex(),
        "conversion": wanted.conversion,
        "sha256": wanted.sha256,
        "parameters": want.output.parameters.to_dict(),
        "zip": want.output.zip or None,
        "target": target,
        "place": folder.place_id(target),
        "tenant": want.terms.tenant,
        "tenant_id": want.terms.tenant_id,
        "priority": want.terms.priority,
        "budget": want.terms.budget,
        **submission.job_fields,
    }
    if folder.temporary:
        job["temporary_out"] = locations.join(folder.location, target.partition("/")[0])
        job["temporary_receipt"] = locations.join(folder.location, receipt_name(target))
    finding, proof = destination.paid.finding, destination.paid.proof
    return Candidate(
        job,
        found=finding.state,
        output=finding.copy and locations.join(folder.location, finding.copy),
        output_place=finding.copy and folder.place_id(finding.copy),
        proof=asdict(proof) if proof else None,
        conflict=finding.conflict.to_stored() if finding.conflict else None,
        warnings=warnings_of(finding.receipt, job_id) or None,
        lowers_priority=want.terms.names_priority or None,
    )


def _job_and_request_ids(submission: Submission, want: Want, sha256: str, target: str) -> tuple[str, str]:
    """They follow from what was asked, so the same submit is the same job even after Redis has lost everything."""
    folder = submission.folder
    # Ledgers that share a store each have their own folder for a request, which is no part of the request.
    target = _LEDGERS_OWN.sub("", target) if folder.temporary else target
    request = digest(sha256, want.output.identity_text, locations.join(folder.real_location, target), length=16)
    parts = (request,) if want.key is None else ("key", want.key)
    return scoped_id(submission.account, want.terms.tenant, *parts, length=16), request
