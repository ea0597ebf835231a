"""Every fault at once. `ops/soak` runs the long form."""

import hashlib
import itertools
import os
import random
import time
from collections import Counter

import pytest

from tests.support.waiting import until
from tests.workers.soak_faults import Faults, Observer

DOCUMENTS = int(os.environ.get("SOAK_DOCUMENTS", 60))
SEED = int(os.environ.get("SOAK_SEED", 1))
SLOTS, WORKERS, FAULTS = 10, 3, min(max(DOCUMENTS // 25, 5), 100)
# The service drops a result once this many more tasks have finished.
RESULTS_KEPT = max(DOCUMENTS // 10, 45)
FOLDERS = 3
SECONDS = 170 + DOCUMENTS + 10 * FAULTS


@pytest.mark.timeout(SECONDS + 60)
def test_soak(stack):
    dice, started = random.Random(SEED), time.monotonic()
    stack.env |= {"DOCFERRY_SLOTS": SLOTS, "DOCFERRY_STALL_SECONDS": 10}
    stack.sandbox.configure(
        slots=SLOTS, seed=SEED, lost_answer_rate=0.1, gateway_error_rate=0.1, cut_transfer_rate=0.05, jitter=0.9
    )
    stack.sandbox.configure(results_kept=RESULTS_KEPT)
    documents = [stack.document(f"doc-{number}.pdf", pages=dice.randint(1, 4)) for number in range(DOCUMENTS)]
    stack.client.set_budget("soak", 4 * DOCUMENTS)
    shares = [documents[number::FOLDERS] for number in range(FOLDERS)]
    batches = [stack.submit_many(each, budget="soak", out=stack.out / str(n)) for n, each in enumerate(shares)]
    # The submit moves into the log's base file, out of reach of the faults.
    stack.redis.client.bgrewriteaof()
    until(lambda: not stack.redis.client.info("persistence")["aof_rewrite_in_progress"])
    workers = [stack.add_worker() for _ in range(WORKERS)]

    observer = Observer(stack)
    observer.start()
    injector = Faults(stack, workers, dice, observer, [stack.out / str(number) for number in range(FOLDERS)])
    faults = [
        injector.kill_worker,
        injector.cut_the_power,
        injector.kill_process,
        injector.fill_redis,
        injector.take_folder_away,
    ]
    slow = [injector.limit_the_rate, injector.hang_a_folder, injector.fail_every_task, injector.cancel_the_consumers]
    faults += [*slow, injector.restart_redis] if FAULTS >= 10 else []
    faults += dice.choices([*faults[:4], injector.restart_redis], weights=[10, 1, 6, 1, 1], k=FAULTS - len(faults))
    for number, fault in enumerate(faults, 1):
        goal = DOCUMENTS * number // (FAULTS + 1)
        until(lambda goal=goal: DOCUMENTS - observer.status.unfinished >= goal, SECONDS)
        fault()
    for batch in batches:
        batch.wait(SECONDS - (time.monotonic() - started))
    for job in stack.client.jobs(status="failed", limit=None):
        if job.error.code == "SANDBOX_OUTAGE":
            job.retry(pay=True)
    for batch in batches:
        batch.wait(SECONDS - (time.monotonic() - started))
    observer.stopping.set()

    stats, budget = stack.sandbox.stats(), stack.client.budget("soak")
    jobs = [job for batch in batches for job in batch.jobs]
    expired = sum(task.expired for task in stack.sandbox.tasks())
    failed = [task for task in stack.sandbox.tasks() if task.status == "failed"]
    (usage,) = stack.client.usage(by="budget")
    score = {
        "lost": sum(job.status != "succeeded" for job in jobs),
        "charged twice": stats.charges - len(failed) - len(stats.charges_by_sha256),
        "corrupt": sum(
            bool(job.output) and hashlib.sha256(document.read_bytes()).hexdigest() not in job.output.read_text()
            for document, job in zip(itertools.chain(*shares), jobs, strict=True)
        ),
        "tokens leaked": len(stack.status.holders),
        "stalls unreported": observer.unreported,
    }
    print(
        f"\nSOAK seed {SEED}: {DOCUMENTS} documents in {time.monotonic() - started:.0f} s, {stats.charges} charges, "
        f"{stats.api_requests} API requests, {stats.conflicts_409} answered 409, {expired} expired; "
        f"{dict(Counter(fault.__name__ for fault in faults))}; {len(failed)} failed by the service; "
        f"causes named: {sorted(observer.causes_seen)}; {score}; budget {budget}"
    )
    assert score == dict.fromkeys(score, 0)
    assert (budget["held"], budget["spent"]) == (0, stats.pages_charged - sum(task.pages for task in failed))
    assert (usage["conversions"], usage["charged_pages"]) == (stats.charges, stats.pages_charged)
    assert sum(job.charged_pages for job in jobs) == stats.pages_charged
    assert expired >= DOCUMENTS - RESULTS_KEPT
