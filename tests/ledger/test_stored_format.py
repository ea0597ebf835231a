"""A ledger of each released format opens whole, and its jobs are carried to their end.

Each file was written by the code of its format, so never edit one. The rare files have the states that the others
lack, and their jobs are named for them.

To add the file for a new format: python -m tests.ledger.test_stored_format > tests/ledger/format-N.json
"""

import json
import re
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from itertools import count
from pathlib import Path
from threading import Barrier

import pytest

from docferry.client.batch import Batch, find_batch
from docferry.ledger import Ledger
from docferry.ledger.migration import migrate
from docferry.ledger.outbox import Attempt
from docferry.model.job import Status
from docferry.model.text import digest
from tests.ledger.bench import Bench
from tests.ledger.model import code_of, message_of
from tests.ledger.stand_ins import Task
from tests.support.clockwork import START, Clockwork
from tests.support.processes import RedisServer
from tests.support.waiting import PATIENCE

HERE = Path(__file__).parent
RARE = HERE / "format-1-rare.json"
DAY = 86_400_000

WRITERS = {
    "string": lambda redis, key, value: redis.set(key, value),
    "hash": lambda redis, key, value: redis.hset(key, mapping=value),
    "list": lambda redis, key, value: redis.rpush(key, *value),
    "set": lambda redis, key, value: redis.sadd(key, *value),
    "zset": lambda redis, key, value: redis.zadd(key, value),
}
READERS = {
    "string": lambda redis, key: redis.get(key),
    "hash": lambda redis, key: redis.hgetall(key),
    "list": lambda redis, key: redis.lrange(key, 0, -1),
    "set": lambda redis, key: sorted(redis.smembers(key)),
    "zset": lambda redis, key: {member: int(score) for member, score in redis.zrange(key, 0, -1, withscores=True)},
}


def load(bench, file):
    """As workers find it a day later, in a Redis that has restarted."""
    stored, clockwork = json.loads(file.read_text()), bench.clockwork
    for key, (kind, value) in stored["keys"].items():
        WRITERS[kind](clockwork.redis, key, value)
    bench.vendor.tasks = {name: Task(**task | {"tag": tuple(task["tag"])}) for name, task in stored["tasks"].items()}
    clockwork.run += 1
    clockwork.advance(DAY)
    return clockwork.ledger


def dump(redis):
    return {key: [redis.type(key), READERS[redis.type(key)](redis, key)] for key in sorted(redis.keys("docferry:*"))}


def run_to_the_end(bench):
    for _ in range(10):
        bench.run(2000)
        bench.end_tasks()


def job_id(name):
    return digest(name, length=16)


def stored_job_ids(bench):
    """Without running a script, as a listing would."""
    return sorted(key.rpartition(":")[2] for key in bench.clockwork.redis.keys("docferry:job:*"))


def launches(bench):
    return Counter(task.tag for task in bench.vendor.tasks.values() if task.state != "created")


def payments(ledger):
    return Counter((each.conversion, each.generation) for each in ledger.spending.payments())


def payments_for(ledger, name):
    found = (each for each in ledger.spending.payments() if each.conversion == digest(name, length=24))
    return {each.generation: (each.failed, each.refund) for each in found}


@pytest.mark.parametrize("file", sorted(HERE.glob("format-?.json")), ids=lambda file: file.stem)
def test_a_stored_ledger_opens_whole(bench, file):
    ledger = load(bench, file)
    unpaid = 11 - launches(bench).total()
    assert {job.status for job in ledger.reports.jobs(stored_job_ids(bench))} == set(Status)
    batch = Batch(ledger, find_batch(ledger, "batch"))
    assert (len(batch.jobs), batch.unfinished, batch.missing) == (12, 9, 2)
    assert len(ledger.reports.status()[bench.account.id].holders) == 3

    run_to_the_end(bench)

    assert batch.summary.counts == {"delivered": 10, "failed": 1, "cancelled": 1}
    assert sum(bench.vendor.charges.values()) == unpaid
    assert payments(ledger) == launches(bench)
    # The task that failed was not refunded.
    assert [(budget.held, budget.spent) for budget in ledger.spending.budgets()] == [(0, 11)]
    first = ledger.outbox.take({"webhook": 99}, [])[0]
    assert len(first + ledger.outbox.take({"webhook": 99}, [])[0]) == 12
    assert ledger.reports.status()[bench.account.id].backlogs["webhook"].owed == 12


