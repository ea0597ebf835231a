"""Every fault at once. `ops/soak` runs the long form."""

import hashlib
import itertools
import os
import random
import re
import time
from collections import Counter

import pytest

from docferry.files.parts import pdfs
from docferry.model.job import SHORTEST_BOOK
from docferry.sandbox.documents.pdf import write_pdf
from tests.notify.receiver import SECRET
from tests.support.s3 import bucket  # noqa: F401
from tests.support.waiting import until
from tests.workers.soak_faults import TENANT, Faults, Observer, check_the_figures, make_durable

DOCUMENTS = int(os.environ.get("SOAK_DOCUMENTS", 60))
SEED = int(os.environ.get("SOAK_SEED", 1))
SLOTS, WORKERS = 10, 3
QUICK = [Faults.kill_worker, Faults.cut_the_power, Faults.kill_process, Faults.fill_redis, Faults.take_folder_away]
QUICK += [Faults.fail_without_a_refund]
SLOW = [
    Faults.repeat_a_submit,
    Faults.hang_a_folder,
    Faults.fail_every_task,
    Faults.cancel_the_consumers,
    Faults.restart_redis,
    # These bring their own documents, so they strike even when the rest have been delivered.
    Faults.show_an_unknown_status,
    Faults.hang_a_receiver,
    Faults.change_the_brokers_password,
    Faults.limit_the_rate,
    Faults.expire_a_result,
    Faults.freeze_a_source,
    Faults.keep_tasks_running,
    Faults.submit_bombs,
    Faults.stall_an_upload,
]
EACH_ONCE = QUICK + SLOW if DOCUMENTS >= 250 else QUICK
FAULTS = max(min(DOCUMENTS // 25, 60), len(EACH_ONCE))
# The service drops a result once this many more tasks have finished.
RESULTS_KEPT = max(DOCUMENTS // 10, 45)
FOLDERS, SPLIT_EVERY = 3, 20
# Each 429 among them slows all requests down, which would make a long run take hours.
GATEWAY_ERRORS = min(0.1, 50 / DOCUMENTS)
SECONDS = 170 + DOCUMENTS + 20 * FAULTS


def hashes_sent(document, job):
    """Of the document, or of each of its parts. The sandbox's results are made of them."""
    content, hashes = document.read_bytes(), []
    for part in job.parts:
        with pdfs.cut([content], part.range, document.name) as cut:
            cut.seek(0)
            hashes.append(hashlib.file_digest(cut, "sha256").hexdigest())
    return hashes or [hashlib.sha256(content).hexdigest()]


@pytest.mark.timeout(SECONDS + 60)
def test_soak(stack, bucket):  # noqa: F811
    dice, started = random.Random(SEED), time.monotonic()
    stack.env |= {"DOCFERRY_SLOTS": SLOTS, "DOCFERRY_STALL_SECONDS": 10}
    stack.env |= {"DOCFERRY_WEBHOOK_SECRET": SECRET, "DOCFERRY_ALLOW_PRIVATE_URLS": 1}
    stack.sandbox.configure(
        slots=SLOTS,
        seed=SEED,
        lost_answer_rate=0.1,
        gateway_error_rate=GATEWAY_ERRORS,
        cut_transfer_rate=0.05,
        jitter=0.9,
    )
    stack.sandbox.configure(results_kept=RESULTS_KEPT)
    documents = [stack.document(f"doc-{number}.pdf", pages=dice.randint(1, 4)) for number in range(DOCUMENTS)]
    for path in documents[::SPLIT_EVERY]:
        with path.open("wb") as file:
            write_pdf(file, [f"{path.name}, page {number}" for number in range(SHORTEST_BOOK)])
    stack.client.set_budget("soak", 8 * DOCUMENTS + 2 * FAULTS)
    shares = [documents[number::FOLDERS] for number in range(FOLDERS)]
    batches = [
        stack.submit_many(
            each, budget="soak", out=stack.out / str(number), split=True, tenant=TENANT if number else None
        )
        for number, each in enumerate(shares)
    ]
    make_durable(stack.redis)
    workers = [stack.add_worker() for _ in range(WORKERS)]

    observer = Observer(stack)
    observer.start()
    folders = [stack.out / str(number) for number in range(FOLDERS)]
    injector = Faults(stack, workers, dice, observer, folders, bucket)
    repeated = [*QUICK[:4], Faults.restart_redis]
    faults = EACH_ONCE + dice.choices(repeated, weights=[10, 1, 6, 1, 1], k=FAULTS - len(EACH_ONCE))
    for number, fault in enumerate(faults, 1):
        goal = DOCUMENTS * number // (FAULTS + 1)
        until(lambda goal=goal: DOCUMENTS - observer.status.unfinished >= goal, SECONDS)
        check_the_figures(stack)
        extras = len(injector.extras)
        fault(injector)
        if len(injector.extras) > extras:
            make_durable(stack.redis)
    for each in (*batches, *injector.extras.values()):
        each.wait(SECONDS - (time.monotonic() - started))
    for job in stack.client.jobs(status="failed", limit=None):
        if job.error.code == "SANDBOX_OUTAGE":
            job.retry(pay=True)
    for each in (*batches, *injector.extras.values()):
        each.wait(SECONDS - (time.monotonic() - started))
    observer.stopping.set()
    until(lambda: not stack.status.backlogs["refund"].owed)
    check_the_figures(stack)

    stats, budget = stack.sandbox.stats(), stack.client.budget("soak")
    jobs = [job for batch in batches for job in batch.jobs] + [job.reload() for job in injector.extras.values()]
    expired = sum(task.expired for task in stack.sandbox.tasks())
    failed = [task for task in stack.sandbox.tasks() if task.status == "failed"]
    (usage,) = stack.client.usage(by="budget")
    score = {
        "lost": sum(job.status != "succeeded" for job in jobs),
        "charged twice": stats.charges - len(failed) - len(stats.charges_by_sha256),
        "corrupt": sum(
            bool(job.output) and re.findall("[0-9a-f]{64}", job.output.read_text()) != hashes_sent(document, job)
            for document, job in zip(itertools.chain(*shares, injector.extras), jobs, strict=True)
        ),
        "tokens leaked": len(stack.status.holders),
        "stalls unreported": observer.unreported,
    }
    print(
        f"\nSOAK seed {SEED}: {DOCUMENTS} documents and {len(injector.extras)} of the faults' own "
        f"in {time.monotonic() - started:.0f} s, {stats.charges} charges, "
        f"{stats.api_requests} API requests, {stats.conflicts_409} answered 409, {expired} expired; "
        f"{dict(Counter(fault.__name__ for fault in faults))}; {len(failed)} failed by the service; "
        f"causes named: {sorted(observer.causes_seen)}; {score}; budget {budget}"
    )
    assert score == dict.fromkeys(score, 0)
    assert (budget["held"], budget["spent"]) == (0, stats.pages_charged - usage["refunded_pages"])
    assert usage["refunded_pages"] == sum(task.pages for task in failed if task.refund_status == "submitted")
    assert usage["refunded_pages"] < usage["failed_pages"] == sum(task.pages for task in failed)
    assert (usage["conversions"], usage["charged_pages"]) == (stats.charges, stats.pages_charged)
    assert sum(job.charged_pages for job in jobs) == stats.pages_charged
    assert expired >= DOCUMENTS - RESULTS_KEPT
    assert sum(len(job.parts) == 3 for job in jobs) == len(documents[::SPLIT_EVERY])
