"""A conversion as a task of the application's own Celery app, for `delay`, chains, groups and chords.

`convert` submits the job and steps aside. When the job ends, docferry sends `finish` under the same task id, with the
same chain, chord and links, and Celery goes on from there. Any message can come twice, so the ledger says which one
may end the task.
"""

import json
import logging
import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, Literal, NoReturn, Protocol, Unpack, cast

from celery import Task, shared_task, states
from celery.canvas import Signature
from celery.exceptions import Ignore
from celery.result import AsyncResult
from kombu.utils.json import register_type

from docferry.client.client import Client
from docferry.client.job import Job
from docferry.client.submit.finding import OneSource, Url
from docferry.client.submit.submission import Options, Path
from docferry.errors import (
    BudgetExceeded,
    DocferryError,
    InvalidDocument,
    InvalidRequest,
    LedgerUnavailable,
    from_stored,
)
from docferry.ledger import Ledger
from docferry.model.filters import JobFilter
from docferry.model.job import UNFINISHED
from docferry.model.public import Outcome, To
from docferry.notify import FINISH
from docferry.notify.celery_adapter import has_stamp, in_place_of, is_in_chord, on_revoke, send_followers_with

__all__ = ["convert"]

log = logging.getLogger("docferry")

_AGAIN_AFTER = 5
# Celery would take None for three retries.
_UNTIL_SENT = {"retry": True, "retry_policy": {"max_retries": 10**9, "interval_step": 0.2, "interval_max": 1}}

register_type(Url, None, lambda url: {"docferry_url": [url.address, url.allow_private]})


class _EndsOnce(Task):  # type: ignore[type-arg]
    acks_late = reject_on_worker_lost = True
    # A late copy would write STARTED over the task's result.
    track_started = False
    # Celery logs this much of a result: the job's id and status. A tenant or metadata couldn't be erased from a log.
    resultrepr_maxsize = 50
    # A customer's mistake is logged as one line, and not as a crash.
    throws = (InvalidDocument, BudgetExceeded)

    def signature(self, args: Any = None, kwargs: Any = None, *more: Any, **options: Any) -> Any:
        return super().signature(*_with_paths_as_text(args, kwargs), *more, **options)

    def apply_async(self, args: Any = None, kwargs: Any = None, *more: Any, **options: Any) -> Any:
        return super().apply_async(*_with_paths_as_text(args, kwargs), *more, **options)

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
                    self.claim_the_end(client, succeeded=False)
                    raise
        except LedgerUnavailable as error:
            log.warning("%s will be tried again: %s", self.name, error)
            self._come_again()

    def claim_the_end(self, client: Client, succeeded: bool) -> None:
        """Returns only to the one message that may end the task."""
        task_id = str(self.request.id)
        verdict = client.ledger.canvas.claim_end(task_id, succeeded)
        if verdict == "taken":
            # Its holder may die before it has ended the task.
            self._come_again()
        if verdict == "revoked":
            # A worker that had heard of the revoke would have done this, and discarded the message.
            self.backend.mark_as_revoked(task_id, "revoked", request=self.request)
            client.ledger.canvas.note_end(task_id)
        if verdict != "claimed":
            raise Ignore
        # Celery would try for a moment, and then fail a task whose result is paid for.
        send_followers_with(self, _UNTIL_SENT)

    def after_return(self, status: str, *outcome: Any) -> None:
        """By now Celery has stored the result, and has sent whatever follows. An error here would fail the task."""
        if not self.request.is_eager:
            task_id, resumes = str(self.request.id), status == states.FAILURE and not is_in_chord(self.request)
            _tell_ledger(lambda ledger: ledger.canvas.note_end(task_id, resumes=resumes)).join(_AGAIN_AFTER)

    def _come_again(self) -> NoReturn:
        # `retry` would write RETRY over the task's result.
        again = in_place_of(self, self.request, self.request.args, self.request.kwargs)
        again.apply_async(countdown=_AGAIN_AFTER, **_UNTIL_SENT)
        raise Ignore


def _convert(self: _EndsOnce, /, source: Any, *, errors: str = "raise", **options: Any) -> Outcome:
    """Takes the arguments of `Client.submit`, and gives `job.to_dict()` or raises the job's error.

    With `errors="return"`, a refusal or a failure is a result too. `source` can be the previous task's result. That of
    another `convert` stands for its output.
    """
    task_id = str(self.request.id)
    try:
        if self.request.is_eager or self.request.called_directly:
            with Client() as client:
                job = _submit(client, source, errors, options, on_done=None).wait()
                if self.request.is_eager:
                    client.ledger.canvas.note_end(task_id, job.id)
            return _outcome(job, errors)
        with self.client() as client:
            task = client.ledger.canvas.get(task_id)
            if not task.job and not task.ended:
                on_done = in_place_of(self.app.tasks[FINISH], self.request, (), {"errors": errors})
                if "pickle" in self.app.conf.accept_content:
                    # This message may have been pickled, whatever the app's default is.
                    on_done.set(serializer="pickle")
                _submit(client, source, errors, options, on_done)
        raise Ignore
    except DocferryError as error:
        if errors != "return":
            raise
        return _refused(error, source, options)


