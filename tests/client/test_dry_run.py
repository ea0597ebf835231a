"""A dry run's verdicts and pages are the submit's, from whatever state the ledger and the output folder are in.

The client, the scripts and the steps are real. The clock and the vendor are models, so nothing moves between the dry
run and the submit. DRY_RUN_SEED is the first story's seed, and DRY_RUN_STORIES their number.
"""

import os
import random
import shutil
from collections import Counter
from contextlib import closing

import pytest

from docferry import Client
from docferry.client.submit import plan, recording
from docferry.files.results.destination import Destination
from docferry.files.store import Store
from docferry.sandbox.samples import make_pdf
from docferry.workers.housekeeping import tidy_results
from tests.ledger.bench import Bench
from tests.support.clockwork import Clockwork

SEED = int(os.environ.get("DRY_RUN_SEED", 1))
STORIES = int(os.environ.get("DRY_RUN_STORIES", 110))

NAMES = ("a.pdf", "b.pdf", "c.pdf")
CONTENTS = [make_pdf("text", pages=pages) for pages in (1, 2, 3, 4)]
BUDGETS = ("small", "other")
AT_MOST = "bought again only if no copy can be had"


class Story(Bench):
    def __init__(self, clockwork, client, folder, seed):
        super().__init__(clockwork)
        self.client, self.folder, self.out, self.random = client, folder, folder / "out", random.Random(seed)
        self.store, self.uploads = Store(client.settings), []
        (folder / "in").mkdir()
        for name in NAMES:
            (folder / "in" / name).write_bytes(self.random.choice(CONTENTS))
        for name in BUDGETS:
            client.set_budget(name, self.random.randint(0, 8))

    def destination(self, lease, order):
        return Destination(lease.job, order.receipt)

    def request(self):
        chance, choice = self.random.random, self.random.choice
        paths = [self.folder / "in" / name for name in NAMES if chance() < 0.6]
        uploads = [(choice(NAMES), choice(CONTENTS)) for _ in range(choice((0, 0, 1, 2, 3)))]
        if self.uploads and chance() < 0.5:
            uploads = self.uploads
        self.uploads = uploads
        options = {"to": "markdown", "out": self.out if chance() < 0.9 else self.folder / "other"}
        options |= {"footnotes": chance() < 0.2, "overwrite": chance() < 0.5, "pay": chance() < 0.25}
        options["budget"] = choice((None, None, *BUDGETS, *BUDGETS)) if chance() < 0.95 else "unknown"
        return paths + uploads + uploads[: chance() < 0.2], options

    def told(self, sources, options):
        contents = (
            (each.name, each.read_bytes()) if hasattr(each, "name") else ("up " + each[0], each[1]) for each in sources
        )
        return [(name, CONTENTS.index(content) + 1) for name, content in contents], options | {
            "out": options["out"].name
        }

    def earlier_submit(self):
        sources, options = self.request()
        print(*self.told(sources, options))
        self.client.submit_many(sources, **options, start_timeout=self.random.choice((None, None, None, 1)))

    def work_a_little(self):
        for _ in range(self.random.randint(1, 35)):
            self.clockwork.advance(1)
            if self.workers:
                self.advance(self.workers[0])
            elif self.messages:
                self.receive(self.messages.pop(0))
            else:
                self.dispatch()

    def finish_tasks(self):
        self.run()
        self.end_tasks(self.random.choice(("succeeded", "succeeded", "failed")))
        self.pass_time()

    def pass_time(self):
        for _ in range(3):
            self.clockwork.advance(11_000)
            self.run()

    def finish_everything(self):
        for _ in range(100):
            if not self.client.jobs(status=("queued", "staging", "ready", "running", "downloading"), limit=1):
                return
            self.end_tasks()
            self.pass_time()
        pytest.fail("Some jobs never end.")

    def cancel_one(self):
        if jobs := self.client.jobs():
            self.random.choice(jobs).cancel(abandon=self.random.random() < 0.3)

    def lose_results(self):
        for task in self.vendor.living("succeeded").values():
            task.expired = True
        shutil.rmtree(f"{self.store.location}/kept", ignore_errors=True)

    def edit_source(self):
        (self.folder / "in" / self.random.choice(NAMES)).write_bytes(self.random.choice(CONTENTS))

    def tidy_result(self):
        path, to = (self.out / name for name in self.random.sample("abcd", 2))
        if not path.exists():
            path.mkdir(parents=True)
            (path / "document.md").write_text("A stranger's.")
        elif to.exists():
            shutil.rmtree(path)
        else:
            path.rename(to)

    def change_budget(self):
        self.client.set_budget(self.random.choice(BUDGETS), self.random.randint(0, 16))

    def drop_records(self):
        self.client.ledger.jobs.sweep(0)
        tidy_results(self.store, self.client.ledger)

    def everything(self):
        redis = self.clockwork.redis
        files = {
            path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in self.folder.rglob("*")
        }
        return {key: redis.dump(key) for key in redis.scan_iter(count=1000)}, files

    def live(self):
        deeds = [
            *(self.earlier_submit,) * 5,
            *(self.work_a_little, self.finish_tasks, self.finish_everything) * 2,
            *(self.cancel_one, self.lose_results, self.edit_source, self.tidy_result, self.tidy_result),
            *(self.change_budget, self.drop_records),
        ]
        for _ in range(4):
            for deed in self.random.choices(deeds, k=self.random.randint(1, 6)):
                print(deed.__name__)
                self.clockwork.advance(1)
                deed()
            self.clockwork.advance(1)
            self.compare()

    def compare(self):
        sources, options = self.request()
        print("COMPARE", *self.told(sources, options))
        before = self.everything()
        planned = self.client.plan(sources, **options)
        assert self.everything() == before, "the dry run changed something"
        rows = list(self.client.submit_many(sources, **options).rows())
        pairs = list(zip(planned.rows, rows, strict=True))
        for said, row in pairs:
            print(f"    {said}\n        {row.job} {row.outcome} {row.error}".replace(str(self.folder), ""))
        for said, row in pairs:
            self.compare_verdicts(said, row)
        if self.random.random() < 0.7:
            self.compare_outcomes(planned, pairs, options["budget"])

    def compare_verdicts(self, said, row):
        assert (said.reason == "already there") == (row.outcome == "already_there")
        if row.outcome == "already_there":
            assert (said.output, said.replaces) == (row.job.record.output, None)
        elif row.outcome == "refused":
            assert (said.action, said.reason, said.replaces) == ("refuse", row.error.message, None)
        elif row.error and row.error.code != "result_expired":
            assert said.action == "refuse"
        else:
            assert said.action != "refuse" or "earlier" in said.reason

    def compare_outcomes(self, planned, pairs, budget):
        """Lets the work end, and holds what was bought and replaced against what was said."""
        accepted = [(said, row.job) for said, row in pairs if row.job]
        buying = {job.record.conversion: said for said, job in accepted if said.action == "convert"}
        assert planned.pages == sum(said.pages for said in buying.values())
        for said, job in accepted:
            if budget and said.action == "convert":
                record = self.clockwork.ledger.connection.records(dict, "job", [job.id])[0]
                assert (record.get("may_pay"), record["budget"], record["pages"]) == (True, budget, said.pages)
        ours = {job.id for _, job in accepted}
        others = [job for job in self.client.jobs(limit=None) if job.id not in ours and not job.status.finished]
        undisturbed = not self.workers and all(job.record.deadline is None for _, job in accepted)
        charged_before = Counter(self.vendor.charges)
        texts = {job.id: job.output.read_text() if said.reason == "already there" else None for said, job in accepted}
        self.finish_everything()
        charged = Counter(conversion for conversion, _ in (self.vendor.charges - charged_before).elements())

        for conversion in charged.keys() - {job.record.conversion for job in others}:
            assert conversion in buying, "something was bought that the dry run didn't count"
            assert charged[conversion] == 1
        for said, job in accepted:
            job.reload()
            if said.action == "refuse":
                assert job.error, "a job that the dry run refused was delivered"
            elif undisturbed and said.action == "convert" and AT_MOST not in (said.reason or ""):
                assert charged[job.record.conversion] == 1, f"the dry run counted what wasn't bought: {job.error}"
            if job.status == "succeeded" and not job.already_there and undisturbed:
                replaced = any(warning.code == "output_replaced" for warning in job.warnings)
                assert said.replaces == (job.record.output if replaced else None)
            if said.reason == "already there" and texts[job.id] is not None:
                assert job.output.read_text() == texts[job.id], "what was already there was replaced"


@pytest.mark.parametrize("seed", range(SEED, SEED + STORIES))
def test_a_dry_run_says_what_the_submit_does(redis_server, tmp_path, monkeypatch, seed):
    # Nothing is sent there: the vendor is a model.
    monkeypatch.setenv("PDFCRAFT_BASE_URL", "http://127.0.0.1:9")
    monkeypatch.setenv("PDFCRAFT_API_KEY", "key")
    for module in (plan, recording):
        monkeypatch.setattr(module, "CHUNK", (1, 2, 200)[seed % 3])
    clockwork = Clockwork(redis_server)
    with Client(redis_server.url) as client:
        client.ledger, clockwork.account = clockwork.ledger, client.account()
        with closing(Story(clockwork, client, tmp_path, seed)) as story:
            story.live()
