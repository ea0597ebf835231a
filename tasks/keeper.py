"""Keeps the lease of each running step alive, for as long as the step gets anywhere."""

import logging
import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from docferry.conversion import Trouble
from docferry.files import locations
from docferry.ledger.work import Lease
from docferry.tasks.step import Interrupted

log = logging.getLogger("docferry.steps")

# Breaks a pool process out of the step that it is running, even out of a stalled transfer.
INTERRUPT = signal.SIGUSR2
RENEW_EVERY = 1.0

# A step that waits for a dead mount uses no processor time. One that waits for an object store wakes each second.
_IDLE_SECONDS = {"local": 0.00005, "remote": 0.001}
# A request's own timeout is as long as the stall, and must strike first.
_MARGIN = 2 * RENEW_EVERY
_MOST_DOUBLINGS = 5


class LeaseKeeper:
    """In a pool process, which runs one step at a time, it also ends a step that has lost its lease or that hangs."""

    def __init__(self, stall_seconds: float) -> None:
        self._stall_seconds = stall_seconds
        self._leases: dict[int, Lease] = {}
        self._pool_parent: int | None = None
        self._progress_at = self._busy = 0.0

    def enter_pool_process(self) -> None:
        signal.signal(INTERRUPT, self._interrupt)
        self._pool_parent = os.getppid()

    @contextmanager
    def holding(self, lease: Lease) -> Iterator[None]:
        try:
            self._progress_at = time.monotonic()
            self._leases[threading.get_ident()] = lease
            yield
        finally:
            self._leases.pop(threading.get_ident(), None)

    def look(self) -> None:
        """Call it every RENEW_EVERY seconds, always from the same thread."""
        if self._pool_parent not in (None, os.getppid()):
            # Only Linux ends a pool process with its parent.
            os._exit(1)
        location = next(reversed(locations.in_use[:]), None)
        progressed = self._has_worked(remote=location is not None and not locations.is_local(location))
        for thread, lease in list(self._leases.items()):
            held = lease.renew(progressed)
            if not self._pool_parent or lease.ending.is_set() or self._leases.get(thread) is not lease:
                continue
            if location and self._has_stalled(lease):
                self._give_up(lease, location)
            if not held:
                signal.pthread_kill(thread, INTERRUPT)

    def _has_worked(self, remote: bool) -> bool:
        """Judged by the other threads' processor time, which needs no help from the libraries that they are in."""
        before, self._busy = self._busy, time.process_time() - time.thread_time()
        if worked := self._busy - before > _IDLE_SECONDS["remote" if remote else "local"]:
            self._progress_at = time.monotonic()
        return worked

    def _has_stalled(self, lease: Lease) -> bool:
        # A disk may only be slow to sync a big file, so each stall doubles the job's patience.
        patience = self._stall_seconds * 2.0 ** min(lease.job.stalls, _MOST_DOUBLINGS)
        return time.monotonic() - self._progress_at > patience + _MARGIN

    def _give_up(self, lease: Lease, location: str) -> None:
        """No signal ends a wait for a dead mount, so the process goes. Celery starts another."""
        error = locations.unavailable(location, "it doesn't answer")
        log.warning("%s: %s: %s", lease.job.step, error.code, error, extra={"job": lease.job.id})
        lease.record_failure(Trouble(error, "hang"))
        # Any other status would be counted as a crash too.
        os._exit(0)

    def _interrupt(self, signum: int, frame: FrameType | None) -> None:
        if self._leases.pop(threading.get_ident(), None):
            raise Interrupted
