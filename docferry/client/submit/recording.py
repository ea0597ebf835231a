"""Records candidates in the ledger: one at a time, or a batch in chunks so that work starts at once."""

import json
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from typing import Any

from docferry.client.batch import find_batch
from docferry.client.job import Job
from docferry.client.mounts import prepare_output
from docferry.client.submit.candidates import Candidate, Offered, Refusal
from docferry.client.submit.plan import Plan, make_plan
from docferry.client.submit.submission import Submission
from docferry.errors import DocferryError, IdempotencyConflict
from docferry.files import sources
from docferry.files.intake.walk import PassedOver
from docferry.ledger.jobs import CHUNK, Outcome
from docferry.model.text import digest

_CHUNK_SECONDS = 0.1


def record_job(submission: Submission, candidate: Candidate) -> Job:
    (outcome,) = _record(submission, [candidate])
    if outcome.error:
        raise outcome.error
    assert outcome.job
    job = Job(submission.ledger, outcome.job, outcome.repeated)
    job.outlook = outcome.outlook
    return job


def approved(submission: Submission, offered: Iterable[Offered], approve: Callable[[Plan], bool]) -> list[Offered]:
    """Each source is read once, so what is recorded is the very thing that was approved."""
    made: list[Offered] = []
    try:
        made.extend(offered)
        if not approve(make_plan(submission, made)):
            raise DocferryError("Nothing was submitted, and nothing was paid.", code="declined")
    except BaseException:
        _delete_copies(made)
        raise
    return made


def record_batch(submission: Submission, offered: Iterable[Offered], batch: dict[str, Any], keyed: bool) -> bool:
    """Returns whether it was recorded before.

    With an idempotency key every source is read first, and the chunks are always the same. So the ledger takes each
    chunk once, from whichever repeat brings it first, and a repeat completes a batch whose submitter died.
    """
    passed_over: Counter[str] = Counter()
    unsent: list[Candidate | Refusal] = []
    sent, flushed = 0, time.monotonic()
    try:
        for each in offered:
            if isinstance(each, PassedOver):
                passed_over[each.kind] += 1
                continue
            unsent.append(each)
            if not keyed and (len(unsent) >= CHUNK or time.monotonic() - flushed > _CHUNK_SECONDS):
                chunk, unsent = unsent, []
                _record(submission, chunk, batch | {"offset": sent})
                sent, flushed = sent + len(chunk), time.monotonic()
    except BaseException:
        _delete_copies(unsent)
        if sent:
            # What is recorded goes ahead, so its batch must be able to end.
            submission.ledger.jobs.seal(batch["id"])
        raise
    if keyed:
        batch = batch | {"request": digest(*map(_what_is_asked, unsent), length=16)}
    repeated = keyed and bool(unsent)
    try:
        for offset in range(sent, sent + (len(unsent) or 1), CHUNK):
            chunk, unsent = unsent[:CHUNK], unsent[CHUNK:]
            end = {} if unsent else {"sealed": True, "passed_over": dict(passed_over)}
            if _record(submission, chunk, batch | {"offset": offset} | end):
                repeated = False
            elif keyed and find_batch(submission.ledger, batch["id"]).request != batch["request"]:
                message = f"That idempotency key belongs to batch {batch['id']}, which has other sources or outputs."
                raise IdempotencyConflict(message, field="idempotency_key")
    finally:
        _delete_copies(unsent)
    return repeated


def _what_is_asked(made: Candidate | Refusal) -> str:
    return made.job["id"] if isinstance(made, Candidate) else json.dumps([made.source, made.parameters], sort_keys=True)


def _record(
    submission: Submission, chunk: list[Candidate | Refusal], batch: dict[str, Any] | None = None
) -> list[Outcome]:
    jobs = [each.job for each in chunk if isinstance(each, Candidate)]
    try:
        if jobs:
            prepare_output(submission.ledger, submission.folder)
    except BaseException:
        _delete_copies(chunk)
        raise
    # If Redis doesn't answer, the jobs may be recorded all the same, so their files stay.
    outcomes = submission.ledger.jobs.submit(submission.account, [vars(each) for each in chunk], batch)
    if outcomes:
        _delete_copies(chunk, taken={outcome.stored_source for outcome in outcomes})
    elif any(job.get("stored") for job in jobs):
        # This part of the batch was recorded before: by a repeat, or by this call if Redis's first answer was lost.
        records = submission.ledger.reports.jobs([job["id"] for job in jobs])
        _delete_copies(chunk, taken={record.source for record in records if record})
    return outcomes


def _delete_copies(offered: Iterable[Offered], taken: Collection[str | None] = ()) -> None:
    for each in offered:
        if isinstance(each, Candidate) and each.job.get("stored") and each.job["source"] not in taken:
            sources.delete(each.job["source"])
