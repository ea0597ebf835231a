"""A person tidies their files between runs, on a real Redis, real workers and the sandbox.

Some runs convert only a subfolder, share the work with a second home, or lose their output folder for a while. In every
other story the store is too small for all results.

PERSON_SEED is the first story's seed, PERSON_STORIES their number, and PERSON_RUNS the runs in each.
"""

import hashlib
import io
import os
import random
import shutil
import unicodedata
import zipfile
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

import pytest

from docferry.files.store import Store
from docferry.sandbox.samples import make_pdf
from docferry.workers.housekeeping import tidy_results
from tests.support.waiting import until

SEED = int(os.environ.get("PERSON_SEED", 1))
STORIES = int(os.environ.get("PERSON_STORIES", 4))
RUNS = int(os.environ.get("PERSON_RUNS", 10))

SLOTS = 8
# Few, so that they often meet.
STEMS = ("atlas", "bible", "café", "diary", "essay")
FOLDERS = ("", "1923", "1920s", "années")


@dataclass(frozen=True)
class Kind:
    to: str
    ending: str
    translate: str | None = None
    zip: bool = False


KINDS = (Kind("markdown", ""), Kind("epub", ".epub"), Kind("markdown", ".zip", zip=True), Kind("pdf", ".de.pdf", "de"))


def has_room(seed):
    return seed % 2


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def files_under(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def visible(folder):
    return sorted(path for path in folder.rglob("*") if "/." not in f"/{path.relative_to(folder)}")


def entries_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def is_result(path, kind, source_hash):
    """Whether it is whole, and made from those bytes. The sandbox writes its source's hash into each result."""
    if kind.to == "pdf":
        content = path.read_bytes() if path.is_file() else b""
        return content.startswith(b"%PDF") and source_hash.encode().hex().encode() in content
    if kind.ending:
        parts = entries_of(path) if path.is_file() and zipfile.is_zipfile(path) else {}
    else:
        parts = files_under(path) if path.is_dir() else {}
    if kind.to == "epub":
        return source_hash.encode() in parts.get("book/text.xhtml", b"")
    return source_hash.encode() in parts.get("document.md", b"") and "assets/padding.bin" in parts


def remove(path):
    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)


def is_free(path):
    return not path.exists() and not any(parent.is_file() for parent in path.parents)


def move(path, to, how=shutil.move):
    if path.exists() and is_free(to) and path not in to.parents:
        to.parent.mkdir(parents=True, exist_ok=True)
        how(path, to)


def copy(path, to):
    shutil.copytree(path, to) if path.is_dir() else shutil.copy(path, to)


def swap(one, other):
    if one != other and one not in other.parents and other not in one.parents:
        spare = one.rename(one.with_name("spare"))
        other.rename(one)
        spare.rename(other)


