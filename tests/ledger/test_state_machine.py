"""Hypothesis interleaves callers, workers, the vendor and faults around the real Lua scripts."""

import json
import os
from collections import Counter

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from docferry.model.job import FINISHED
from tests.ledger.model import World, trouble
from tests.support.clockwork import Clockwork

SLOTS, BUDGET = 2, 1000
anyone = st.integers(0, 20)


def pick(items, index):
    items = list(items)
    return items[index % len(items)]


class Machine(RuleBasedStateMachine):
    def __init__(self, clockwork):
        super().__init__()
        self.clockwork, self.redis, self.ledger = clockwork, clockwork.redis, clockwork.ledger
        clockwork.wipe()
        self.ledger.jobs.set_budget("pages", BUDGET)
        self.world = World(clockwork)
        self.vendor = self.world.vendor
        self.entries, self.snapshot = {}, None
        self.redis_lost_writes = self.paid_retry = False

    def jobs(self):
        return [job for job in self.ledger.connection.records("job", list(self.entries)) if job]

    def conversion(self, job):
        return json.loads(self.redis.get(self.clockwork.key(f"conversion:{job['conversion']}")))

    @rule(count=st.integers(1, 4), content=st.none() | st.sampled_from("ab"), priority=st.integers(0, 2),
          timeout=st.sampled_from([None, None, 500, 7000]))  # fmt: skip
    def submit(self, count, content, priority, timeout):
        for _ in range(count):
            options = {"priority": priority, "start_timeout": timeout, "budget": "pages"}
            entry = self.clockwork.entry(f"doc-{len(self.entries)}", content, **options)
            self.entries[entry["job"]["id"]] = entry
            self.ledger.jobs.submit(self.clockwork.account, [entry])

    @precondition(lambda self: self.entries)
    @rule(action=st.sampled_from(["cancel", "pause", "resume", "retry"]), index=anyone, pay=st.booleans())
    def steer(self, action, index, pay):
        self.paid_retry |= action == "retry" and pay
        list(self.ledger.jobs.control(action, [pick(self.entries, index)], pay=pay, marker="m"))

    @rule(paused=st.sampled_from([True, False, False]))
    def pause_account(self, paused):
        self.ledger.jobs.pause_account(self.clockwork.account, paused)

    @rule(milliseconds=st.sampled_from([1, 600, 3100, 5100, 61000]))
    def pass_time(self, milliseconds):
        self.clockwork.advance(milliseconds)
        self.world.dispatch()

    @rule(actions=st.integers(1, 25))
    def work_normally(self, actions):
        """The first activity is left out if there are several, as if its worker were frozen."""
        frozen = self.world.activities[:1] if len(self.world.activities) > 1 else []
        for _ in range(actions):
            self.clockwork.advance(1)
            if awake := [each for each in self.world.activities if each not in frozen]:
                self.world.advance(awake[0])
            elif self.world.messages:
                self.world.receive(self.world.messages.pop(0))
            else:
                self.world.dispatch()

    @precondition(lambda self: self.world.messages)
    @rule(index=anyone, fate=st.sampled_from(["received", "received", "doubled", "lost"]))
    def take_message(self, index, fate):
        message = pick(self.world.messages, index)
        if fate != "doubled":
            self.world.messages.remove(message)
        if fate != "lost":
            self.world.receive(message)

    @precondition(lambda self: self.world.activities)
    @rule(index=anyone, fate=st.sampled_from(["on", "on", "killed", "service", "interrupted", "key", "job"]))
    def disturb_worker(self, index, fate):
        activity = pick(self.world.activities, index)
        if fate == "killed":
            self.world.activities.remove(activity)
        else:
            self.world.advance(activity, None if fate == "on" else trouble(fate))

    @precondition(lambda self: self.vendor.living("running"))
    @rule(index=anyone, state=st.sampled_from(["succeeded", "succeeded", "failed"]))
    def end_task(self, index, state):
        pick(self.vendor.living("running").values(), index).state = state

    @precondition(lambda self: self.vendor.living())
    @rule(index=anyone)
    def expire_task(self, index):
        task = pick(self.vendor.living().values(), index)
        # Once Redis has lost a launch and the vendor its task, nothing on earth knows that it was paid for.
        if task.state == "created" or (task.state != "running" and not self.snapshot):
            task.expired = True

    @precondition(lambda self: not any(task.expired and task.state != "created" for task in self.vendor.tasks.values()))
    @rule(wipe=st.booleans())
    def lose_writes(self, wipe):
        """Each call goes back to the state at the call before, or to nothing."""
        now = self.redis.eval(
            "local all = {} for _, key in ipairs(redis.call('KEYS', 'docferry:*')) do "
            "redis.call('COPY', key, 'next:' .. key, 'REPLACE') table.insert(all, key) end return all",
            0,
        )
        if self.snapshot is None and not wipe:
            self.snapshot = now or ["docferry:none"]
            for key in now:
                self.redis.rename(f"next:{key}", f"saved:{key}")
            return
        self.redis.delete(*now)
        for key in [] if wipe else self.snapshot:
            self.redis.copy(f"saved:{key}", key)
        self.snapshot, self.redis_lost_writes = self.snapshot or ["docferry:none"], True
        self.clockwork.run += not wipe
        self.clockwork.advance(10)
        self.ledger.jobs.set_budget("pages", BUDGET)
        self.ledger.jobs.submit(self.clockwork.account, list(self.entries.values()))

    @invariant()
    def nothing_is_paid_twice(self):
        assert max(self.vendor.charges.values(), default=1) == 1

    @invariant()
    def every_job_is_accounted_for(self):
        key, jobs = self.clockwork.key, self.jobs()
        reads = self.redis.pipeline(transaction=False)
        reads.smembers(key("tokens")).zrange(key("due"), 0, -1).zrange(key("ready"), 0, -1)
        reads.zrange(key("window"), 0, -1).smembers(key("unsaved")).hkeys(key("running"))
        for priority in range(3):
            reads.zrange(key(f"lane:*:{priority}::out"), 0, -1)
        tokens, due, ready, window, unsaved, watched, *lanes = reads.execute()
        unfinished = {job["id"]: job for job in jobs if job["status"] not in FINISHED}
        assert len(tokens) <= SLOTS
        assert set().union(due, ready, window, watched, *lanes) <= unfinished.keys()
        assert unsaved <= {job["conversion"] for job in jobs if job["status"] == "downloading"}

        leading = set()
        for job in unfinished.values():
            if job["status"] == "queued":
                assert job.get("paused") or job["id"] in lanes[job["priority"]]
                continue
            leader = self.conversion(job).get("leader")
            if leader == job["id"] or job["status"] == "downloading":
                assert job["id"] in (*due, *ready), job
                leading.add(leader and job["conversion"])
            else:
                assert leader in unfinished, job
                assert self.redis.sismember(key(f"followers:{job['conversion']}"), job["id"])
        assert tokens <= leading

        budget = self.ledger.reports.budgets()[0]
        assert budget["held"] == sum(job["pages"] for job in jobs if job.get("held"))
        assert all(job["id"] in unfinished for job in jobs if job.get("held"))

    def teardown(self):
        """Once the faults stop, every job ends and every token comes back."""
        self.pause_account(False)
        list(self.ledger.jobs.control("resume", list(self.entries)))
        self.world.run_all()
        for rounds in range(300):
            if all(job["status"] in FINISHED for job in self.jobs()):
                break
            self.clockwork.advance(600 if rounds % 3 else 7000)
            self.world.dispatch()
            self.world.run_all()
            for task in self.vendor.living("running").values():
                task.state = "succeeded"
            if rounds == 100:
                # Only its upload deadline can end the watch on a launch that a dead worker never reported.
                for task in self.vendor.living("created").values():
                    task.expired = True
        jobs = self.jobs()
        assert [job for job in jobs if job["status"] not in FINISHED] == []
        self.nothing_is_paid_twice()
        self.every_job_is_accounted_for()
        self._check_the_bill(jobs)

    def _check_the_bill(self, jobs):
        payments = Counter(conversion for conversion, _ in self.vendor.charges)
        sharers = Counter(job["conversion"] for job in jobs)
        for job in jobs:
            if sharers[job["conversion"]] == 1 and not self.paid_retry:
                assert payments[job["conversion"]] <= 1
                if job.get("error", {}).get("code") in ("cancelled", "start_timeout") and not self.redis_lost_writes:
                    assert not any(task.tag[0] == job["conversion"] and task.state != "created"
                                   for task in self.vendor.living().values())  # fmt: skip


# Each of its many round trips to Redis waits its turn on a busy machine.
@pytest.mark.timeout(900)
def test_the_ledger_keeps_its_invariants(redis_server):
    clockwork = Clockwork(redis_server, SLOTS)
    run_state_machine_as_test(
        seed(int(os.environ.get("LEDGER_SEED", 1)))(lambda: Machine(clockwork)),
        settings=settings(
            max_examples=int(os.environ.get("LEDGER_EXAMPLES", 120)),
            stateful_step_count=60,
            deadline=None,
            database=None,
            # Shrinking takes minutes here, and a timeout would hide the failure that it started from.
            phases=[Phase.generate],
            report_multiple_bugs=False,
            suppress_health_check=list(HealthCheck),
        ),
    )