def test_the_present_format_has_its_file(bench):
    written = a_job_in_each_state(bench)["keys"]
    stored = json.loads((HERE / f"format-{written['docferry:format'][1]}.json").read_text())["keys"]
    assert stored["docferry:format"] == written["docferry:format"]


def test_jobs_in_rare_states_carry_on_and_each_payment_has_one_record(bench):
    ledger = load(bench, RARE)
    bench.control("resume", job_id("paused"))
    assert payments(ledger) == launches(bench)

    run_to_the_end(bench)

    jobs = ledger.reports.each_job(ledger.reports.job_ids(Status, [bench.account.id]))
    missing = {job.name: code_of(job.error) for job in jobs if job.status != "succeeded"}
    assert missing == {"expired": "result_expired", "abandoned": "abandoned"}
    # away-6 was held back for its output folder. The retries were told to pay.
    bought = {"paused": 1, "away-6": 1, "retry-queued": 2, "refund-owed": 2}
    assert bench.vendor.charges == {(digest(name, length=24), generation): 1 for name, generation in bought.items()}
    assert payments(ledger) == launches(bench)
    spent = sum(each.pages for each in ledger.spending.payments() if each.budget and not each.refunded_pages)
    assert [(budget.held, budget.spent) for budget in ledger.spending.budgets()] == [(0, spent)]


def test_limits_of_format_2_become_sums_of_their_payments(bench):
    """Each job has a power of two as its pages. The budget was made anew after 1 page had succeeded and 2 had failed.

    Format 2 doesn't say when, so the failure counts.
    """
    ledger = load(bench, HERE / "format-2-rare.json")

    def standing():
        return [(each.name, each.held, each.spent) for each in (*ledger.spending.budgets(), *ledger.spending.tenants())]

    assert standing() == [("renewed", 64, 2 + 4 + 8 + 16 + 32), ("acme", 64, 4 + 8 + 16 + 32)]
    assert {each.pages: each.job for each in ledger.spending.payments()}[8] == job_id("failed")
    (refund,), _ = ledger.outbox.take({f"refund:{bench.account.id}": 9}, [])
    ledger.outbox.done(refund, Attempt("delivered", "Accepted."))
    bench.control("resume", job_id("paused"))
    run_to_the_end(bench)
    ledger.jobs.set_budget("deleted", 10)

    assert standing() == [("deleted", 3, 0), ("renewed", 0, 2 + 4 + 8 + 32 + 64), ("acme", 0, 4 + 8 + 32 + 64)]
    assert bench.vendor.charges.total() == 1


@pytest.mark.parametrize("paused", ["account", "batch", "job"])
def test_a_pause_of_format_2_still_holds_and_can_be_lifted(bench, paused):
    ledger, redis = load(bench, HERE / "format-2.json"), bench.clockwork.redis
    keys = [key for key in sorted(redis.keys("docferry:job:*")) if "ended" not in redis.get(key)]
    queued = [key for key in keys if json.loads(redis.get(key))["status"] == "queued"]
    for key in {"account": [bench.clockwork.key("").rstrip(":")], "batch": keys, "job": queued[:1]}[paused]:
        redis.set(key, json.dumps(json.loads(redis.get(key)) | {"paused": START if paused == "account" else True}))

    run_to_the_end(bench)

    batch = Batch(ledger, find_batch(ledger, "batch"))
    assert (bench.status.paused, batch.record.paused) == (paused == "account", paused == "batch")
    assert batch.unfinished == 1 if paused == "job" else batch.unfinished > 1 and not bench.vendor.charges
    ledger.jobs.pause_account(bench.account, False)
    batch.resume()
    run_to_the_end(bench)
    assert batch.reload().unfinished == 0


def test_what_a_budget_spent_before_payments_were_recorded_stays_spent(bench):
    ledger = load(bench, RARE)
    stored = json.loads(bench.clockwork.redis.get("docferry:budget:pages"))
    bench.clockwork.redis.set("docferry:budget:pages", json.dumps(stored | {"spent": stored["spent"] + 50}))
    run_to_the_end(bench)
    bench.clockwork.tear_log()

    recorded = sum(each.pages - each.refunded_pages for each in ledger.spending.payments() if each.budget)
    assert ledger.spending.budgets()[0].spent == 50 + recorded