class Person:
    """A purchase is a source's hash with an output format. What is known of each is modelled here."""

    def __init__(self, stack, seed):
        self.stack, self.random, self.seed, self.written = stack, random.Random(seed), seed, 0
        self.root = stack.folder / f"story-{seed}"
        self.sources, self.out = self.root / "in", self.root / "out"
        self.kinds = self.random.sample(KINDS, self.random.choice((1, 1, 2))) if seed % 3 else KINDS[:1]
        self.in_ledger, self.in_store, self.at_service = set(), set(), set()
        self.in_receipts, self.second_home = defaultdict(set), None
        # Where each purchase was delivered, and the bytes of each single file as it came.
        self.put_at, self.untouched = defaultdict(set), set()
        for _ in range(3):
            self.add_source()

    def live(self):
        deeds = [
            *(self.add_source, self.edit_source, self.delete_source, self.move_source, self.copy_source),
            *(self.swap_sources, self.move_source_and_result, self.rename_folder, self.decompose_accents),
            *(self.edit_result, self.delete_result, self.move_result, self.copy_result, self.swap_results) * 2,
            *(self.delete_part_of_result, self.leave_stray_file, self.put_strangers_file, self.move_onto_destination),
            *(self.change_out, self.move_out, self.change_home, self.lose_ledger, self.drop_records),
            *(self.expire_results, self.evict_store, self.lose_every_other_copy, self.lose_every_other_copy),
        ]
        for _ in range(RUNS):
            self.run()
            for deed in self.random.choices(deeds, k=self.random.randint(1, 5)):
                before = set(visible(self.root))
                deed()
                after = set(visible(self.root))
                print(deed.__name__, "-", self.told(before - after), "+", self.told(after - before))

    def told(self, paths):
        return ascii([str(path.relative_to(self.root)) for path in sorted(paths) if path.parent not in paths])

    def words(self):
        self.written += 1
        return f"Story {self.seed}, text {self.written}."

    def some(self, paths, count=1):
        return self.random.sample(paths, count) if len(paths) >= count else []

    def documents(self):
        return [path for path in visible(self.sources) if path.suffix == ".pdf"]

    def results(self):
        """Whatever looks like one, a stranger's file too."""
        return [path for path in visible(self.out) if path.name.startswith(("cafe", *STEMS))]

    def place(self, root, ending):
        return root / self.random.choice(FOLDERS) / f"{self.random.choice(STEMS)}{ending}"

    def elsewhere(self, path, root):
        """Under another name, in another folder, or both."""
        place = self.place(root, "".join(path.suffixes))
        return self.random.choice((place, place.with_name(path.name), path.with_name(place.name)))

    def destination(self, source, kind):
        return self.out / source.relative_to(self.sources).with_name(source.stem + kind.ending)

    def add_source(self):
        if len(self.documents()) < 5 and is_free(path := self.place(self.sources, ".pdf")):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(make_pdf(self.words(), pages=self.random.randint(1, 3)))

    def edit_source(self):
        for path in self.some(self.documents()):
            print("editing", self.told({path}))
            path.write_bytes(make_pdf(self.words()))

    def delete_source(self):
        for path in self.some(self.documents()[1:]):
            path.unlink()

    def move_source(self):
        for path in self.some(self.documents()):
            move(path, self.elsewhere(path, self.sources))

    def copy_source(self):
        for path in self.some(self.documents()):
            move(path, self.elsewhere(path, self.sources), copy)

    def swap_sources(self):
        if pair := self.some(self.documents(), 2):
            print("swapping", self.told(set(pair)))
            swap(*pair)

    def move_source_and_result(self):
        for path in self.some(self.documents()):
            if is_free(to := self.elsewhere(path, self.sources)):
                move(path, to)
                for kind in self.kinds:
                    move(self.destination(path, kind), self.destination(to, kind))

    def rename_folder(self):
        old, new = self.random.sample(FOLDERS[1:], 2)
        for root in self.random.choice(([self.sources], [self.out], [self.sources, self.out])):
            move(root / old, root / new)

    def decompose_accents(self):
        for path in reversed(visible(self.random.choice((self.sources, self.out)))):
            move(path, path.with_name(unicodedata.normalize("NFD", path.name)))

    def edit_result(self):
        for path in self.some(self.results()):
            print("editing", self.told({path}))
            note = f"\n% {self.words()}\n".encode()
            if path.is_dir() and not (path / "document.md").exists():
                (path / "notes.txt").write_bytes(note)
            elif path.is_dir() or not zipfile.is_zipfile(path):
                with (path / "document.md" if path.is_dir() else path).open("ab") as file:
                    file.write(note)
            else:
                entries, edited = entries_of(path), io.BytesIO()
                name = "book/text.xhtml" if "mimetype" in entries else "notes.txt"
                with zipfile.ZipFile(edited, "w") as archive:
                    for each, content in (entries | {name: entries.get(name, b"") + note}).items():
                        archive.writestr(each, content)
                path.write_bytes(edited.getvalue())

    def delete_result(self):
        for path in self.some(self.results()):
            remove(path)

    def delete_part_of_result(self):
        for path in self.some([path for path in self.results() if path.is_dir()]):
            remove(path / self.random.choice(("document.md", "assets")))

    def move_result(self):
        for path in self.some(self.results()):
            move(path, self.elsewhere(path, self.out))

    def copy_result(self):
        for path in self.some(self.results()):
            move(path, self.elsewhere(path, self.out), copy)

    def swap_results(self):
        if (pair := self.some(self.results(), 2)) and pair[0].suffix == pair[1].suffix:
            print("swapping", self.told(set(pair)))
            swap(*pair)

    def move_onto_destination(self):
        for path, source in zip(self.some(self.results()), self.some(self.documents()), strict=False):
            to = self.destination(source, Kind("", "".join(path.suffixes)))
            if to != path and to.exists():
                remove(to)
            move(path, to)

    def leave_stray_file(self):
        for folder in self.some([path for path in visible(self.root) if path.is_dir()]):
            (folder / self.random.choice((".DS_Store", "Thumbs.db", "notes.txt"))).write_text(self.words())

    def put_strangers_file(self):
        self.add_source()
        for source in self.some(self.documents()):
            kind = self.random.choice(self.kinds)
            if is_free(path := self.destination(source, kind)):
                path = path if kind.ending or self.random.random() < 0.3 else path / "document.md"
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(f"Stranger. {self.words()}")

    def change_out(self):
        self.out = self.root / self.random.choice(("out", "other"))

    def move_out(self):
        to = self.root / f"moved-{self.random.getrandbits(24)}"
        move(self.out, to)
        self.in_receipts[to], self.put_at[to] = self.in_receipts.pop(self.out, set()), self.put_at.pop(self.out, set())
        self.out = to

    def lose_ledger(self):
        self.stack.redis.client.flushall()
        self.in_ledger.clear()

    def change_home(self):
        """A home is a ledger and a store. Emptying both spares the start of another worker."""
        self.lose_ledger()
        self.evict_store()

    def drop_records(self):
        self.stack.client.ledger.jobs.sweep(0)

    def expire_results(self):
        self.stack.expire_results()
        self.at_service.clear()

    def evict_store(self):
        shutil.rmtree(self.stack.home / "store" / "kept", ignore_errors=True)
        self.in_store.clear()

    def lose_every_other_copy(self):
        self.expire_results()
        self.random.choice((self.evict_store, self.change_home))()

    def run(self):
        kind = self.random.choice(self.kinds)
        flags = {"overwrite": self.random.random() < 0.35, "pay": self.random.random() < 0.25}
        how = self.random.choice((*[self.alone] * 3, self.with_a_second_home, self.with_the_folder_away))
        if how == self.with_a_second_home:
            flags = dict.fromkeys(flags, False)
        part = self.random.choice(self.documents()).parent.relative_to(self.sources)
        if self.random.random() > 0.35 or not (is_free(self.out / part) or (self.out / part).is_dir()):
            part = ""
        sources, out = self.sources / part, self.out / part
        options = {"to": kind.to, "translate": kind.translate, "zip": kind.zip, "out": out, **flags}
        print("RUN", kind, self.out.name, ascii(str(part)), flags, how.__name__)
        # Two subfolders know of each other only through a folder above them.
        receipts = self.in_receipts[self.out] if out == self.out or (self.out / ".docferry").exists() else set()
        # The second home may be the first to come to a document, and knows only what the folder says.
        known = receipts if how == self.with_a_second_home else self.in_ledger | self.in_store | receipts
        fetchable = known & (self.in_store | self.at_service)
        to_be_had = fetchable | {each for each in receipts if self.lies_in(out, each, kind)}
        plan, before = self.stack.client.plan(sources, **options), files_under(self.out)
        rows, charges, pages = self.convert(how, sources, options)
        after = files_under(self.out)

        for source_hash, count in charges.items():
            purchase = (source_hash, kind.to)
            assert count == 1, "charged twice in one run"
            assert flags["pay"] or purchase not in known, "charged twice without pay"
            assert purchase not in to_be_had, "bought again, though a copy could be had"
            to_be_had |= set() if how == self.with_a_second_home else {purchase}
            self.at_service |= set() if how == self.with_the_folder_away else {purchase}
        assert pages <= plan.pages or how == self.with_a_second_home, "charged more than the dry run said"
        self.check_nothing_was_destroyed(before, after, flags["overwrite"])
        assert sorted(each.source for each in plan.rows) == [
            str(each) for each in sorted(self.documents(), key=str) if sources in each.parents
        ]
        # A repeated job keeps the name that its source first had.
        done = [((sha256(Path(each.source)), kind.to), row) for each, row in zip(plan.rows, rows, strict=True)]
        for purchase, row in done:
            self.check_row(row, purchase, kind, to_be_had)

        _, charges, _ = self.convert(self.alone, sources, options)
        assert not charges, "a second run was charged"
        assert files_under(self.out) == after, "a second run changed the output folder"

    def alone(self, sources, options):
        return self.finished(self.stack.client.submit_many(sources, **options))

    def with_a_second_home(self, sources, options):
        if not self.second_home:
            own = {"DOCFERRY_PREFIX": "second", "DOCFERRY_HOME": self.root / "second-home"}
            self.stack.add_worker(**own)
            self.second_home = self.stack.new_client(**own)
        batches = [client.submit_many(sources, **options) for client in (self.stack.client, self.second_home)]
        self.finished(batches[1], "second")
        return self.finished(batches[0])

    def with_the_folder_away(self, sources, options):
        """What is paid for meanwhile can be had only from the store."""
        self.stack.sandbox.configure(hold=True)
        batch, away = self.stack.client.submit_many(sources, **options), self.root / "away"

        def all_wait(*statuses):
            return all(job.status.finished or job.record.trouble or job.status in statuses for job in batch.jobs)

        until(lambda: all_wait("running") or self.stack.status.counts["running"] >= SLOTS)
        paid = [job for job in batch.jobs if job.status == "running" and not job.record.trouble]
        move(self.out, away)
        self.stack.sandbox.configure(hold=False)
        self.stack.sandbox.finish()
        until(lambda: all(job.reload().record.trouble for job in paid))
        tidy_results(Store(self.stack.client.settings), self.stack.client.ledger)
        self.expire_results()
        move(away, self.out)
        return self.finished(batch)

    def finished(self, batch, prefix="docferry"):
        hurried = set()

        def has_ended():
            for job in batch.jobs:
                if job.trouble and job.trouble.code == "result_missing" and job.record.conversion not in hurried:
                    hurried.add(self.stack.miss_for_minutes(job, prefix).record.conversion)
            return batch.reload().status.finished

        try:
            until(has_ended)
        except AssertionError:
            print("Still waiting:", [(job, job.trouble) for job in batch.jobs if not job.status.finished])
            raise
        return batch

    def convert(self, how, sources, options):
        before = self.stack.sandbox.stats()
        rows = list(how(sources, options).rows())
        after = self.stack.sandbox.stats()
        for row in rows:
            print("   ", ascii([row.source, row.outcome, row.output, row.error]).replace(str(self.root), ""))
        charges = Counter(after.charges_by_sha256) - Counter(before.charges_by_sha256)
        return rows, charges, after.pages_charged - before.pages_charged

    def lies_in(self, out, purchase, kind):
        copies = (path for path in self.results() if out in path.parents and is_result(path, kind, purchase[0]))
        # A single file that was both edited and renamed isn't recognised.
        return any(path.is_dir() or path.read_bytes() in self.untouched for path in copies)

    def check_nothing_was_destroyed(self, before, after, overwrite):
        aside = Counter(after[name] for name in after.keys() - before.keys() if ".docferry/replaced/" in name)
        theirs = (name for name in before if ".docferry/" not in name or ".docferry/replaced/" in name)
        changed = [name for name in theirs if after.get(name) != before[name]]
        assert overwrite or not changed, "a file was changed without overwrite"
        assert not Counter(before[name] for name in changed) - aside, "a file was destroyed"

    def check_row(self, row, purchase, kind, to_be_had):
        if row.error:
            assert row.error.code in ("output_conflict", "result_expired")
            # The same run may have moved the last copy aside, and must then say where to.
            is_named = "/.docferry/replaced/" in row.error.message
            assert row.error.code != "result_expired" or purchase not in to_be_had or is_named, "a result was given up"
            return
        output = Path(row.output.removesuffix("/document.md"))
        name = unicodedata.normalize("NFC", str(output.relative_to(self.out)))
        text = output / "document.md" if output.is_dir() else output
        # In a result's own place, a stranger's file can't be told from the result, rewritten.
        rewritten = (name, purchase) in self.put_at[self.out] and text.is_file() and b"Stranger." in text.read_bytes()
        assert rewritten or is_result(output, kind, purchase[0]), f"{name} is stale, and was reported as done"
        if row.outcome == "delivered":
            for place in (self.in_ledger, self.in_receipts[self.out], *[self.in_store] * has_room(self.seed)):
                place.add(purchase)
            self.put_at[self.out].add((name, purchase))
            if output.is_file():
                self.untouched.add(output.read_bytes())
        elif purchase in self.in_receipts[self.out]:
            self.in_ledger.add(purchase)


@pytest.mark.timeout(120 + 10 * RUNS)
@pytest.mark.parametrize("seed", range(SEED, SEED + STORIES))
def test_tidying_costs_nothing_and_loses_nothing(stack, seed):
    # The filler gives each Markdown result a second file, and all results a part in common.
    stack.sandbox.configure(result_bytes=64, base_seconds=0, slots=2 * SLOTS)
    stack.env |= {"DOCFERRY_SLOTS": SLOTS, "DOCFERRY_KEEP_GB": 10 if has_room(seed) else 1e-6}
    stack.add_worker()
    Person(stack, seed).live()
