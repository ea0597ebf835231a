"""Real Flower, with docferry's routes in front of its own."""

import asyncio
import logging
import os
import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from flower import urls
from flower.app import Flower
from flower.options import options
from tornado import httputil, template, web
from tornado.httpserver import HTTPServer
from tornado.ioloop import IOLoop

from docferry.client.client import Client
from docferry.monitoring import logs
from docferry.settings import Settings
from docferry.workers.celery_app import App
from docferry.workers.flower import access, celery_pages, pages

T = TypeVar("T")

_HERE = Path(__file__).parent
_NAVIGATION = '<ul class="app-nav navbar-nav">'
_STYLES = '<link rel="stylesheet" href="/conversions/static/conversions.css">'
# Flower's default of 100,000 would take hundreds of megabytes. The ledger has the whole history.
_TASKS_KEPT = 10_000
_FORGET_WORKERS_AFTER = 600

_ROUTES = [
    (r"/conversions", pages.Conversions),
    (r"/conversions/overview", pages.OverviewPart),
    (r"/conversions/jobs", pages.JobsPart),
    (r"/conversions/job/([^/]+)", pages.JobPage),
    (r"/conversions/job/([^/]+)/(cancel|retry|pay)", pages.JobAction),
    (r"/conversions/static/(.+)", web.StaticFileHandler, {"path": _HERE / "static"}),
    (r"/metrics", pages.Metrics),
    (r"/tasks", celery_pages.TaskList),
    (r"/broker", celery_pages.BrokerPage),
    (r"/api/queues/length", celery_pages.QueueLengths),
]


class _Templates(template.BaseLoader):
    """Ours, and Flower's with our link and our styles added."""

    def resolve_path(self, name: str, parent_path: str | None = None) -> str:
        return name

    def _create_template(self, name: str) -> template.Template:
        ours = _HERE / "templates" / name
        source = (ours if ours.exists() else Path(urls.settings["template_path"], name)).read_text("utf-8")
        source = source.replace(_NAVIGATION, _NAVIGATION + '{% include "navigation_link.html" %}')
        source = source.replace("</head>", f"{_STYLES}</head>")
        return template.Template(source, name=name, loader=self)


class Dashboard(Flower):
    def __init__(self, settings: Settings) -> None:
        # `access` guards the API with everything else, and also does what Flower's cookie against forgery would.
        os.environ["FLOWER_UNAUTHENTICATED_API"] = "true"
        options.purge_offline_workers = _FORGET_WORKERS_AFTER
        celery, loop = App(settings), IOLoop.current()
        inspector = celery_pages.DiscreetInspector(loop, celery, options.inspect_timeout / 1000)
        events = celery_pages.TaskEvents(inspector, max_tasks_in_memory=_TASKS_KEPT)
        own = {"template_loader": _Templates(), "xsrf_cookies": False, "transforms": [access.SafeHeaders]}
        super().__init__(options, celery, events, loop, **urls.settings | own)
        self.inspector = inspector
        self.add_handlers(r".*", _ROUTES)
        self._password = settings.flower_password.get_secret_value() if settings.flower_password else None
        self._client = Client(settings=settings)
        # Not Flower's threads, which Celery can keep waiting for as long as Redis is away.
        self._ledger_threads = ThreadPoolExecutor(8, "ledger")

    def find_handler(self, request: httputil.HTTPServerRequest, **kwargs: Any) -> Any:
        if error := access.refusal(request, self._password):
            return self.get_handler_delegate(request, access.Refusal, {"error": error})
        return super().find_handler(request, **kwargs)

    async def with_client(self, function: Callable[..., T], *arguments: Any) -> T:
        """Calls `function(client, *arguments)` in a thread, so that the loop never waits for Redis."""
        return await asyncio.wrap_future(self._ledger_threads.submit(function, self._client, *arguments))


def serve(settings: Settings, listener: socket.socket) -> None:
    logs.configure(settings, "INFO")
    # The first would log every refusal and failed refresh; the second warns whenever no worker is up.
    logging.getLogger("tornado.access").disabled = True
    logging.getLogger("flower.inspector").setLevel(logging.ERROR)
    asyncio.set_event_loop(asyncio.new_event_loop())
    dashboard = Dashboard(settings)
    listener.setblocking(False)
    # A body is read before its sender is checked.
    HTTPServer(dashboard, max_body_size=1 << 20).add_socket(listener)
    dashboard.start()
