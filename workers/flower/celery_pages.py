"""What Flower's own pages need in order to show docferry's workers well, and none of their secrets."""

import asyncio
from typing import Any

from celery import Celery
from flower.api.tasks import GetQueueLengths
from flower.events import Events
from flower.inspector import Inspector
from flower.views.broker import BrokerView
from flower.views.tasks import TasksView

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


class TaskEvents(Events):
    """Workers send task events only once asked to. Flower alone would ask every five seconds, starting in five."""

    def __init__(self, inspector: Inspector, **options: Any) -> None:
        super().__init__(inspector.capp, inspector.io_loop, **options)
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


class DiscreetInspector(Inspector):
    def _on_update(self, workername: str, method: str, response: Any) -> None:
        if method == "stats":
            # Celery takes out the broker's password, but leaves Sentinel's among these.
            response.get("broker", {}).pop("transport_options", None)
        super()._on_update(workername, method, response)


class TaskList(TasksView):
    def render(self, template: str, **values: Any) -> None:
        super().render(template, **values | {"columns": TASK_COLUMNS.items()})


class _Queues:
    """Asks through Celery's connection. Flower's own reading of the URL fails on several Sentinels, quoting it."""

    def __init__(self, app: Celery) -> None:
        self._app = app

    async def queues(self, names: list[str]) -> list[dict[str, Any]]:
        return await asyncio.to_thread(self._measure, names)

    def _measure(self, names: list[str]) -> list[dict[str, Any]]:
        with self._app.connection_for_read() as connection:
            channel: Any = connection.ensure_connection(max_retries=0).default_channel
            return [{"name": name, "messages": channel.queue_declare(name).message_count} for name in names]


class _WithQueues:
    capp: Celery

    def get_broker(self) -> _Queues:
        return _Queues(self.capp)


class BrokerPage(_WithQueues, BrokerView):
    pass


class QueueLengths(_WithQueues, GetQueueLengths):
    pass
