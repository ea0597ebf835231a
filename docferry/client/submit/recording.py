"""Records candidates in the ledger: one at a time, or a batch in chunks so that work starts at once."""

import json
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from docferry.client.batch import find_batch
from docferry.client.job import Job
from docferry.client.mounts import prepare_output
from docferry.client.submit.plan import Plan, make_plan
from docferry.client.submit.submission import Candidate, Submission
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


def approved(
    submission: Submission, candidates: Iterable[Candidate | PassedOver], approve: Callable[[Plan], bool]
) -> list[Candidate | PassedOver]:
    """Each source is read once, so what is recorded is the very thing that was approved."""
    made: list[Candidate | PassedOver] = []
    try:
        made.extend(candidates)
        if not approve(make_plan(submission, made)):
            raise DocferryError("Nothing was submitted, and nothing was paid.", code="declined")
    except BaseException:
        _delete(_stored(_taken(made, Counter())))
        raise
    return made


def record_batch(submission: Submission, candidates: Iterable[Candidate | PassedOver], batch: dict[str, Any]) -> None:
    passed_over: Counter[str] = Counter()
    unsent: list[Candidate] = []
    offset, flushed = 0, time.monotonic()
    try:
        for candidate in _taken(candidates, passed_over):
            unsent.append(candidate)
            if len(unsent) >= CHUNK or time.monotonic() - flushed > _CHUNK_SECONDS:
                chunk, unsent = unsent, []
                _record(submission, chunk, batch | {"offset": offset})
                offset, flushed = offset + len(chunk), time.monotonic()
    except BaseException:
        _delete(_stored(unsent))
        if offset:
            # What is recorded goes ahead, so its batch must be able to end.
            submission.ledger.jobs.seal(batch["id"])
        raise
    _record(submission, unsent, batch | {"offset": offset, "sealed": True, "passed_over": dict(passed_over)})


def record_keyed_batch(
    submission: Submission, candidates: Iterable[Candidate | PassedOver], batch: dict[str, Any]
) -> bool:
    """Returns whether it was recorded before.

    Every source is read first, and the chunks are always the same. So the ledger takes each chunk once, from whichever
    repeat brings it first, and a repeat completes a batch whose submitter died.
    """
    passed_over: Counter[str] = Counter()
    unsent: list[Candidate] = []
    try:
        unsent.extend(_taken(candidates, passed_over))
        request, repeated = digest(*map(_what_is_asked, unsent), length=16), bool(unsent)
        for offset in range(0, len(unsent) or 1, CHUNK):
            chunk, unsent = unsent[:CHUNK], unsent[CHUNK:]
            end = {} if unsent else {"sealed": True, "passed_over": dict(passed_over)}
            if _record(submission, chunk, batch | {"offset": offset, "request": request} | end):
                repeated = False
            elif find_batch(submission.ledger, batch["id"]).request != request:
                message = f"That idempotency key belongs to batch {batch['id']}, which has other sources or outputs."
                raise IdempotencyConflict(message, field="idempotency_key")
    finally:
        _delete(_stored(unsent))
    return repeated


def _taken(candidates: Iterable[Candidate | PassedOver], passed_over: Counter[str]) -> Iterator[Candidate]:
    for candidate in candidates:
        if isinstance(candidate, PassedOver):
            passed_over[candidate.kind] += 1
        else:
            yield candidate


def _what_is_asked(candidate: Candidate) -> str:
    if "job" in candidate:
        return str(candidate["job"]["id"])
    return json.dumps([candidate["source"], candidate.get("parameters")], sort_keys=True)


def _record(submission: Submission, candidates: list[Candidate], batch: dict[str, Any] | None = None) -> list[Outcome]:
    stored = _stored(candidates)
    try:
        if any("job" in candidate for candidate in candidates):
            prepare_output(submission.ledger, submission.folder)
    except BaseException:
        _delete(stored)
        raise
    # If Redis doesn't answer, the jobs may be recorded all the same, so their files stay.
    outcomes = submission.ledger.jobs.submit(submission.account, candidates, batch)
    if outcomes:
        _delete(stored - {outcome.stored_source or "" for outcome in outcomes})
    elif stored:
        # This part of the batch was recorded before: by a repeat, or by this call if Redis's first answer was lost.
        jobs = submission.ledger.reports.jobs([each["job"]["id"] for each in candidates if "job" in each])
        _delete(stored - {job.source for job in jobs if job})
    return outcomes


def _stored(candidates: Iterable[Candidate]) -> set[str]:
    return {candidate["job"]["source"] for candidate in candidates if candidate.get("job", {}).get("stored")}


def _delete(locations: Iterable[str]) -> None:
    for location in locations:
        sources.delete(location)
