"""A model of the vendor and of workers, which can be stopped between any two of their actions."""

from collections import Counter
from dataclasses import dataclass

from docferry.conversion import RemoteTask, TaskGone, Trouble
from docferry.errors import DocferryError
from docferry.ledger.work import StepResult
from docferry.model.job import STEPS

FAILURE = {"code": "BAD_SCAN", "message": "Unreadable.", "retryable": False}


@dataclass
class Task:
    tag: tuple
    state: str = "created"
    uploaded: bool = False
    expired: bool = False


class Vendor:
    def __init__(self, slots):
        self.slots, self.tasks, self.charges = slots, {}, Counter()

    def living(self, state=None):
        return {name: task for name, task in self.tasks.items() if not task.expired and state in (None, task.state)}

    def create(self, tag):
        self.tasks[name := f"task-{len(self.tasks)}"] = Task(tag)
        return name

    def task(self, name):
        if self.tasks[name].expired:
            raise TaskGone
        return self.tasks[name]

    def read(self, name):
        state = self.task(name).state
        return RemoteTask(name, state, FAILURE if state == "failed" else None)

    def launch(self, name):
        task = self.task(name)
        assert task.uploaded
        if task.state == "created":
            if len(self.living("running")) >= self.slots:
                raise Trouble(DocferryError("Full."), "slots", refused=True)
            task.state = "running"
            self.charges[task.tag] += 1
        return self.read(name)

    def survey(self):
        ranked = sorted(
            self.living().items(), key=lambda item: (item[1].tag[1], item[1].state != "created", item[1].uploaded)
        )
        return {task.tag[0]: (task.tag[1], self.read(name)) for name, task in ranked}


def trouble(scope, refused=False):
    return Trouble(DocferryError(scope, code=scope, retryable=scope != "final"), scope, refused=refused)


class World:
    def __init__(self, clockwork):
        self.clockwork, self.work, self.account = clockwork, clockwork.ledger.work, clockwork.account
        self.vendor = Vendor(self.account.slots)
        self.messages, self.activities = [], []

    def dispatch(self):
        due = self.clockwork.dispatch()
        self.messages += [(message.job, message.fence, message.step) for message in due.messages]
        if due.watch:
            self._begin(self._watch(due.watch))
        return due

    def receive(self, message):
        if lease := self.work.claim(self.account, *message):
            self._begin(self._step(lease, message[2]))

    def advance(self, activity, fault=None):
        try:
            activity.throw(fault) if fault else next(activity)
        except StopIteration:
            self.activities.remove(activity)

    def run_all(self):
        while self.messages or self.activities:
            if self.activities:
                self.advance(self.activities[0])
            else:
                self.receive(self.messages.pop(0))

    def _begin(self, activity):
        next(activity)
        self.activities.append(activity)

    def _watch(self, watch):
        try:
            yield "before"
            found, running = self.vendor.survey(), dict.fromkeys(self.vendor.living("running"), "name")
            yield "after"
            if watch.kind == "reconcile":
                self.work.restore(self.account, watch, found)
            self.work.watch_done(self.account, "worker", watch, running)
        except Trouble as raised:
            self.work.watch_done(self.account, "worker", watch, raised)

    def _step(self, lease, step):
        try:
            yield "before"
            result = yield from getattr(self, f"_{step}")(lease, lease.conversion)
        except TaskGone:
            result = lease.gone()
        except Trouble as raised:
            result = lease.record_failure(raised)
        if result.fence:
            self.messages.append((lease.job.id, result.fence, STEPS[STEPS.index(step) + 1]))

    def _create(self, lease, conversion):
        tag = (conversion.id, conversion.generation)
        waiting = (name for name, task in self.vendor.living("created").items() if task.tag == tag)
        name = (next(waiting, None) if conversion.creating else None) or self.vendor.create(tag)
        yield "after"
        return lease.created(name)

    def _upload(self, lease, conversion):
        self.vendor.task(conversion.remote_id).uploaded = True
        yield "after"
        return lease.uploaded()

    def _launch(self, lease, conversion):
        if conversion.in_doubt:
            task = self.vendor.read(conversion.remote_id)
            yield "after"
            if task.state != "created":
                return lease.observed(task)
        if isinstance(denied := lease.intend_launch(), StepResult):
            return denied
        yield "before"
        task = self.vendor.launch(conversion.remote_id)
        yield "after"
        return lease.observed(task)

    def _poll(self, lease, conversion):
        task = self.vendor.read(conversion.remote_id)
        assert task.state != "created"
        yield "after"
        return lease.observed(task)

    def _download(self, lease, conversion):
        assert self.vendor.read(conversion.remote_id).state == "succeeded"
        yield "after"
        return lease.delivered(f"/out/{lease.job.target}")
