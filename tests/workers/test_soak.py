"""Every fault at once. `ops/soak` runs the long form."""

import hashlib
import itertools
import os
import random
import time
from collections import Counter
from contextlib import suppress

import psutil
import pytest

from docferry import LedgerUnavailable
from docferry.model.job import UNFINISHED
from tests.support.waiting import until

DOCUMENTS = int(os.environ.get("SOAK_DOCUMENTS", 60))
SEED = int(os.environ.get("SOAK_SEED", 1))
SLOTS, WORKERS, FAULTS = 10, 3, max(DOCUMENTS // 25, 5)
# The service drops a result once this many more tasks have finished.
RESULTS_KEPT = max(DOCUMENTS // 10, 45)
FOLDERS = 3
SECONDS = 170 + DOCUMENTS


def take_folder_away(stack, workers, dice):
    """It comes back only when some of its paid results have expired, or nothing else is left to convert."""
    folder = stack.out / str(dice.randrange(FOLDERS))
    folder.rename(stack.folder / "away")
    finished = stack.charges + RESULTS_KEPT + 2 * SLOTS

    def only_it_is_left():
        with suppress(LedgerUnavailable):
            return all(job.record.out == str(folder) for job in stack.client.iter_jobs(status=UNFINISHED))

    until(lambda: stack.charges >= finished or only_it_is_left(), SECONDS)
    (stack.folder / "away").rename(folder)


def kill_worker(stack, workers, dice):
    dice.choice(workers).restart()


def kill_process(stack, workers, dice):
    worker = dice.choice(workers)
    with suppress(psutil.NoSuchProcess):
        dice.choice(until(worker.descendants)).kill()


def restart_redis(stack, workers, dice):
    stack.redis.restart()


def lose_last_writes(stack, workers, dice):
    stack.redis.tear_log(lambda log: len(log) - dice.randrange(10_000, 150_000))


@pytest.mark.timeout(SECONDS + 60)
def test_soak(stack):
    dice, started = random.Random(SEED), time.monotonic()
    stack.env["DOCFERRY_SLOTS"] = SLOTS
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

    faults = [kill_worker, lose_last_writes, kill_process, restart_redis, take_folder_away]
    faults += dice.choices(faults, weights=[10, 2, 6, 2, 1], k=FAULTS - len(faults))
    for number, fault in enumerate(faults, 1):
        until(lambda number=number: stack.charges >= DOCUMENTS * number // (FAULTS + 1), SECONDS)
        fault(stack, workers, dice)
    for batch in batches:
        with suppress(LedgerUnavailable):
            batch.wait(SECONDS - (time.monotonic() - started))

    stats, budget = stack.sandbox.stats(), stack.client.budget("soak")
    jobs = [job for batch in batches for job in batch.jobs]
    expired = sum(task.expired for task in stack.sandbox.tasks())
    (usage,) = stack.client.usage(by="budget")
    score = {
        "lost": sum(job.status != "succeeded" for job in jobs),
        "charged twice": stats.charges - len(stats.charges_by_sha256),
        "corrupt": sum(
            bool(job.output) and hashlib.sha256(document.read_bytes()).hexdigest() not in job.output.read_text()
            for document, job in zip(itertools.chain(*shares), jobs, strict=True)
        ),
        "tokens leaked": len(stack.status.holders),
    }
    print(
        f"\nSOAK seed {SEED}: {DOCUMENTS} documents in {time.monotonic() - started:.0f} s, {stats.charges} charges, "
        f"{stats.api_requests} API requests, {stats.conflicts_409} answered 409, {expired} expired; "
        f"{dict(Counter(fault.__name__ for fault in faults))}; {score}; budget {budget}"
    )
    assert score == dict.fromkeys(score, 0)
    assert (stats.charges, budget["held"], budget["spent"]) == (DOCUMENTS, 0, stats.pages_charged)
    assert (usage["conversions"], usage["charged_pages"]) == (stats.charges, stats.pages_charged)
    assert sum(job.charged_pages for job in jobs) == stats.pages_charged
    assert expired >= DOCUMENTS - RESULTS_KEPT
