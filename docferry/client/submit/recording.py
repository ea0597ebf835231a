"""Records entries in the ledger: one at a time, or a batch in chunks so that work starts at once."""

import time
from collections import Counter
from collections.abc import Iterable
from typing import Any

from docferry.client.job import Job
from docferry.client.mounts import prepare_output
from docferry.client.submit.submission import Entry, Submission
from docferry.files import sources
from docferry.files.intake.walk import PassedOver
from docferry.ledger.jobs import CHUNK, Outcome

_CHUNK_SECONDS = 0.1


def record_job(submission: Submission, entry: Entry) -> Job:
    (outcome,) = _record(submission, [entry])
    if outcome.error:
        raise outcome.error
    assert outcome.job
    return Job(submission.ledger, outcome.job, outcome.repeated)


def record_batch(submission: Submission, entries: Iterable[Entry | PassedOver], batch: dict[str, Any]) -> None:
    passed_over: Counter[str] = Counter()
    unsent: list[Entry] = []
    offset, flushed = 0, time.monotonic()
    try:
        for entry in entries:
            if isinstance(entry, PassedOver):
                passed_over[entry.reason] += 1
                continue
            unsent.append(entry)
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


def _record(submission: Submission, entries: list[Entry], batch: dict[str, Any] | None = None) -> list[Outcome]:
    stored = _stored(entries)
    try:
        if any("job" in entry for entry in entries):
            prepare_output(submission.ledger, submission.folder)
    except BaseException:
        _delete(stored)
        raise
    # If Redis doesn't answer, the jobs may be recorded all the same, so their files stay.
    outcomes = submission.ledger.jobs.submit(submission.account, entries, batch)
    if outcomes:
        _delete(stored - {outcome.stored_source or "" for outcome in outcomes})
    return outcomes


def _stored(entries: list[Entry]) -> set[str]:
    return {entry["job"]["source"] for entry in entries if entry.get("job", {}).get("stored")}


def _delete(locations: Iterable[str]) -> None:
    for location in locations:
        sources.delete(location)