def test_a_long_batch_of_format_1_is_migrated_in_parts(bench):
    ledger = load(bench, HERE / "format-1.json")
    refusal = {"source": "/in/x.pdf", "error": {"code": "source_empty", "message": "/in/x.pdf is empty."}}
    bench.clockwork.redis.rpush("docferry:batch:batch:entries", *[json.dumps(refusal)] * 5000)

    rows = list(Batch(ledger, find_batch(ledger, "batch")).rows())

    assert (len(rows), rows[-1].error.message) == (5012, "/in/x.pdf is empty.")


def test_a_full_redis_is_migrated(bench):
    ledger = load(bench, RARE)
    bench.clockwork.redis.config_set("maxmemory", 1)
    try:
        assert payments(ledger) == launches(bench)
    finally:
        bench.clockwork.redis.config_set("maxmemory", 0)


def test_a_refund_is_noted_on_the_payment_that_failed_and_not_on_its_retry(bench):
    ledger = load(bench, RARE)
    run_to_the_end(bench)

    for item in ledger.outbox.take({f"refund:{bench.account.id}": 9}, [])[0]:
        ledger.outbox.done(item, Attempt("delivered", "Accepted."))

    for name in ("refunded", "refund-owed-running"):
        assert payments_for(ledger, name) == {1: (True, "submitted"), 2: (False, None)}
    assert payments_for(ledger, "refund-owed")[1] == (True, "submitted")


def test_status_names_a_deletion_that_an_older_release_left_undone(bench):
    ledger = load(bench, RARE)

    assert ledger.reports.status()[bench.account.id].backlogs["delete"].owed == 1
    bench.clockwork.advance(45_000)

    assert "deletions_unsent" in [cause.code for cause in ledger.reports.status()[bench.account.id].causes]


def test_a_payment_is_known_for_good_and_an_upload_is_forgotten(bench):
    ledger = load(bench, RARE)
    run_to_the_end(bench)
    bench.expire_tasks()
    bench.lose_copies()
    bench.vendor.tasks["task-forgotten"] = Task(("", 1), expired=True)
    bench.clockwork.advance(31 * DAY)
    ledger.jobs.sweep(30)

    # All that format 1 had of `there` was a job that found its result in place.
    again = {name: bench.submit(f"renamed-{name}", content=name) for name in ("there", "expired", "away-0", "upload")}
    run_to_the_end(bench)

    errors = {name: code_of(bench.job(job).error) for name, job in again.items()}
    assert errors == dict.fromkeys(again, "result_expired") | {"upload": None}


def test_an_uploads_place_is_not_told_to_another_request(bench):
    load(bench, RARE)
    bench.expire_tasks()

    job = bench.submit("another", content="upload")
    bench.run(2000)

    assert code_of(bench.job(job).error) == "result_expired"
    assert "/store" not in message_of(bench.job(job).error)


def test_an_earlier_generations_delivery_does_not_give_up_the_next_at_one_404(bench):
    load(bench, RARE)
    task = bench.vendor.tasks[bench.job(job_id("bought-again")).remote_id]
    task.expired = True
    bench.run(3000)
    task.expired = False

    bench.run(35_000)

    assert bench.job(job_id("bought-again")).status == "succeeded"


def test_nothing_is_launched_while_many_older_results_are_only_at_the_service(bench):
    load(bench, RARE)
    bench.fail_step("download", "job")

    run_to_the_end(bench)

    assert not bench.vendor.charges


def test_records_are_read_before_any_script_has_migrated_them(bench):
    reports = load(bench, RARE).reports

    def read():
        ids = stored_job_ids(bench)
        jobs = [
            (job.id, job.status, code_of(job.error), bool(message_of(job.error)), job.output)
            for job in reports.jobs(ids)
        ]
        return jobs, len(reports.search(ids, "AWAY"))

    before = read()
    assert bench.clockwork.redis.get("docferry:format") == "1"
    while one_part(bench.clockwork.ledger):
        pass

    assert (len(before[0]), before[1]) == (19, 7)
    assert read() == before


