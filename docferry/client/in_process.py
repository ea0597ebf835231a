"""Sends `on_done` from the submitter's process, for an eager or `memory://` app, which no worker can reach."""

import threading
import time
from contextlib import closing
from typing import Any

from docferry.client.job import Job
from docferry.errors import LedgerUnavailable, NotFound
from docferry.ledger import Ledger
from docferry.notify import JOB_HEADER
from docferry.settings import Settings

_LOOK_EVERY = 0.1


def call_back(settings: Settings, on_done: Any, jobs: list[Job]) -> None:
    """An eager task has run by the time its sender goes on, so with an eager app this waits for the jobs."""
    if on_done.app.conf.task_always_eager:
        for job in jobs:
            _send(on_done, job.wait())
    else:
        threading.Thread(target=_watch, args=(settings, on_done, jobs), name="docferry-on-done", daemon=True).start()


def _watch(settings: Settings, on_done: Any, jobs: list[Job]) -> None:
    # The submitter may close its client, and its handles must not change under it.
    ledger = Ledger(settings)
    waiting = [Job(ledger, job.record) for job in jobs]
    with closing(ledger.connection):
        while waiting:
            waiting = [job for job in waiting if not _is_settled(on_done, job)]
            time.sleep(_LOOK_EVERY)


def _is_settled(on_done: Any, job: Job) -> bool:
    created = job.record.created
    try:
        job.reload()
    except LedgerUnavailable:
        return False
    except NotFound:
        return True
    # Once the ledger has been emptied, the same id is the next test's job.
    if job.record.created == created and job.status.finished:
        _send(on_done, job)
    return job.record.created != created or job.status.finished


def _send(on_done: Any, job: Job) -> None:
    on_done.apply_async((job.id,), headers=(on_done.options.get("headers") or {}) | {JOB_HEADER: job.id})
