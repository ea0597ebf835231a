"""Hypothesis interleaves callers, workers, the vendor and faults around the real steps and Lua scripts."""

import json
import os
from collections import Counter
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from docferry.conversion import Trouble
from docferry.files.locations import hanging
from docferry.files.parts.cuts import Split
from docferry.files.results.receipts import Receipt
from docferry.ledger.outbox import Attempt
from docferry.model.blockers import ASKED_FOR
from docferry.model.filters import JobFilter
from docferry.model.job import FINISHED, SHORTEST_BOOK
from docferry.model.steps import STEPS
from docferry.tasks.step import Interrupted
from tests.ledger.model import Simulation, code_of, trouble
from tests.ledger.stand_ins import Provider
from tests.support.clockwork import START, Clockwork

SLOTS, BUDGET, MAX_JOBS = 2, 10_000, 10
# With fewer than in earnest, a handful of jobs can be held back for failing.
FAILURES_IN_A_ROW = 2
BATCHES = (None, None, "first", "second")
UNLAUNCHED = ("queued", "staging", "ready")
TENANTS = ("capped", "free")
PAGES = {"a": 1, "b": 3, "long": SHORTEST_BOOK, None: 2}
anyone = st.integers(0, 20)
fates = st.sampled_from(
    ["on", "on", "killed", "killed", "frozen", "service", "interrupted", "key", "job", "credit", "hang"]
)
waits = st.sampled_from([1, 600, 3100, 5100, 61000])
endings = st.sampled_from(["succeeded", "failed"])
faults = st.builds(
    SimpleNamespace,
    step=st.sampled_from(["launch"] * 4 + list(STEPS)),
    # A launch is about to be sent at its third stop, and has been accepted at its fourth.
    stops=st.sampled_from([2, 4, 4, 4, 3, 3, 2, 1, 0, 6, 8]),
    fate=fates,
    action=st.sampled_from(["cancel", None, None, "pause", "erase"]),
    wait=waits,
    ending=endings,
)
documents = st.fixed_dictionaries(
    {
        "content": st.sampled_from(["a", "a", "b", "long", "long", None, None]),
        "split": st.sampled_from([True, True, None]),
        "priority": st.integers(0, 2),
        "tenant": st.sampled_from([None, None, *TENANTS]),
        "start_timeout": st.sampled_from([None, None, None, 500, 7000]),
        "pay_again": st.sampled_from([False] * 5 + [True]),
        "out": st.sampled_from(["/out", "/other"]),
    }
)


def pick(items, index):
    items = list(items)
    return items[index % len(items)]


class WatchedSimulation(Simulation):
    def advance(self, worker, fault=None):
        """No job sends a first launch while it is said to have a blocker."""
        lease = worker.lease
        may_launch = lease and lease.job.step == "launch" and not worker.provider.launching
        outlook = next(self.clockwork.ledger.reports.outlooks([lease.job.id])) if may_launch else None
        super().advance(worker, fault)
        if outlook and outlook.blocker and worker.provider.launching and not lease.conversion.in_doubt:
            # That blocker keeps steps from beginning, and this one had begun.
            assert outlook.blocker.code == "location_hangs", "a job was launched in spite of its blocker"


