"""The jobs and their money. Nothing runs in the background: jobs catch up with the clock when they are read."""

import json
import time
from dataclasses import replace
from typing import Any
from uuid import uuid4

from pydantic import BaseModel, Field

from docferry.sandbox.reports import RefabricJob
from docferry.sandbox.server.reply import RequestError
from docferry.sandbox.server.state import State


class Script(BaseModel):
    """What a job is to do, read from its input. Each output costs 1."""

    outputs: int = Field(1, ge=1, le=100)
    missing: int = Field(0, ge=0)  # So many of the outputs become warnings instead.
    queue_seconds: float = Field(0, ge=0)  # X-Refabric-Start-Timeout limits this.
    # This many jobs with the same input fail before one succeeds.
    fail_times: int = Field(0, ge=0)
    error: dict[str, Any] = {"code": "sandbox_failure", "message": "The job was told to fail.", "retryable": True}
    # A lifecycle to report in place of the true one.
    lifecycle: str | None = None

    @classmethod
    def of(cls, task_input: Any) -> Script:
        return cls.model_validate(task_input if isinstance(task_input, dict) else {})


class Jobs:
    def __init__(self, state: State) -> None:
        self.state = state
        state.database.execute("CREATE TABLE IF NOT EXISTS refabric_jobs (id TEXT PRIMARY KEY, job TEXT)")
        rows = state.database.execute("SELECT job FROM refabric_jobs")
        stored = (RefabricJob(**json.loads(text)) for (text,) in rows)
        self._jobs = {job.job_id: job for job in sorted(stored, key=lambda job: job.submitted_at)}

    def submit(self, user: str, path: str, task_input: Any, key: str | None, timeout: float | None) -> RefabricJob:
        estimate, jobs = Script.of(task_input).outputs, self.of(user)
        if first := next((job for job in jobs if key and job.idempotency_key == key), None):
            if (first.path, first.input, first.start_timeout) != (path, task_input, timeout):
                raise RequestError(409, "idempotency_conflict", "The key belongs to another request.")
            return first
        balance = self.state.options.balance
        if balance is not None and sum(job.held + job.charged for job in jobs) + estimate > balance:
            raise RequestError(402, "insufficient_balance", "The balance doesn't cover the estimate.")
        job = RefabricJob(f"job_{uuid4().hex}", user, path, task_input, key, timeout, time.time(), held=estimate)
        return self._save(job)

    def of(self, user: str) -> list[RefabricJob]:
        """Oldest first."""
        return [self._advance(job) for job in list(self._jobs.values()) if job.user == user]

    def get(self, user: str, job_id: str) -> RefabricJob:
        job = self._jobs.get(job_id)
        if job is None or job.user != user:
            raise RequestError(404, "job_not_found", "There is no such job.", field="job_id")
        return self._advance(job)

    def refabric_jobs(self) -> list[dict[str, Any]]:
        return [vars(self._advance(job)) for job in list(self._jobs.values())]

    def refabric_finish(self, job_id: str, cancel: bool = False, delivered: int = 0) -> None:
        job = self._jobs.get(job_id)
        if job is None or not job.held:
            raise ValueError("No unfinished job has that id.")
        if delivered and not (cancel and 0 < delivered < job.held):
            raise ValueError("delivered goes with cancel, and must be less than the job's outputs.")
        self._save(replace(job, lifecycle="cancelled", held=0, charged=delivered) if cancel else self._settled(job))

    def _advance(self, job: RefabricJob) -> RefabricJob:
        if not job.held:
            return job
        options, age, wait = self.state.options, time.time() - job.submitted_at, Script.of(job.input).queue_seconds
        if job.start_timeout is not None and job.start_timeout < min(age, wait):
            error = {"code": "start_timeout", "message": "The job did not start in time.", "retryable": True}
            return self._save(replace(job, lifecycle="failed", error=error, held=0))
        if age >= wait + options.base_seconds and not options.hold:
            return self._save(self._settled(job))
        return replace(job, lifecycle="running") if age >= wait else job

    def _settled(self, job: RefabricJob) -> RefabricJob:
        script = Script.of(job.input)
        earlier = sum(each.input == job.input and each.submitted_at < job.submitted_at for each in self._jobs.values())
        delivered = max(script.outputs - script.missing, 0)
        if earlier < script.fail_times or not delivered:
            return replace(job, lifecycle="failed", error=script.error, held=0)
        return replace(job, lifecycle="succeeded", held=0, charged=delivered)

    def _save(self, job: RefabricJob) -> RefabricJob:
        self._jobs[job.job_id] = job
        self.state.database.execute("REPLACE INTO refabric_jobs VALUES (?, ?)", (job.job_id, json.dumps(vars(job))))
        return job
