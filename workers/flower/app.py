"""Real Flower, with docferry's routes in front of its own."""

import asyncio
import logging
import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from tornado import httputil, web
from tornado.httpserver import HTTPServer

from docferry.client.client import Client
from docferry.monitoring import logs
from docferry.settings import Settings
from docferry.workers.celery_app import App
from docferry.workers.flower import access, pages
from docferry.workers.flower.adapter import ExtensibleFlower

T = TypeVar("T")

_HERE = Path(__file__).parent

_ROUTES = [
    (r"/conversions", pages.Conversions),
    (r"/conversions/overview", pages.OverviewPart),
    (r"/conversions/jobs", pages.JobsPart),
    (r"/conversions/job/([^/]+)", pages.JobPage),
    (r"/conversions/job/([^/]+)/(cancel|retry|pay)", pages.JobAction),
    (r"/conversions/static/(.+)", web.StaticFileHandler, {"path": _HERE / "static"}),
    (r"/metrics", pages.Metrics),
]


class Dashboard(ExtensibleFlower):
    """`access` guards Flower's API with everything else, and also does what its cookie against forgery would."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(App(settings), _HERE / "templates", transforms=[access.SafeHeaders])
        self.add_handlers(r".*", _ROUTES)
        self._password = settings.flower_password.get_secret_value() if settings.flower_password else None
        self._client = Client(settings=settings)
        # Not Flower's threads, which Celery can keep waiting for as long as Redis is away.
        self._ledger_threads = ThreadPoolExecutor(8, "ledger")

    def find_handler(self, request: httputil.HTTPServerRequest, **kwargs: Any) -> Any:
        if error := access.refusal(request, self._password):
            return self.get_handler_delegate(request, access.RefusalHandler, {"error": error})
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
