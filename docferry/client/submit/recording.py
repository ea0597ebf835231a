"""Records candidates in the ledger: one at a time, or a batch in chunks so that work starts at once."""

import time
from collections import Counter
from collections.abc import Iterable
from typing import Any

from docferry.client.job import Job, add_forecasts
from docferry.client.mounts import prepare_output
from docferry.client.submit.submission import Candidate, Submission
from docferry.files import sources
from docferry.files.intake.walk import PassedOver
from docferry.ledger.jobs import CHUNK, Outcome

_CHUNK_SECONDS = 0.1


def record_job(submission: Submission, candidate: Candidate) -> Job:
    (outcome,) = _record(submission, [candidate])
    if outcome.error:
        raise outcome.error
    assert outcome.job
    return add_forecasts(submission.ledger, [Job(submission.ledger, outcome.job, outcome.repeated)])[0]


def record_batch(submission: Submission, candidates: Iterable[Candidate | PassedOver], batch: dict[str, Any]) -> None:
    passed_over: Counter[str] = Counter()
    unsent: list[Candidate] = []
    offset, flushed = 0, time.monotonic()
    try:
        for candidate in candidates:
            if isinstance(candidate, PassedOver):
                passed_over[candidate.reason] += 1
                continue
            unsent.append(candidate)
            if len(unsent) >= CHUNK or time.monotonic() - flushed > _CHUNK_SECONDS:
                chunk, unsent = unsent, []
                _record(submission, chunk, batch | {"offset": offset})
                offset, flushed = offset + len(chunk), time.monotonic()
    except BaseException:
        _delete(_stored(unsent))
        if offset:
            # What is recorded goes ahead, so its batch must be able to end.
            _record(submission, [], batch | {"sealed": True})
        raise
    _record(submission, unsent, batch | {"offset": offset, "sealed": True, "passed_over": dict(passed_over)})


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
    return outcomes


def _stored(candidates: list[Candidate]) -> set[str]:
    return {candidate["job"]["source"] for candidate in candidates if candidate.get("job", {}).get("stored")}


def _delete(locations: Iterable[str]) -> None:
    for location in locations:
        sources.delete(location)
