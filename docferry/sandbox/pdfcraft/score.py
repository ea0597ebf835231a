"""What the vendor would have charged, and how well its slots were used."""

from collections import Counter

from docferry.sandbox.pdfcraft.task import Task
from docferry.sandbox.reports import Stats
from docferry.sandbox.server.gateway import Gateway


def score(tasks: list[Task], gateway: Gateway) -> Stats:
    """Charges are read off the tasks themselves, so that no crash can part a launch from its charge."""
    counters, slots = gateway.state.counters, gateway.state.options.slots
    charged = [task for task in tasks if task.launched_at and not task.stranger]
    users = {task.user for task in charged}
    return Stats(
        charges=len(charged),
        pages_charged=sum(task.pages for task in charged),
        charges_by_sha256=Counter(task.sha256 for task in charged if task.sha256),
        charged_twice=len(charged) - len({_purchase(task) for task in charged}),
        refunds=sum(task.refund_status == "submitted" for task in tasks),
        max_running=counters["max_running"],
        conflicts_409=counters["conflicts_409"],
        idle_slot_seconds=sum(
            idle_slot_seconds([task for task in tasks if task.user == user], slots) for user in users
        ),
        requests=gateway.request_counts(),
        api_requests=counters["api_requests"],
        key_leaks=counters["key_leaks"],
    )


def idle_slot_seconds(tasks: list[Task], slots: int) -> float:
    """One user's unused slot time between the first launch and the last. A stranger's task keeps a slot busy."""
    launches = [task.launched_at for task in tasks if task.launched_at and not task.stranger]
    first, last = min(launches), max(launches)
    changes = [(task.launched_at, 1) for task in tasks if task.launched_at]
    changes += [(task.finished_at, -1) for task in tasks if task.launched_at and task.finished_at]
    idle, running, previous = 0.0, 0, first
    for moment, change in sorted(changes):
        now = min(max(moment, first), last)
        idle += max(0, slots - running) * (now - previous)
        running, previous = running + change, now
    return idle


def _purchase(task: Task) -> object:
    """What a launch bought. Who is told by mail makes no difference to that."""
    parameters = {item for item in (task.parameters or {}).items() if not item[0].startswith("notification_")}
    return task.user, task.sha256, frozenset(parameters)