class Machine(RuleBasedStateMachine):
    def __init__(self, clockwork):
        super().__init__()
        self.clockwork, self.redis, self.ledger = clockwork, clockwork.redis, clockwork.ledger
        # Waits have a jitter that follows the clock, and Hypothesis needs the same steps to have the same outcome.
        clockwork.now, clockwork.run = START, 1
        clockwork.wipe()
        self.ledger.jobs.set_budget("pages", BUDGET)
        self.ledger.jobs.set_tenant("capped", {"max_running": 1})
        self.simulation = WatchedSimulation(clockwork)
        self.vendor = self.simulation.vendor
        self.entries, self.snapshot = {}, None
        self.redis_lost_writes, self.frozen = False, set()
        # For each conversion, how often a caller has agreed to pay for it again.
        self.consents = Counter()
        # For each conversion and each part that it may have, that conversion and its own pages.
        self.wholes, self.pages = {}, {}
        self.erased, self.refunded = set(), set()
        self.vendor.refundable = {f"task-{number}" for number in range(0, 200, 2)}

    def jobs(self):
        """With the jobs of parts, and the stand-ins of those that were erased."""
        ids = sorted(key.rpartition(":")[2] for key in self.redis.keys("docferry:job:*"))
        return [job for job in self.ledger.connection.records(dict, "job", ids) if job]

    def learn_parts(self, job):
        whole = job["conversion"]
        if whole in self.wholes:
            return
        self.wholes[whole], self.pages[whole] = whole, job["pages"]
        receipt = Receipt.wanted("", job["sha256"], {"to": "markdown", "rendering": "source"}, job["tenant_id"])
        for generation in range(1, 40) if job["pages"] == SHORTEST_BOOK else ():
            for part in Split(generation, [15, 30]).parts(receipt, job["pages"]):
                self.wholes[part.conversion], self.pages[part.conversion] = whole, 15

    def waiting(self):
        """Each unfinished job, with its blocker."""
        ids = [job["id"] for job in self.jobs() if job["status"] not in FINISHED]
        blockers = [outlook.blocker for outlook in self.ledger.reports.outlooks(ids)]
        return list(zip(self.ledger.reports.jobs(ids), blockers, strict=True))

    def conversion(self, job):
        return json.loads(self.redis.get(self.clockwork.key(f"conversion:{job['conversion']}")))

    def send(self, entries, batch_id=None):
        """An entry that the ledger still has is a repeat, and asks for nothing."""
        known = {job["id"] for job in self.jobs()}
        for job in (entry["job"] for entry in entries):
            self.consents[job["conversion"]] += job["pay_again"] and job["id"] not in known
            self.entries[job["id"]] = {"job": job, "found": "free"}
            self.learn_parts(job)
        self.ledger.jobs.submit(self.clockwork.account, entries, batch_id and {"id": batch_id})

    def control(self, action, job_id, pay=False):
        self.clockwork.advance(1)
        if action == "erase":
            return self.erase(job_id)
        (outcome,) = self.ledger.jobs.control(action, [job_id], pay=pay, marker="m")
        if action == "retry" and pay and not outcome.error and not outcome.job.erased:
            self.consents[outcome.job.conversion] += 1
        return None

    def erase(self, job_id):
        """The same content is a new order afterwards, but only once no job and no running task is left of it."""
        if not (job := self.ledger.reports.jobs([job_id])[0]):
            return
        self.erased.add(job_id)
        self.ledger.erasures.erase([job_id])
        assert self.ledger.reports.jobs([job_id]) == [None]
        left = {each["conversion"] for each in self.jobs()}
        running = {task.tag[0] for task in self.vendor.living("running").values()}
        forgotten = {each for each in running - left if self.wholes[each] == job.conversion}
        assert self.redis_lost_writes or not forgotten, "a running task was forgotten"
        if job.conversion not in left:
            self.consents[job.conversion] += 1

    def work(self, ending, rounds, until=None):
        """Runs all but the frozen workers, and the vendor's tasks. Returns the first worker to begin step `until`."""
        simulation = self.simulation
        for _ in range(rounds):
            while (awake := [each for each in simulation.workers if each not in self.frozen]) or simulation.messages:
                if not awake:
                    simulation.receive(simulation.messages.pop(0))
                elif awake[0].lease and awake[0].lease.job.step == until:
                    return awake[0]
                else:
                    simulation.advance(awake[0])
            self.clockwork.advance(1)
            if not (due := simulation.dispatch()).messages and not due.watch:
                if not (running := self.vendor.living("running")):
                    break
                pick(running.values(), 0).state = ending
                self.clockwork.advance(1000)
        return None

    def disturb(self, worker, fate):
        self.frozen.discard(worker)
        if fate == "frozen":
            self.frozen.add(worker)
        elif fate == "killed":
            self.simulation.kill(worker)
        elif fate == "interrupted" and worker.lease:
            self.simulation.advance(worker, Interrupted())
        elif fate in ("on", "interrupted") or not worker.party:
            self.simulation.advance(worker)
        elif fate == "hang" and worker.lease:
            self.simulation.advance(worker, Trouble(hanging(worker.lease.job.out), "hang"))
        else:
            at_vendor = isinstance(worker.party, Provider)
            self.simulation.advance(worker, trouble(fate) if at_vendor else worker.party.failure())

    # Hypothesis leaves many rules out of each example. So that none is idle, each begins with jobs and a fault.
    @initialize(batch=st.lists(documents, min_size=2, max_size=6), batch_id=st.sampled_from(BATCHES), fault=faults)
    def begin(self, batch, batch_id, fault):
        self.submit(batch, batch_id)
        self.disturb_step(fault)

    @precondition(lambda self: len(self.entries) < MAX_JOBS)
    @rule(batch=st.lists(documents, min_size=1, max_size=4), batch_id=st.sampled_from(BATCHES))
    def submit(self, batch, batch_id):
        """No batch is sealed, so more of it may always come."""
        self.clockwork.advance(1)
        numbered = enumerate(batch, len(self.entries))
        self.send([self.entry(f"doc-{number}", each | {"batch": batch_id}) for number, each in numbered], batch_id)

    def entry(self, name, document):
        fields = {"budget": "pages", "pages": PAGES[document["content"]], "out_id": document["out"]}
        return self.clockwork.entry(name, **fields, **document)

    @precondition(lambda self: len(self.entries) < MAX_JOBS)
    @rule(document=documents, batch_id=st.sampled_from(BATCHES))
    def fail_one_document_after_another(self, document, batch_id):
        self.submit([document | {"content": None, "start_timeout": None}] * 6, batch_id)
        self.work("failed", rounds=12)

    @rule(action=st.sampled_from(["pause", "pause", "resume"]), batch_id=st.sampled_from(BATCHES[2:]))
    def hold_batch(self, action, batch_id):
        self.ledger.jobs.hold_batch(action, batch_id)

    @rule(action=st.sampled_from(["cancel", "pause", "resume", "erase"]), index=anyone)
    def control_job(self, action, index):
        self.control(action, pick(self.entries, index))

    @rule(index=anyone, pay=st.booleans(), ending=endings)
    def retry_job(self, index, pay, ending):
        self.work(ending, rounds=8)
        if finished := [job["id"] for job in self.jobs() if job["status"] in FINISHED and "whole" not in job]:
            self.control("retry", pick(finished, index), pay)

    @rule(fault=faults)
    def disturb_step(self, fault):
        """Works up to a point within a step, where a fault strikes. Its job's caller may act at that moment too."""
        if not (worker := self.work(fault.ending, rounds=8, until=fault.step)):
            return
        for _ in range(fault.stops):
            self.simulation.advance(worker)
            if worker.dead:
                return
        if fault.action:
            self.control(fault.action, worker.lease.job.whole or worker.lease.job.id)
        self.disturb(worker, fault.fate)
        self.pass_time(fault.wait)

    @rule(accepted=st.booleans())
    def ask_for_refunds(self, accepted):
        for item in self.ledger.outbox.take({f"refund:{self.clockwork.account.id}": 9}, [])[0]:
            self.ledger.outbox.done(item, Attempt("delivered" if accepted else "failed", "Asked for."))
            self.refunded |= {self.vendor.tasks[item.target].tag} if accepted else set()

    @rule(paused=st.sampled_from([True, False, False]))
    def pause_account(self, paused):
        self.ledger.jobs.pause_account(self.clockwork.account, paused)

    @rule(milliseconds=waits)
    def pass_time(self, milliseconds):
        self.clockwork.advance(milliseconds)
        self.simulation.dispatch()

    @rule(unserved=st.sets(st.sampled_from(STEPS)))
    def wait_a_minute(self, unserved):
        """No task ends, and some steps find no worker. If nothing moves meanwhile, the status must say so."""
        simulation, before = self.simulation, {job["id"]: job["status"] for job in self.jobs()}
        for _ in range(8):
            self.clockwork.advance(7500)
            simulation.dispatch()
            simulation.run_all(unserved, self.frozen)
        if {job["id"]: job["status"] for job in self.jobs()} != before:
            return
        status, waiting = self.ledger.reports.status()[self.clockwork.account.id], set(before.values()) - set(FINISHED)
        running = len(self.vendor.living("running"))
        own = [(job, blocker) for job, blocker in self.waiting() if job.turn != "in_parts"]
        unpaused = {job.status for job, blocker in own if not blocker or blocker.code not in ASKED_FOR}
        only_for_the_service = (
            running and "downloading" not in waiting and (running == SLOTS or unpaused <= {"running"})
        )
        assert status.causes or not waiting or only_for_the_service, "a standstill went unreported"

    @rule(ending=endings, rounds=st.integers(1, 8))
    def work_normally(self, ending, rounds):
        self.work(ending, rounds)

    @precondition(lambda self: self.simulation.messages)
    @rule(index=anyone, fate=st.sampled_from(["received", "received", "doubled", "lost"]))
    def take_message(self, index, fate):
        message = pick(self.simulation.messages, index)
        if fate != "doubled":
            self.simulation.messages.remove(message)
        if fate != "lost":
            self.simulation.receive(message)

    @precondition(lambda self: self.simulation.workers)
    @rule(index=anyone, fate=fates)
    def disturb_worker(self, index, fate):
        self.disturb(pick(self.simulation.workers, index), fate)

    @rule(broken=st.sampled_from([False, False, True]), away=st.sampled_from([False, False, True]),
          lose=st.sets(st.sampled_from(["kept", "delivered", "receipts"])))  # fmt: skip
    def disturb_files(self, broken, away, lose):
        store, folders = self.simulation.store, self.simulation.folders
        store.broken, folders.away = broken, away
        for name, copies in {"kept": store.kept, "delivered": folders.results, "receipts": folders.receipts}.items():
            if name in lose:
                copies.clear()

    @precondition(lambda self: self.vendor.living("running"))
    @rule(index=anyone, state=endings)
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
        self.send(list(self.entries.values()))

    @invariant()
    def nothing_is_paid_twice(self):
        assert max(self.vendor.charges.values(), default=1) == 1
        pages = Counter()
        for conversion, charges in Counter(conversion for conversion, _ in self.vendor.charges).items():
            assert charges <= 1 + self.consents[self.wholes[conversion]], "paid again without being told to"
            pages[self.wholes[conversion]] += charges * self.pages[conversion]
        for whole, charged in pages.items():
            assert charged <= self.pages[whole] * (1 + self.consents[whole]), "paid for both whole and in parts"

    @invariant()
    def payment_records_match_the_charges(self, settled=False):
        """Only a launch without an answer may differ, and in the end only if its task expired before it was read."""
        if self.redis_lost_writes or not self.vendor.tasks:
            return
        records = Counter((each.conversion, each.generation) for each in self.ledger.spending.payments())
        in_doubt = {worker.provider.launching for worker in self.simulation.unanswered}
        given_up = in_doubt & {task.tag for task in self.vendor.tasks.values() if task.expired}
        assert max(records.values(), default=1) == 1
        assert records.keys() - self.vendor.charges.keys() <= given_up, "recorded and not charged"
        assert self.vendor.charges.keys() - records.keys() <= (given_up if settled else in_doubt), "not recorded"

    @invariant()
    def every_figure_is_a_sum_of_the_payments(self):
        spending, jobs = self.ledger.spending, self.jobs()
        payments, (budget,) = list(spending.payments()), spending.budgets()
        usage = {total.group: total for total in spending.usage("tenant", JobFilter())}
        spent = {name: total.charged_pages - total.refunded_pages for name, total in usage.items()}
        assert budget.spent == sum(spent.values()) == sum(each.pages - each.refunded_pages for each in payments)
        holders = [job for job in jobs if job.get("may_pay") and "whole" not in job]
        assert budget.held == sum(job.get("price", job["pages"]) for job in holders)
        for job in (job for job in holders if job.get("turn") == "in_parts"):
            assert job["price"] == sum(
                each["pages"] for each in jobs if each.get("whole") == job["id"] and "may_pay" in each
            )
        assert all(job["status"] not in FINISHED for job in jobs if job.get("may_pay"))
        for tenant in map(spending.tenant, TENANTS):
            held = sum(job.get("price", job["pages"]) for job in holders if job.get("tenant_id") == tenant.id)
            assert (tenant.held, tenant.spent) == (held, spent.get(tenant.name, 0))
        if not self.redis_lost_writes:
            assert {(each.conversion, each.generation) for each in payments if each.refunded_pages} == self.refunded
            assert all(each.pages == self.pages[each.conversion] for each in payments)

    @invariant()
    def every_job_is_accounted_for(self):
        key, jobs = self.clockwork.key, self.jobs()
        reads = self.redis.pipeline(transaction=False)
        reads.smembers(key("tokens")).zrange(key("due"), 0, -1).zrange(key("ready"), 0, -1)
        reads.zrange(key("window"), 0, -1).smembers(key("unsaved")).hkeys(key("running"))
        reads.zrange(key("copies"), 0, -1)
        for lane in self.redis.keys(key("queue:*")):
            if not lane.endswith((":batch", ":longest", ":snoozed")):
                reads.zrange(lane, 0, -1)
        tokens, due, ready, window, unsaved, watched, copies, *lanes = reads.execute()
        queued = {member[10:] for lane in lanes for member in lane}
        unfinished = {job["id"]: job for job in jobs if job["status"] not in FINISHED}
        assert len(tokens) <= SLOTS
        assert set().union(due, ready, window, watched, copies, queued) <= unfinished.keys()
        assert unsaved <= {job["conversion"] for job in jobs if job["status"] == "downloading"}

        leading = set()
        for job in unfinished.values():
            if job.get("turn") == "in_parts":
                assert any(each.get("whole") == job["id"] for each in unfinished.values()), "it waits for no part"
                continue
            assert "whole" not in job or unfinished[job["whole"]]["turn"] == "in_parts"
            if job["status"] == "queued":
                assert job.get("paused") or job["id"] in queued
                continue
            leader = self.conversion(job).get("leader")
            if leader == job["id"] or job["status"] == "downloading":
                assert job["id"] in (*due, *ready, *copies), job
                leading.add(leader and job["conversion"])
            else:
                assert leader in unfinished, job
                assert self.redis.sismember(key(f"followers:{job['conversion']}"), job["id"])
        assert tokens <= leading
        shares = self.redis.mget([name for name in self.redis.keys(key("share:*")) if ":lanes" not in name] or "none")
        assert {each["id"] for share in filter(None, shares) for each in json.loads(share)["staged"]} == set(window)

    def work_until_still(self):
        """Runs all that is due at this moment, and checks who has moved and who hasn't."""
        self.simulation.run_all()
        for _ in range(3):
            while (due := self.simulation.dispatch()).messages or due.watch or not due.sleep:
                self.simulation.run_all()
        waiting, status = self.waiting(), self.ledger.reports.status()[self.clockwork.account.id]
        leaders = {job.conversion: job for job, _ in waiting if job.step and job.status != "downloading"}
        for job, blocker in waiting:
            if job.turn == "in_parts":
                continue
            job = leaders.get(job.conversion, job) if job.joined else job
            if blocker:
                assert blocker.scope in self.scopes_of(job), "a blocker holds a job outside its scope"
            elif job.status in UNLAUNCHED and len(status.holders) < SLOTS:
                # Its own step is to be tried again, or it must stop as soon as its doubtful launch is cleared up.
                assert job.trouble or (job.step and job.moved), "a slot is free, and nothing blocks the job"
        return waiting

    def scopes_of(self, job):
        own = {"job": job.id, "batch": job.batch, "tenant": job.tenant_id or "", "location": job.out_id}
        return {"account", f"key:{self.clockwork.account.key_fingerprint}", *(f"{kind}:{own[kind]}" for kind in own)}

    def settle(self, may_stay):
        """Works without faults until every job has ended, or has a blocker that `may_stay`."""
        for rounds in range(400):
            self.clockwork.advance(600 if rounds % 3 else 7000)
            waiting = [blocker for job, blocker in self.work_until_still() if job.turn != "in_parts"]
            if all(blocker and blocker.code in may_stay for blocker in waiting):
                return
            for task in self.vendor.living("running").values():
                task.state = "succeeded"
            if rounds == 100:
                # Only its upload deadline can end the watch on a launch that a dead worker never reported.
                for task in self.vendor.living("created").values():
                    task.expired = True
        raise AssertionError(f"these neither end nor wait for a person: {self.waiting()}")

    def teardown(self):
        """Once the faults stop, only pauses hold jobs. When those are lifted, all end and every token comes back."""
        self.disturb_files(broken=False, away=False, lose=())
        self.simulation.run_all()
        self.settle(may_stay=("paused", "jobs_paused"))
        self.pause_account(False)
        for batch_id in BATCHES[2:]:
            self.hold_batch("resume", batch_id)
        list(self.ledger.jobs.control("resume", [job.id for job, _ in self.waiting() if job.paused and not job.whole]))
        self.settle(may_stay=())
        jobs = self.jobs()
        assert [job for job in jobs if job["status"] not in FINISHED] == []
        self.nothing_is_paid_twice()
        self.every_job_is_accounted_for()
        self.payment_records_match_the_charges(settled=True)
        self.ask_for_refunds(accepted=True)
        self.every_figure_is_a_sum_of_the_payments()
        self._check_unpaid_jobs()
        assert self.redis.keys(self.clockwork.key("share*")) + self.redis.keys(self.clockwork.key("queue*")) == []
        self._check_kept_results_are_not_bought_again()

    def _check_kept_results_are_not_bought_again(self):
        """Redis and the vendor forget everything, so that only the steps' look at the files prevents a payment."""
        kept = {each.conversion for each in self.simulation.store.kept.values()}
        submitted = (entry["job"] for entry in self.entries.values())
        jobs = {job["conversion"]: job for job in submitted if job["conversion"] in kept}
        if not jobs:
            return
        charges = self.vendor.charges.copy()
        for task in self.vendor.tasks.values():
            task.expired = True
        self.clockwork.wipe()
        self.ledger.jobs.set_budget("pages", BUDGET)
        self.entries.clear()
        plain = {"pay_again": False, "start_timeout": None}
        self.send([{"job": job | plain, "found": "free"} for job in jobs.values()])
        self.work("succeeded", rounds=20)
        assert self.vendor.charges == charges, "paid for a result that the store has"
        assert {job["status"] for job in self.jobs()} == {"succeeded"}

    def _check_unpaid_jobs(self):
        jobs = list(filter(None, self.ledger.reports.jobs(list(self.entries))))
        sharers = Counter(entry["job"]["conversion"] for entry in self.entries.values())
        launched = {task.tag[0] for task in self.vendor.living().values() if task.state != "created"}
        for job in jobs:
            if sharers[job.conversion] == 1 and not self.consents[job.conversion] and not self.redis_lost_writes:
                assert code_of(job.error) not in ("cancelled", "start_timeout") or job.conversion not in launched


# Each of its many round trips to Redis waits its turn on a busy machine.
@pytest.mark.timeout(900)
def test_the_ledger_keeps_its_invariants(redis_server):
    clockwork = Clockwork(redis_server, SLOTS, FAILURES_IN_A_ROW)
    run_state_machine_as_test(
        seed(int(os.environ.get("LEDGER_SEED", 1)))(lambda: Machine(clockwork)),
        settings=settings(
            max_examples=int(os.environ.get("LEDGER_EXAMPLES", 160)),
            stateful_step_count=30,
            deadline=None,
            database=None,
            # Shrinking takes minutes here, and a timeout would hide the failure that it started from.
            phases=[Phase.generate],
            report_multiple_bugs=False,
            suppress_health_check=list(HealthCheck),
        ),
    )
