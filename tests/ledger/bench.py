"""Runs the simulation in order, for tests that need one exact sequence of events."""

from dataclasses import replace

from docferry.ledger.work import Intent
from tests.ledger.model import Simulation


class Bench(Simulation):
    def submit(self, name="doc", **fields):
        return self.clockwork.ledger.jobs.submit(self.account, [self.clockwork.entry(name, **fields)])[0].job.id

    def job(self, job_id):
        return self.clockwork.ledger.reports.jobs([job_id])[0]

    def run(self, milliseconds=1, unserved=()):
        """Lets time pass, with a heartbeat each second, and runs whatever becomes due."""
        for start in range(0, milliseconds, 1000):
            self.clockwork.advance(min(1000, milliseconds - start))
            while (due := self.dispatch()).messages or due.watch or not due.sleep:
                self.run_all(unserved)

    def lease_for(self, step):
        """Runs everything else, up to a claim of that step."""
        while True:
            if self.workers:
                self.advance(self.workers[0])
            elif not self.messages:
                self.clockwork.advance(1)
                self.dispatch()
            elif (message := self.messages.pop(0))[2] == step:
                return self.work.claim(self.account, *message)
            else:
                self.receive(message)

    def cancel(self, job_id):
        self.control("cancel", job_id)

    @property
    def tokens(self):
        return self.clockwork.redis.scard(self.clockwork.key("tokens"))

    @property
    def status(self):
        return self.clockwork.ledger.reports.status()[self.account.id]

    @property
    def causes(self):
        return [cause.code for cause in self.status.causes]

    def control(self, action, job, **details):
        return next(self.clockwork.ledger.jobs.control(action, [job], marker="m", **details))

    def end_tasks(self, state="succeeded"):
        for task in self.vendor.living("running").values():
            task.state = state

    def expire_tasks(self):
        for task in self.vendor.tasks.values():
            task.expired = True

    def lose_copies(self):
        """Of every result, in the store and in the output folders."""
        for copies in (self.store.kept, self.folders.results, self.folders.receipts):
            copies.clear()

    def use_key(self, key):
        self.account = self.clockwork.account = replace(self.account, api_key=key)

    def launch_unheard(self):
        """The launch is accepted, and its worker dies."""
        lease = self.lease_for("launch")
        assert isinstance(lease.intend_launch(), Intent)
        self.vendor.launch(lease.conversion.remote_id)
