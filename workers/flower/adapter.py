"""Flower documents no Python API, so only this module imports it. It fits Flower's own pages to docferry's workers."""

import asyncio
import os
from pathlib import Path
from typing import Any, Self

import prometheus_client
from celery import Celery
from flower import urls
from flower.api.tasks import GetQueueLengths
from flower.app import Flower
from flower.events import Events
from flower.inspector import Inspector
from flower.options import options
from flower.views import BaseHandler
from flower.views.broker import BrokerView
from flower.views.tasks import TasksView
from tornado import template
from tornado.ioloop import IOLoop

from docferry.model.job import Status

TASK_COLUMNS = {
    "name": "Step",
    "args": "Job and file",
    "state": "State",
    "result": "Outcome",
    "received": "Received",
    "runtime": "Took",
    "worker": "Worker",
    "uuid": "Task",
}
# A worker says that it is online a moment before it listens for commands.
_GREETING_DELAYS = (0, 0.05, 0.2, 1)
_NAVIGATION = '<ul class="app-nav navbar-nav">'
_STYLES = '<link rel="stylesheet" href="/conversions/static/conversions.css">'
# Flower's default of 100,000 would take hundreds of megabytes. The ledger has the whole history.
_TASKS_KEPT = 10_000
_FORGET_WORKERS_AFTER = 600

PageHandler = BaseHandler


class ExtensibleFlower(Flower):
    """Takes a folder of further templates. It checks no request: a subclass must."""

    def __init__(self, celery: Celery, templates: Path, **settings: Any) -> None:
        os.environ["FLOWER_UNAUTHENTICATED_API"] = "true"
        options.purge_offline_workers = _FORGET_WORKERS_AFTER
        loop = IOLoop.current()
        inspector = Inspector(loop, celery, options.inspect_timeout / 1000)
        events = TaskEvents(inspector, max_tasks_in_memory=_TASKS_KEPT)
        settings |= {"template_loader": load_templates(templates), "xsrf_cookies": False}
        super().__init__(options, celery, events, loop, **urls.settings | settings)
        self.inspector = inspector
        self.add_handlers(r".*", [("/tasks", TaskList), ("/broker", BrokerPage), ("/api/queues/length", QueueLengths)])

    def celery_metrics(self) -> bytes:
        self.purge_offline_worker_metrics()
        return prometheus_client.generate_latest()


def load_templates(ours: Path) -> template.DictLoader:
    """Ours, and Flower's with our link and our styles added."""

    def extended(path: Path) -> str:
        source = path.read_text("utf-8").replace("</head>", f"{_STYLES}</head>")
        return source.replace(_NAVIGATION, _NAVIGATION + '{% include "navigation_link.html" %}')

    folders = Path(urls.settings["template_path"]), ours
    return template.DictLoader({path.name: extended(path) for folder in folders for path in folder.glob("*.html")})


class TaskEvents(Events):
    """Workers send task events only once asked to. Flower alone would ask every five seconds, starting in five."""

    def __init__(self, inspector: Inspector, **settings: Any) -> None:
        super().__init__(inspector.capp, inspector.io_loop, **settings)
        self._inspector = inspector

    def on_event(self, event: dict[str, Any]) -> None:
        self.io_loop.add_callback(self._take, event)

    def _take(self, event: dict[str, Any]) -> None:
        kind = event["type"]
        if kind == "worker-online" or event["hostname"] not in self.state.counter:
            for delay in _GREETING_DELAYS:
                self.io_loop.call_later(delay, self.on_enable_events)
            self.io_loop.call_later(_GREETING_DELAYS[-1], self._inspector.inspect)
        if kind in ("task-started", "task-succeeded") and event["uuid"] not in self.state.tasks:
            # It was received before events were on, and would be a row with no step and no job.
            return
        if kind == "task-succeeded":
            event["result"] = _outcome(str(event["result"]))
        self.state.event(event)


def _outcome(result: str) -> str:
    """A step returns the next one's message, or else where it left the job."""
    if result.startswith("{"):
        return "on to the next step"
    words = result.strip("'")
    return f"job {words}" if words in tuple(Status) else words


class TaskList(TasksView):
    def render(self, template: str, **values: Any) -> None:
        super().render(template, **values | {"columns": TASK_COLUMNS.items()})


class _Queues:
    """Asks through Celery's connection. Flower's own reading of the URL fails on several Sentinels, quoting it."""

    capp: Celery

    def get_broker(self) -> Self:
        return self

    async def queues(self, names: list[str]) -> list[dict[str, Any]]:
        return await asyncio.to_thread(self._measure, names)

    def _measure(self, names: list[str]) -> list[dict[str, Any]]:
        with self.capp.connection_for_read() as connection:
            channel: Any = connection.ensure_connection(max_retries=0).default_channel
            return [{"name": name, "messages": channel.queue_declare(name).message_count} for name in names]


class BrokerPage(_Queues, BrokerView):
    pass


class QueueLengths(_Queues, GetQueueLengths):
    pass
