"""Long books in parts, beside the same books whole, in real time at three tenths of their length."""

import io
import random
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from statistics import mean

import pikepdf

from benchmarks.rig import Rig
from benchmarks.run import Run, seconds
from benchmarks.table import Row, Target
from benchmarks.workloads import SHELF, write
from docferry.sandbox.documents.pdf import write_pdf

_SCALED = replace(SHELF, timing={"seconds_per_page": 0.3, "jitter": 0}, upload_seconds=2.4, download_seconds=1.2)
_QUICK = replace(_SCALED, timing={"seconds_per_page": 0.01}, upload_seconds=0, download_seconds=0)


def measure(run: Run) -> Iterator[Row]:
    workload, dice = run.size(_SCALED, _QUICK), random.Random(run.seed)
    sizes = [[run.size(600, 60)], *([workload.pages(dice) for _ in range(5)] for _ in range(run.size(3, 1)))]
    shelves = [write(run.folder / f"shelf-{n}", (_book(dice, each) for each in pages)) for n, pages in enumerate(sizes)]
    races = [(run.rig(**workload.options), shelf, split) for shelf in shelves for split in (True, False)]
    for rig, _, _ in races:
        rig.start_worker()
    with ThreadPoolExecutor(len(races)) as pool:
        running = []
        for race in races:
            running.append(pool.submit(_race, *race))
            # Or all would cut their first parts at once, on one machine.
            time.sleep(run.size(4, 0))
        (split, _), (whole, _), *others = (each.result() for each in running)
    run.raw |= {"pages": sizes, "others": others}
    yield Row(f"a book of {sizes[0][0]} pages: times sooner in parts", whole / split, Target(">=", 2.7))
    yield Row("the same: from its submit to its delivery, s", split, peers={"whole": whole})
    own, peer = (mean(beyond for _, beyond in others[first::2]) for first in (0, 1))
    yield Row("5 mixed books: beyond their time divided by 3, %", own, Target("<", 5), {"whole": peer})


def _race(rig: Rig, sources: list[Path], split: bool) -> tuple[float, float]:
    """Its seconds, and by what percentage the time from the first launch to the last finish exceeds an even share."""
    took = seconds(rig.deliver, sources, split=split)
    spans = [
        (task.launched_at, task.finished_at) for task in rig.sandbox.tasks() if task.launched_at and task.finished_at
    ]
    busy = max(end for _, end in spans) - min(start for start, _ in spans)
    return took, 100 * (busy * rig.slots / sum(end - start for start, end in spans) - 1)


def _book(dice: random.Random, pages: int) -> bytes:
    """Its chapters have 10 to 40 pages, so its parts are unequal."""
    write_pdf(plain := io.BytesIO(), [str(dice.random()) for _ in range(pages)])
    with pikepdf.open(plain) as pdf:
        with pdf.open_outline() as outline:
            start = 0
            while start < pages:
                outline.root.append(pikepdf.OutlineItem("Chapter", start))
                start += dice.randint(10, 40)
        pdf.save(book := io.BytesIO())
    return book.getvalue()
