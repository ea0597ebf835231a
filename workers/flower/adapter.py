"""Flower documents no Python API, so only this module imports it. It fits Flower's own pages to docferry's workers."""

import asyncio
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Self

import prometheus_client
from celery import Celery, states
from flower import urls
from flower.api.tasks import GetQueueLengths
from flower.app import Flower
from flower.events import Events
from flower.inspector import Inspector
from flower.options import options
from flower.views import BaseHandler
from flower.views.tasks import TasksView, TaskView
from flower.views.workers import WorkerView
from tornado import template, web
from tornado.ioloop import IOLoop, PeriodicCallback

from docferry.workers.flower import steps
from docferry.workers.flower.fleet import Pool, queue_lengths

TASK_COLUMNS = {
    "name": "Step",
    "state": "State",
    "args": "Job and file",
    "result": "Outcome",
    "received": "Received",
    "runtime": "Took",
    "worker": "Worker",
    "uuid": "Task",
}
# Each of Flower's templates, the text in it, and our template that follows that text.
ADDITIONS = (
    ("base.html", 'css/flower.css\') }}" rel="stylesheet">', "head.html"),
    ("navbar.html", '<ul class="app-nav navbar-nav">', "navigation_links.html"),
    ("task.html", '<p class="page-eyebrow">Task details</p>', "step_links.html"),
)
# A worker says that it is online a moment before it listens for commands.
_GREETING_DELAYS = (0, 0.05, 0.2, 1)
# Flower's default of 100,000 would take hundreds of megabytes. The ledger has the whole history.
_TASKS_KEPT = 10_000
_FORGET_WORKERS_AFTER = 600
_UNDER_WAY = (states.RECEIVED, states.STARTED)

PageHandler = BaseHandler
StepHandler = TaskView


class ExtensibleFlower(Flower):
    """Takes a folder of further templates. It checks no request: a subclass must."""

    def __init__(self, celery: Celery, templates: Path, prefix: str, **settings: Any) -> None:
        os.environ["FLOWER_UNAUTHENTICATED_API"] = "true"
        options.purge_offline_workers, options.url_prefix = _FORGET_WORKERS_AFTER, prefix
        # Celery's controls can't stop a job: the ledger sends a revoked step again, and a stopped pool is restarted.
        options.read_only = True
        loop = IOLoop.current()
        inspector = Inspector(loop, celery, options.inspect_timeout / 1000)
        events = TaskEvents(inspector, max_tasks_in_memory=_TASKS_KEPT)
        settings |= {"template_loader": load_templates(templates), "static_url_prefix": f"{prefix}/static/"}
        super().__init__(options, celery, events, loop, **urls.settings | settings | {"xsrf_cookies": False})
        self.inspector = inspector
        self.add_routes([("/tasks", TaskList), ("/worker/(.+)", PoolPage), ("/api/queues/length", QueueLengths)])

    def add_routes(self, routes: list[Any]) -> None:
        """Under the prefix, and in front of Flower's own."""
        self.add_handlers(r".*", [web.url(options.url_prefix + path, *rest) for path, *rest in routes])

    def celery_metrics(self) -> bytes:
        self.purge_offline_worker_metrics()
        return prometheus_client.generate_latest()

    def steps_of(self, job_id: str) -> list[Any]:
        """Celery's records of them, oldest first."""
        found = (task for task in self.events.tasks() if steps.job_of(task.args) == job_id)
        return sorted(found, key=lambda task: task.received or 0)

    def named_jobs(self) -> list[str]:
        """The ids of the jobs whose file's name is held here."""
        return list({steps.job_of(task.args) for task in self.events.tasks() if " " in (task.args or "")})

    def drop_names(self, job_ids: set[str]) -> None:
        for task in self.events.tasks():
            if (job_id := steps.job_of(task.args)) in job_ids:
                task.args = job_id
                self.events.state.search_engine.upsert(task)
        # A pool's page asks for these anew.
        for known in self.workers.values():
            known.update(active=[], reserved=[])

    def pools(self) -> Iterator[Pool]:
        active = [task.worker.hostname for task in self.events.tasks() if task.state == states.STARTED]
        for name, node in sorted(self.events.state.workers.items()):
            if time.time() - self.events.heard.get(name, 0) < _FORGET_WORKERS_AFTER:
                queues = [queue["name"] for queue in self.workers.get(name, {}).get("active_queues", ())]
                yield Pool(name, node.alive, active.count(name), self.events.state.counter[name], queues)


