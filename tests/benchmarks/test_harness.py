"""The peers do the whole job, and the figures mean what they say. Nothing here depends on speed."""

import hashlib
from contextlib import closing
from types import SimpleNamespace

import pytest

from benchmarks.__main__ import run_part
from benchmarks.peers import threads
from benchmarks.peers.chains import Chains
from benchmarks.rig import Rig
from benchmarks.score import Score, beyond_limit, compare, handovers, most_in_a_second, score_of, slot_use
from benchmarks.workloads import write_small
from docferry.sandbox.reports import LoggedRequest


def test_every_peer_delivers_each_document_once_within_the_cap(tmp_path):
    sources = write_small(tmp_path / "in", 15)
    with closing(Rig(tmp_path / "rig", base_seconds=0.1)) as rig:
        threads.deliver(rig, threads.THREADS["a"], 0.05, sources[:5])
        threads.deliver(rig, threads.THREADS["b"], 0.05, sources[5:10])
        chains = Chains(rig, 0.05)
        chains.start_worker(2)
        chains.deliver(sources[10:])

        for source in sources:
            assert (
                hashlib.sha256(source.read_bytes()).hexdigest() in (rig.out / source.stem / "document.md").read_text()
            )
        stats = rig.sandbox.stats()
        assert stats.conflicts_409 == 0
        assert score_of(rig.sandbox, 15).requests == pytest.approx(4 + stats.requests["read"] / 15)
        with pytest.raises(RuntimeError, match="charged 15 times"):
            score_of(rig.sandbox, 14)


@pytest.mark.parametrize("name", ["books", "batches", "arrivals", "eta", "tenants"])
def test_the_parts_that_drive_the_ledger_directly_still_fit_it(name):
    assert run_part(name, seed=1, quick=True, documents=None)["rows"]


def test_targets_follow_the_peer_with_the_least_idle_time():
    peers = {"thrifty": Score(idle=3, requests=4), "best": Score(idle=1, requests=10)}

    def verdicts(workload, own):
        return [row.met for row in compare(workload, own, peers)]

    assert verdicts("short", Score(0.5, 13, 2)) == [True, True, True]
    assert verdicts("short", Score(0.51, 13.1, 3)) == [False, False, False]
    assert verdicts("long", Score(0.5, 10.1, 2)) == [True, False, True]
    assert verdicts("unpaced", Score(0.9, 99, 2)) == [True, None, True]


def test_figures_from_the_sandboxs_records():
    assert [most_in_a_second(moments) for moments in ([], [0, 0.5, 1, 1.5], [1.4, 0.6, 0.9, 3])] == [0, 2, 3]

    tasks = [SimpleNamespace(launched_at=start, finished_at=end) for start, end in [(1, 4), (2, 3), (5, None)]]
    assert (slot_use(tasks, slots=2), slot_use(tasks, slots=1, since=2)) == (50, 100)

    tasks = [SimpleNamespace(launched_at=start, finished_at=end) for start, end in [(1, 3), (1, 3), (3, 7)]]
    assert (beyond_limit(tasks, slots=2), beyond_limit(tasks, slots=9)) == (50, 50)
    assert beyond_limit(tasks[1:], slots=1) == 0

    def entry(operation, uuid, at, task_status=None):
        return LoggedRequest(operation, at, uuid, status=200, answered_at=at + 1, task_status=task_status)

    log = [
        *(entry("upload", uuid, 0) for uuid in "xy"),
        entry("launch", "x", 2),
        entry("read", "x", 4, "running"),
        entry("read", "x", 6, "succeeded"),
        entry("launch", "y", 8),
        entry("read", "y", 10, "succeeded"),
        # This slot waited for an upload, which is no handover.
        entry("upload", "z", 12),
        entry("launch", "z", 14),
    ]
    assert list(handovers(log, slots=1)) == [(7, 8)]