def load_in_parts(bench):
    """Other programs' keys count towards a part, and spread the ledger's own over several."""
    bench.clockwork.now = START
    bench.clockwork.wipe()
    bench.clockwork.redis.mset({f"other:{number}": "" for number in range(400)})
    return load(bench, RARE)


def one_part(ledger):
    """Returns whether there is more to do."""
    connection, states = ledger.connection, []

    def save(part):
        states.append(connection.run("scheduler/migrate", migrating=True, **part))
        return not part and states[-1]

    migrate(connection.redis, connection.prefix, save)
    return states[-1]


def migrated(bench):
    """The ledger after its next script, with each payment named by what it bought: its number follows the scan."""
    ledger = bench.clockwork.ledger
    assert payments(ledger) == launches(bench)
    keys = {
        key: json.loads(value) if kind == "string" else value
        for key, (kind, value) in dump(bench.clockwork.redis).items()
    }
    # Places in line follow the scan too.
    for key in [key for key in keys if re.search(r":(mending|begun|ended|epoch|sequence|ready|lanes:.*)$", key)]:
        keys[key] = None
    for record in keys.values():
        if isinstance(record, dict):
            record.pop("rank", None)
    times = keys.pop("docferry:payments")
    paid = {int(number): keys.pop(f"docferry:payment:{number}") for number in times}
    for payment in paid.values():
        del payment["id"]
    for record in keys.values():
        if isinstance(record, dict) and "payment" in record:
            record["payment"] = paid[record["payment"]]
    return keys, sorted(paid.values(), key=lambda each: (each["conversion"], each["generation"]))


@pytest.fixture
def lasting_redis(tmp_path):
    server = RedisServer(tmp_path / "redis", "--appendfsync", "always")
    yield server
    server.teardown()


@pytest.mark.parametrize("restart", [False, True], ids=["worker stops", "Redis restarts"])
def test_a_migration_that_stops_after_any_part_ends_the_same(lasting_redis, restart):
    bench = Bench(Clockwork(lasting_redis))
    load_in_parts(bench)
    expected = migrated(bench)

    for parts in count(1):
        ledger = load_in_parts(bench)
        if not all(one_part(ledger) for _ in range(parts)):
            break
        # The released code refuses any format above its own.
        assert bench.clockwork.redis.get("docferry:format") != "1"
        if restart:
            lasting_redis.restart()
            ledger.connection.close()
            bench.clockwork.run += 1
            bench.clockwork.advance(0)
        assert migrated(bench) == expected

    assert parts > 3


def test_two_workers_that_migrate_at_once_end_the_same(bench):
    settings = load_in_parts(bench).settings
    expected = migrated(bench)
    load_in_parts(bench)
    together = Barrier(2)

    def start_worker(_):
        ledger = Ledger(settings)

        def in_step(script):
            # Both are refused, and both have begun, before either goes on.
            if next(calls) < 3:
                together.wait(PATIENCE)
            return bench.clockwork.source_of(script)

        calls, ledger.connection.source_of = count(), in_step
        return payments(ledger)

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(start_worker, range(2))) == [launches(bench)] * 2
    assert migrated(bench) == expected


def a_job_in_each_state(bench):
    clockwork = bench.clockwork
    clockwork.ledger.jobs.set_budget("pages", 100)
    options = {"budget": "pages", "batch": "batch", "webhooks": ["https://example.org/hook"]}
    entries = [clockwork.entry(f"doc-{number}", **options) for number in range(12)]
    clockwork.ledger.jobs.submit(bench.account, entries, {"id": "batch", "offset": 0, "sealed": True})
    bench.cancel(entries[-1]["job"]["id"])
    bench.run()
    bench.vendor.tasks["task-0"].state, bench.vendor.tasks["task-1"].state = "succeeded", "failed"
    bench.run(1000)
    bench.vendor.tasks["task-2"].state = "succeeded"
    clockwork.advance(2000)
    bench.lease_for("download")
    bench.lease_for("launch").intend_launch()
    return {"keys": dump(clockwork.redis), "tasks": {name: asdict(task) for name, task in bench.vendor.tasks.items()}}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        server = RedisServer(Path(folder))
        try:
            print(json.dumps(a_job_in_each_state(Bench(Clockwork(server))), indent=1))
        finally:
            server.teardown()
