"""A conversion as a task of the application's own Celery app, for `delay`, chains, groups and chords.

`convert` submits the job and steps aside. When the job ends, docferry sends `finish` under the same task id, with the
same chain, chord and links, and Celery goes on from there. Any message can come twice, so the ledger says which one
may end the task.
"""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NoReturn

from celery import Task, shared_task
from celery.exceptions import Ignore

from docferry.client.client import Client
from docferry.client.job import Job
from docferry.errors import BudgetExceeded, InvalidDocument, InvalidRequest, LedgerUnavailable
from docferry.notify.celery_adapter import in_place_of

__all__ = ["convert"]

log = logging.getLogger("docferry")

_AGAIN_AFTER = 5


class _EndsOnce(Task):  # type: ignore[type-arg]
    acks_late = reject_on_worker_lost = True
    # A late copy would write STARTED over the task's result.
    track_started = False
    # Celery logs this much of a result: the job's id and status. A tenant or metadata couldn't be erased from a log.
    resultrepr_maxsize = 50
    # A customer's mistake is logged as one line, and not as a crash.
    throws = (InvalidDocument, BudgetExceeded)

    @contextmanager
    def client(self) -> Iterator[Client]:
        """An error inside ends the task, unless it is an outage of Redis."""
        try:
            with Client() as client:
                try:
                    yield client
                except Ignore, LedgerUnavailable:
                    raise
                except Exception:
                    self.claim_the_end(client)
                    raise
        except LedgerUnavailable as error:
            log.warning("%s will be tried again: %s", self.name, error)
            self._come_again()

    def claim_the_end(self, client: Client) -> None:
        """Returns only to the one message that may end the task."""
        verdict = client.ledger.canvas.claim_end(str(self.request.id))
        if verdict == "taken":
            # Its holder may die before it has ended the task.
            self._come_again()
        if verdict == "ended":
            raise Ignore

    def after_return(self, *outcome: Any) -> None:
        """By now Celery has stored the result, and has sent whatever follows."""
        if not self.request.is_eager:
            with Client() as client:
                client.ledger.canvas.note_end(str(self.request.id))

    def _come_again(self) -> NoReturn:
        # `retry` would write RETRY over the task's result.
        in_place_of(self, self.request, self.request.args, self.request.kwargs).apply_async(countdown=_AGAIN_AFTER)
        raise Ignore


@shared_task(name="docferry.canvas.convert", base=_EndsOnce, bind=True)
def convert(self: _EndsOnce, /, source: Any, **options: Any) -> dict[str, Any]:
    """Takes the arguments of `Client.submit`, and gives `job.to_dict()` or raises the job's error.

    `source` can be the previous task's result. That of another `convert` stands for its output.
    """
    if self.request.is_eager or self.request.called_directly:
        with Client() as client:
            return _outcome(_submit(client, source, options, on_done=None).wait())
    with self.client() as client:
        if not client.ledger.canvas.has_begun(str(self.request.id)):
            _submit(client, source, options, on_done=in_place_of(self.app.tasks[finish.name], self.request, (), {}))
            client.ledger.canvas.note_submit(str(self.request.id))
    raise Ignore


@shared_task(name="docferry.canvas.finish", base=_EndsOnce, bind=True)
def finish(self: _EndsOnce, job_id: str) -> dict[str, Any]:
    with self.client() as client:
        job = client.get(job_id)
        if not job.status.finished:
            # It was retried meanwhile, and its next end sends this again.
            raise Ignore
        self.claim_the_end(client)
    return _outcome(job)


def _submit(client: Client, source: Any, options: dict[str, Any], on_done: Any) -> Job:
    if "on_done" in options:
        raise InvalidRequest("convert takes no on_done. Use link, or a chain.", field="on_done")
    if isinstance(source, Mapping) and source.get("output"):
        source = source["output"]
    return client.submit(source, **options, on_done=on_done)


def _outcome(job: Job) -> dict[str, Any]:
    if job.error:
        raise job.error
    return job.to_dict()