def load_templates(ours: Path) -> template.DictLoader:
    folders = Path(urls.settings["template_path"]), ours
    sources = {path.name: path.read_text("utf-8") for folder in folders for path in folder.glob("*.html")}
    for name, anchor, addition in ADDITIONS:
        sources[name] = sources[name].replace(anchor, f'{anchor}{{% include "{addition}" %}}')
    return template.DictLoader(sources)


class TaskEvents(Events):
    """Workers send task events only once asked to. Flower alone would ask every five seconds, starting in five."""

    def __init__(self, inspector: Inspector, **settings: Any) -> None:
        super().__init__(inspector.capp, inspector.io_loop, **settings)
        self._inspector = inspector
        self.heard: dict[str, float] = {}
        PeriodicCallback(lambda: self._lose_steps(lambda node: not node.alive), 1000).start()

    def tasks(self) -> list[Any]:
        return list(self.state.tasks.data.values())

    def on_event(self, event: dict[str, Any]) -> None:
        self.io_loop.add_callback(self._take, event)

    def _take(self, event: dict[str, Any]) -> None:
        kind, name = event["type"], event["hostname"]
        if kind == "worker-online" or name not in self.heard:
            for delay in _GREETING_DELAYS:
                self.io_loop.call_later(delay, self.on_enable_events)
            self.io_loop.call_later(_GREETING_DELAYS[-1], self._inspector.inspect)
        self.heard[name] = time.time()
        if kind == "worker-online":
            # A supervisor restarts a killed pool under its old name, before its heartbeat is missed.
            self._lose_steps(lambda node: node.hostname == name and node.pid != event["pid"])
        if kind in ("task-started", "task-succeeded") and event["uuid"] not in self.state.tasks:
            # It was received before events were on, and would be a row with no step and no job.
            return
        if kind == "task-succeeded":
            event |= steps.outcome(str(event["result"]))
        elif kind == "task-failed":
            event["result"] = "crashed"
        self.state.event(event)

    def _lose_steps(self, is_gone: Callable[[Any], bool]) -> None:
        """If the worker was only silent, each step's real end replaces this."""
        for task in self.tasks():
            if task.state in _UNDER_WAY and is_gone(task.worker):
                # With no time of receipt, the event doesn't count as a sign of the worker's life.
                clocks = {"timestamp": time.time(), "local_received": None, "clock": task.clock}
                self.state.event({"uuid": task.uuid, "hostname": task.worker.hostname, **clocks, **steps.LOST})


class TaskList(TasksView):
    def render(self, template: str, **values: Any) -> None:
        super().render(template, **values | {"columns": TASK_COLUMNS.items()})


class PoolPage(WorkerView):
    async def get(self, name: str) -> None:
        """Flower would show the steps that ran at the last visit, and for ever if the worker has died since."""
        if known := self.application.workers.get(name):
            known.update(active=[], reserved=[])
            await self.application.update_workers(name)
        await super().get(name)


class QueueLengths(GetQueueLengths):
    """Asks through Celery's connection. Flower's own reading of the URL fails on several Sentinels, quoting it."""

    def get_broker(self) -> Self:
        return self

    def get_active_queue_names(self) -> list[str]:
        return sorted({name for pool in self.application.pools() for name in pool.queues})

    async def queues(self, names: list[str]) -> list[dict[str, Any]]:
        lengths = await asyncio.to_thread(queue_lengths, self.capp, names)
        return [{"name": name, "messages": length} for name, length in lengths.items()]
