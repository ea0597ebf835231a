"""Workers that run the real steps on the real scripts, and can be stopped between any two of their actions."""

from contextlib import contextmanager

from greenlet import greenlet

from docferry.conversion import Trouble
from docferry.errors import DocferryError
from docferry.files.paid import Order
from docferry.model.steps import STEPS
from docferry.tasks.chain import STEP_FUNCTIONS
from docferry.tasks.runner import run_and_record
from docferry.tasks.step import Step
from tests.ledger.stand_ins import Destination, Folders, Provider, Store, Vendor, stop


def trouble(scope, refused=False, code=None):
    return Trouble(DocferryError(scope, code=code or scope, retryable=scope != "final"), scope, refused=refused)


def code_of(error):
    """Of a JobRecord's error or trouble, if it has one."""
    return error and error.code


def message_of(error):
    return error and error.message


class SourcelessStep(Step):
    """No job here has a file."""

    def outline(self):
        return []

    @contextmanager
    def document(self):
        yield self.job, None


class Worker(greenlet):
    """Runs one step under its lease, or one watch, which has none."""

    def __init__(self, run, vendor, lease=None):
        super().__init__(lambda: run(self))
        self.provider, self.lease = Provider(vendor), lease
        self.party = self.result = None
        self.faulted = False


class Simulation:
    def __init__(self, clockwork):
        self.clockwork, self.work, self.account = clockwork, clockwork.ledger.work, clockwork.account
        self.vendor, self.store, self.folders = Vendor(self.account.slots), Store(), Folders()
        self.messages, self.workers = [], []
        # The workers whose launch the ledger has not had the answer to.
        self.unanswered = set()
        self._failures = {}

    def destination(self, lease, order):
        return Destination(self.folders, self.store, lease.job, lease.conversion)

    def fail_step(self, step, scope, refused=False, job=None):
        """From now on the step fails, for that job or for all. Returns a set that gathers the jobs it fails for."""
        self._failures[step, job] = scope, refused, (failed := set())
        return failed

    def dispatch(self):
        due = self.clockwork.dispatch()
        self.messages += [(message.job, message.fence, message.step) for message in due.messages]
        if due.watch:
            self._start(lambda worker: self._watch(worker, due.watch))
        return due

    def receive(self, message):
        if lease := self.work.claim(self.account, *message):
            self._start(lambda worker: self._step(worker, message[2]), lease)

    def advance(self, worker, fault=None):
        """Lets the worker go on to its next stop, or raises the fault where it stands."""
        worker.faulted |= fault is not None
        worker.throw(fault) if fault else worker.switch()
        if worker.provider.launching:
            self.unanswered.add(worker)
        if worker.dead:
            self.workers.remove(worker)
            if worker.result and worker.result.status and not worker.faulted:
                self.unanswered.discard(worker)

    def kill(self, worker):
        self.workers.remove(worker)
        worker.throw()

    def close(self):
        """A stopped greenlet is never collected, and may hold a file."""
        while self.workers:
            self.kill(self.workers[0])

    def run_all(self, unserved=(), frozen=()):
        """Leaves out the messages for `unserved` steps, and the `frozen` workers."""
        while True:
            if worker := next((each for each in self.workers if each not in frozen), None):
                self.advance(worker)
            elif message := next((each for each in self.messages if each[2] not in unserved), None):
                self.messages.remove(message)
                self.receive(message)
            else:
                return

    def _start(self, run, lease=None):
        self.workers.append(worker := Worker(run, self.vendor, lease))
        self.advance(worker)

    def _watch(self, worker, watch):
        try:
            found, running = worker.provider.survey()
        except Trouble as raised:
            self.work.watch_done(self.account, "worker", watch, raised)
            return
        if watch.kind == "reconcile":
            self.work.restore(self.account, watch, found)
        self.work.watch_done(self.account, "worker", watch, running)

    def _step(self, worker, name):
        lease, index = worker.lease, STEPS.index(name)

        def attempt():
            stop()
            if failure := self._failures.get((name, lease.job.id)) or self._failures.get((name, None)):
                scope, refused, failed = failure
                failed.add(lease.job.id)
                raise trouble(scope, refused)
            order = Order.of(lease.job, self.account.service, lease.conversion)
            destination = self.destination(lease, order)
            step = SourcelessStep(lease.job, lease.conversion, lease, worker.provider, order, destination, self.store)
            return step.run(STEP_FUNCTIONS[index])

        worker.result = run_and_record(name, lease, attempt)
        if worker.result.fence is not None:
            self.messages.append((lease.job.id, worker.result.fence, STEPS[index + 1]))
