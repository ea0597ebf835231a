"""How each account stands: its slots, its workers, and above all why nothing is finishing, if nothing is."""

import statistics
from typing import Any

from docferry.model import deliveries
from docferry.model.blockers import ASKED_FOR, Cause
from docferry.model.causes import HARMLESS, STANDSTILL, Diagnosis, Slot, is_partial
from docferry.model.job import ANYONE, UNFINISHED, Status
from docferry.model.records import AccountOverview, JobSince
from docferry.model.reports import StatusReport

# A task is overdue at this many times the usual pace, and never sooner than the minimum.
OVERDUE_FACTOR, OVERDUE_MINIMUM = 10, 600
# Until a task has been timed, it is overdue after an hour and this many seconds for each page.
UNTIMED_SECONDS_PER_PAGE = 20


class AccountStatus:
    def __init__(self, overview: AccountOverview) -> None:
        record, now = overview.record, overview.now
        self.id, self.service, self.slots, self._now = record.id, record.service, record.slots, now
        self.counts = dict(overview.counts)
        self.unfinished = sum(self.counts[status] for status in UNFINISHED)
        self.reconciled = overview.epoch is not None and record.trusted == overview.epoch
        self.paused = any(blocker.code == "paused" for blocker in overview.blockers)
        #: Whether a launch is under way or unanswered.
        self.in_doubt = any(holder.job.status == Status.READY for holder in overview.holders)
        self.workers = [worker for worker in record.workers.values() if worker.ends > now]
        self.troubled, self.troubled_count = overview.troubled, overview.troubled_count
        self.incomplete = overview.incomplete
        aside = ("jobs_paused", "tenant_limit")
        unasked = (job.asked for job, blocker in overview.unlaunched if not blocker or blocker.code not in aside)
        #: The age in seconds of the oldest unlaunched job that isn't set aside on purpose.
        self.oldest_wait = (now - min(unasked, default=now)) / 1000
        #: For how many seconds something should have moved, and nothing has.
        self.quiet = (now - (record.quiet_since or now)) / 1000
        self.seconds_per_page = statistics.median(overview.samples) / 1000 if overview.samples else None
        #: [time, our tasks, other people's], newest first, if it was asked for. Times with no entry had none of ours.
        self.history = overview.history
        self.holders = [self._own_slot(holder) for holder in overview.holders]
        for remote_id, task in record.foreign.items() if self.unfinished else ():
            self.holders.append(Slot(None, task["name"], remote_id, (now - task["since"]) / 1000))
        #: Those of `causes` that hold unfinished jobs up.
        self.job_causes = Diagnosis(overview, self.workers, self.holders).causes()
        #: For each kind of outbox item, and for erasures.
        self.backlogs = dict(sorted(overview.backlogs.items()))
        self.deliveries_stuck = {kind for kind, each in self.backlogs.items() if deliveries.is_stuck(each, now)}
        undelivered = (cause for kind, each in self.backlogs.items() for cause in deliveries.causes(kind, each, now))
        self.causes: list[Cause] = [*self.job_causes, *undelivered]

    @property
    def held_up_by(self) -> list[Cause]:
        """The causes that keep its work from finishing, if it has any."""
        moving = self.counts["running"] + self.counts["downloading"] > self.troubled_count and self.quiet < STANDSTILL
        causes = (cause for cause in self.job_causes if self.unfinished and cause.code not in HARMLESS)
        return [cause for cause in causes if not (moving and is_partial(cause))]

    @property
    def stalled(self) -> bool:
        """Whether its work is held up by something that nobody has asked for."""
        return any(cause.code not in ASKED_FOR for cause in self.held_up_by)

    def serves_anyone(self) -> bool:
        """Whether a worker is alive that isn't just one `convert` command's."""
        return any(worker.owner == ANYONE for worker in self.workers)

    def to_dict(self) -> dict[str, Any]:
        return StatusReport.of(self).model_dump()

    def _own_slot(self, holder: JobSince) -> Slot:
        job, seconds = holder.job, (self._now - holder.since) / 1000
        if self.seconds_per_page is None:
            limit = 3600.0 + UNTIMED_SECONDS_PER_PAGE * job.pages
        else:
            limit = max(OVERDUE_FACTOR * self.seconds_per_page * job.pages, OVERDUE_MINIMUM)
        return Slot(job.whole or job.id, job.name, job.remote_id, seconds, seconds > limit)
