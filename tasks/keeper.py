"""Keeps the lease of each running step alive, for as long as the step gets anywhere."""

import logging
import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from docferry import progress
from docferry.conversion import Trouble
from docferry.files import locations
from docferry.ledger.work import Lease
from docferry.model.job import JobRecord
from docferry.tasks.step import Interrupted

log = logging.getLogger("docferry.steps")

# Breaks a pool process out of the step that it is running, even out of a stalled transfer.
INTERRUPT = signal.SIGUSR2
RENEW_EVERY = 1.0

# A request's own timeout is as long as the stall, and must strike first.
_MARGIN = 2 * RENEW_EVERY
_MOST_DOUBLINGS = 5


class LeaseKeeper:
    """In a pool process, which runs one step at a time, it also ends a step that has lost its lease or that hangs."""

    def __init__(self, stall_seconds: float) -> None:
        self._stall_seconds = stall_seconds
        self._leases: dict[int, Lease] = {}
        self._pool_parent: int | None = None
        self._looked_at = 0.0

    def enter_pool_process(self) -> None:
        signal.signal(INTERRUPT, self._interrupt)
        self._pool_parent = os.getppid()

    @contextmanager
    def holding(self, lease: Lease) -> Iterator[None]:
        try:
            progress.report()
            self._leases[threading.get_ident()] = lease
            yield
        finally:
            self._leases.pop(threading.get_ident(), None)

    def look(self) -> None:
        """Call it every RENEW_EVERY seconds, always from the same thread."""
        if self._pool_parent not in (None, os.getppid()):
            # Only Linux ends a pool process with its parent.
            os._exit(1)
        location, reported_at = next(reversed(locations.in_use[:]), None), progress.reported_at
        progressed, self._looked_at = reported_at > self._looked_at, time.monotonic()
        for thread, lease in list(self._leases.items()):
            # Before Redis is asked, so that a hang is noticed even while that fails.
            if location and self._watches(thread, lease) and self._looked_at - reported_at > self._patience(lease.job):
                self._give_up(lease, location)
            if not lease.renew(progressed) and self._watches(thread, lease):
                signal.pthread_kill(thread, INTERRUPT)

    def _watches(self, thread: int, lease: Lease) -> bool:
        return bool(self._pool_parent) and not lease.ending.is_set() and self._leases.get(thread) is lease

    def _patience(self, job: JobRecord) -> float:
        # A disk may only be slow to sync a big file, so each stall doubles it.
        stalls = job.tries if job.trouble and job.trouble.facts.get("hung") else 0
        return self._stall_seconds * 2.0 ** min(stalls, _MOST_DOUBLINGS) + _MARGIN

    def _give_up(self, lease: Lease, location: str) -> None:
        """No signal ends a wait for a dead mount, so the process goes. Celery starts another."""
        error = locations.hanging(location)
        try:
            log.warning("%s: %s: %s", lease.job.step, error.code, error, extra={"job": lease.job.id})
            lease.record_failure(Trouble(error, "hang"))
        finally:
            # Any other status would be counted as a crash too.
            os._exit(0)

    def _interrupt(self, signum: int, frame: FrameType | None) -> None:
        if self._leases.pop(threading.get_ident(), None):
            raise Interrupted
