"""The task list, the metrics, the alert rules and the logs, from real workers."""

import json
import re
import subprocess
from pathlib import Path

import yaml
from prometheus_client.parser import text_string_to_metric_families

from docferry.model.steps import STEPS
from docferry.workers.flower import chart
from tests.support.processes import Process, free_port
from tests.support.stack import API_KEY, REDIS_PASSWORD, delivered, reaches
from tests.support.waiting import until

PROMETHEUS = Path(__file__).parents[3] / "ops" / "prometheus"
SENTINEL_PASSWORD = "sentinel-canary-5c03"


def scrape(flower):
    """Each sample's value, by its name and its labels' values other than the account."""
    return {
        (sample.name, *(value for name, value in sorted(sample.labels.items()) if name != "account")): sample.value
        for family in text_string_to_metric_families(flower.get("/metrics").text)
        for sample in family.samples
    }


def promtool(*arguments, given=None):
    done = subprocess.run(["promtool", *arguments], cwd=PROMETHEUS, input=given, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_worker_that_joins_later_shows_in_tasks_metrics_and_logs(stack, start_flower):
    flower = start_flower(stack)
    stack.sandbox.configure(hold=True)
    stack.sandbox.occupy(1)
    worker = stack.add_worker()
    # No refresh: Flower inspects a worker by itself, after asking it for task events.
    until(lambda: len(flower.pools_with("stats", "conf")) == 2)
    job = reaches(stack.submit(stack.document("tides.pdf", pages=4)), "running")

    until(lambda: scrape(flower)["docferry_slots_in_use", "foreign"] == 1)
    stack.client.pause()
    stack.submit("waiting.pdf")
    served = scrape(flower)
    assert (served["docferry_slots_in_use", "ours"], served["docferry_slots",], served["docferry_workers",]) == (
        1,
        3,
        1,
    )
    assert (served["docferry_jobs", "running"], served["docferry_jobs", "queued"]) == (1, 1)
    assert served["docferry_held_up", "paused"] == served["docferry_paused",] == 1
    until(lambda: scrape(flower)["docferry_oldest_wait_seconds",] > 0)

    stack.sandbox.inject("download", "gate")
    stack.sandbox.finish(job.record.remote_id)
    until(lambda: scrape(flower)["docferry_oldest_undelivered_seconds",] > 0 and stack.sandbox.gated())
    stack.sandbox.open_gates()
    delivered(job)
    until(lambda: scrape(flower).get(("docferry_vendor_answers_total", "200")))
    served = scrape(flower)
    assert (served["docferry_pages_delivered_total",], served["docferry_oldest_undelivered_seconds",]) == (4, 0)
    for step in STEPS:
        assert served["docferry_step_duration_seconds_bucket", "300.0", step] >= 1
        assert 0 < served["docferry_step_duration_seconds_sum", step] < 60

    ours = [line for line in flower.get("/metrics").text.splitlines() if "docferry_" in line.partition("{")[0]]
    promtool("check", "metrics", given="\n".join(ours) + "\n")
    rules = yaml.safe_load((PROMETHEUS / "alerts.yml").read_text())["groups"][0]["rules"]
    used = {name for rule in rules for name in re.findall(r"docferry_\w+", rule["expr"])}
    assert len(rules) == 6
    assert used
    assert used <= {name for name, *_ in served}

    def tasks():
        return sorted(flower.get("/api/tasks").json().values(), key=lambda task: task["received"])

    until(lambda: tasks()[-1]["result"] == "job succeeded")
    assert list(dict.fromkeys(task["name"] for task in tasks())) == [f"docferry.{step}" for step in STEPS]
    assert {task["args"] for task in tasks()} == {f"{job.id} tides.pdf"}
    assert {task["state"] for task in tasks()} <= {"SUCCESS", "STARTED"}
    assert {"on to the next step", "job running"} <= {task["result"] for task in tasks()}
    assert len(tasks()) < 10
    until(lambda: f"download: succeeded job={job.id} remote_id={job.record.remote_id}\n" in worker.logs())

    assert flower.get("/api/tasks", params={"search": "tides"}).json()
    assert "result backend" in job.delete()["notice"]
    until(lambda: {task["args"] for task in tasks() if job.id in task["args"]} == {job.id})
    assert flower.get("/api/tasks", params={"search": "tides"}).json() == {}
    assert "tides" not in flower.get("/api/workers").text


def test_no_page_or_log_shows_a_secret_even_through_sentinel(stack, start_flower):
    port, configuration = free_port(), stack.folder / "sentinel.conf"
    configuration.write_text(
        f"bind 127.0.0.1\nport {port}\ndir {stack.folder}\nrequirepass {SENTINEL_PASSWORD}\n"
        f"sentinel monitor main 127.0.0.1 {stack.redis.port} 1\nsentinel auth-pass main {REDIS_PASSWORD}\n"
    )
    sentinel = Process([stack.redis.command[0], configuration, "--sentinel"], stack.folder / "sentinel.log")
    stack.processes.append(sentinel)
    until(lambda: "+monitor" in sentinel.logs())
    servers = f"127.0.0.1:{port},127.0.0.1:{port}"
    stack.env["DOCFERRY_REDIS_URL"] = (
        f"sentinel://:{REDIS_PASSWORD}@{servers}/main?sentinel_password={SENTINEL_PASSWORD}"
    )
    worker = stack.add_worker(DOCFERRY_LOG_FORMAT="json", DOCFERRY_ALLOW_SENTINEL_SPLIT=1)
    stack.wait_for_workers()
    flower = start_flower(stack)
    workers = flower.wait_for_worker()
    job = delivered(stack.submit())
    tasks = until(lambda: len(found := flower.get("/api/tasks").json()) >= len(STEPS) and found)

    paths = ["/conversions/workers", "/tasks", "/broker", "/metrics", "/conversions", f"/conversions/job/{job.id}"]
    paths += ["/api/workers", "/api/tasks", "/api/queues/length", "/api/task/types"]
    paths += [f"/worker/{name}" for name in workers] + [f"/task/{uuid}" for uuid in tasks]
    shown = "".join(flower.get(path).raise_for_status().text for path in paths) + flower.process.logs()
    assert [secret for secret in (REDIS_PASSWORD, SENTINEL_PASSWORD, API_KEY) if secret in shown] == []
    assert len(flower.get("/api/queues/length").json()["active_queues"]) == 4

    line = json.loads(until(lambda: re.search(r".*download: succeeded.*\n", worker.logs()))[0])
    assert (line["job"], line["remote_id"], line["level"]) == (job.id, job.record.remote_id, "INFO")


def test_the_alert_rules_fire_when_they_should():
    promtool("check", "config", "--syntax-only", "prometheus.yml")
    promtool("test", "rules", "alerts_test.yml")


def test_the_chart_draws_the_last_hour_and_leaves_gaps_empty(stack):
    stack.submit()
    account, now = stack.status, 10**12
    # Two minutes with two slots ours and one foreign, which ended a minute ago, and a sample that is too old.
    account.history = [[now - age * chart.HISTORY_STEP, 2, 1] for age in (*range(4, 12), chart.STEPS)]

    drawn = chart.SlotChart.of(account, now)

    assert drawn == chart.SlotChart(3, "M0 3V3h228V1h8V3h4V3Z", "M0 3V3h228V0h8V3h4V3Z", percent_used=2)
