"""Each of these fails if Flower changes what the adapter relies on."""

from inspect import signature
from itertools import count
from pathlib import Path

import pytest

from docferry.workers.flower import adapter
from tests.support.stack import delivered
from tests.support.waiting import until


@pytest.mark.parametrize(
    ("ours", "hook"),
    [
        (adapter.TaskEvents, "on_event"),
        (adapter.PoolPage, "get"),
        (adapter.QueueLengths, "get_active_queue_names"),
        (adapter.QueueLengths, "get_broker"),
    ],
)
def test_each_override_matches_a_method_of_flowers(ours, hook):
    theirs = ours.__bases__[-1]
    assert list(signature(getattr(ours, hook)).parameters) == list(signature(getattr(theirs, hook)).parameters)


@pytest.mark.parametrize(("page", "addition"), [(page, addition) for page, _, addition in adapter.ADDITIONS])
def test_flowers_pages_get_our_additions(page, addition):
    sources = adapter.load_templates(Path(adapter.__file__).with_name("templates")).dict
    assert sources[page].count(addition) == 1


def test_flower_calls_the_overrides(live, start_flower):
    flower = start_flower(live)
    stats = until(lambda: [each["stats"] for each in flower.get("/api/workers").json().values() if "stats" in each])
    assert "hostname" in stats[0]["broker"]
    assert "Job and file" in flower.get("/tasks").text

    def outcomes():
        delivered(live.submit(f"{next(numbers)}.pdf"))
        return {task["result"] for task in flower.get("/api/tasks").json().values()}

    # Workers send no task events until Flower has asked them to.
    numbers = count()
    until(lambda: outcomes() >= {"on to the next step", "job succeeded"})