@shared_task(name=FINISH, base=_EndsOnce, bind=True)
def finish(self: _EndsOnce, job_id: str, errors: str = "raise") -> Outcome:
    try:
        with self.client() as client:
            job = client.get(job_id)
            if not job.status.finished and not client.ledger.canvas.get(str(self.request.id)).revoked:
                # It was retried meanwhile, and its next end sends this again.
                raise Ignore
            self.claim_the_end(client, succeeded=not job.error)
    except DocferryError as error:
        if errors != "return":
            raise
        return _refused(error, None, {})
    return _outcome(job, errors)


class _Call[Result](Protocol):
    def __call__(
        self,
        source: OneSource | Outcome = ...,
        *,
        to: To,
        out: Path | None = None,
        translate: str | None = None,
        name: str | None = None,
        idempotency_key: str | None = None,
        errors: Literal["raise", "return"] = "raise",
        **options: Unpack[Options],
    ) -> Result: ...


class _Convert(_Call[Outcome], Protocol):
    """Celery has no types of its own."""

    delay: _Call[AsyncResult[Outcome]]
    s: _Call[Signature[Outcome]]
    si: _Call[Signature[Outcome]]

    def __getattr__(self, name: str) -> Any: ...


convert = cast(_Convert, shared_task(name="docferry.canvas.convert", base=_EndsOnce, bind=True)(_convert))


def _with_paths_as_text(args: Any, kwargs: Any) -> tuple[Any, Any]:
    """To register Path with kombu would change how the application's other tasks are sent."""

    def plain(value: Any) -> Any:
        return os.fspath(value) if isinstance(value, os.PathLike) else value

    return tuple(map(plain, args or ())), {name: plain(value) for name, value in (kwargs or {}).items()}


def _submit(client: Client, source: Any, errors: str, options: dict[str, Any], on_done: Any) -> Job:
    if "on_done" in options:
        raise InvalidRequest("convert takes no on_done. Use link, or a chain.", field="on_done")
    if errors not in ("raise", "return"):
        raise InvalidRequest("errors must be raise or return.", field="errors")
    match source:
        case {"docferry_url": [address, allow_private]}:
            source = Url(address, allow_private)
        case {"output": str(output)}:
            source = output
        case {"output": None, "error": dict(error)}:
            raise from_stored(**error)
    return client.submit(source, **options, on_done=on_done)


def _outcome(job: Job, errors: str) -> Outcome:
    if job.error and errors != "return":
        raise job.error
    return job.to_dict()


def _refused(error: DocferryError, source: Any, options: Mapping[str, Any]) -> Outcome:
    """Shaped like a failed job. A URL is left out, since it may be a credential."""
    path = str(source) if isinstance(source, str | os.PathLike) and not str(source).lower().startswith("http") else ""
    name = options.get("name") or os.path.basename(path)
    outcome = dict.fromkeys(Outcome.__annotations__) | {"status": "failed", "error": error.to_dict()}
    outcome |= {"source": path or name, "name": name, "parameters": {}, "pages": 0, "charged_pages": 0}
    outcome |= {"warnings": [], "timeline": [], "parts": []}
    outcome |= dict.fromkeys(("already_there", "paused", "cancel_requested"), False)
    outcome |= {field: options.get(field) for field in ("tenant", "budget", "idempotency_key")}
    outcome |= {"metadata": options.get("metadata") or {}, "priority": options.get("priority") or "normal"}
    return cast(Outcome, outcome)


def _tell_ledger(tell: Callable[[Ledger], None]) -> threading.Thread:
    """On a thread, which goes on trying while Redis is away."""

    def keep_trying() -> None:
        while True:
            with suppress(LedgerUnavailable), Client() as client:
                return tell(client.ledger)
            time.sleep(1)

    thread = threading.Thread(target=keep_trying, name="docferry-canvas", daemon=True)
    thread.start()
    return thread


def _revoke(ledger: Ledger, task_ids: list[str], stamps: dict[str, Any]) -> None:
    ledger.canvas.revoke(task_ids)
    for job in ledger.reports.matching_jobs(JobFilter(UNFINISHED)) if stamps else ():
        waiting = (json.loads(callback)["options"] for callback in ledger.canvas.callbacks(job))
        ledger.canvas.revoke(options["task_id"] for options in waiting if has_stamp(options, stamps))


on_revoke(lambda task_ids, stamps: _tell_ledger(lambda ledger: _revoke(ledger, task_ids, stamps)))
