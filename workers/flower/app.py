"""Real Flower, with docferry's routes in front of its own."""

import asyncio
import logging
import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from tornado import httputil, web
from tornado.httpserver import HTTPServer
from tornado.ioloop import PeriodicCallback

from docferry.client.client import Client
from docferry.errors import DocferryError
from docferry.monitoring import logs
from docferry.settings import Settings
from docferry.workers.celery_app import App
from docferry.workers.flower import access
from docferry.workers.flower.adapter import ExtensibleFlower
from docferry.workers.flower.links import Links
from docferry.workers.flower.pages import actions, conversions, workers

_HERE = Path(__file__).parent
_FORGET_EVERY_MS = 3000

_ROUTES = [
    (r"/conversions(?:/(overview|jobs))?", conversions.Conversions),
    (r"/conversions/batches", conversions.BatchList),
    (r"/conversions/batch/([^/]+)", conversions.BatchPage),
    (r"/conversions/job/([^/]+)", conversions.JobPage),
    (r"/conversions/(job|batch|account)/([^/]+)/(pause|resume)", actions.Control),
    (r"/conversions/(job|batch)/([^/]+)/(cancel)", actions.Control),
    (r"/conversions/(job)/([^/]+)/(abandon)", actions.Control),
    (r"/conversions/(job|batch)/([^/]+)/(retry|redo)", actions.Retry),
    (r"/conversions/(job)/([^/]+)/(pay)", actions.Retry),
    (r"/conversions/spending", conversions.SpendingPage),
    (r"/conversions/workers", workers.Workers),
    (r"/conversions/static/(.+)", web.StaticFileHandler, {"path": _HERE / "static"}),
    (r"/broker", workers.Queues),
    (r"/task/(.+)", workers.StepPage),
    (r"/metrics", conversions.Metrics),
]


class Dashboard(ExtensibleFlower):
    """`access` guards Flower's API with everything else, and also does what its cookie against forgery would."""

    def __init__(self, settings: Settings, prefix: str) -> None:
        super().__init__(App(settings), _HERE / "templates", prefix, transforms=[access.SafeHeaders])
        self.link = Links(prefix)
        # Flower's script takes a page at either of these addresses for its own list of Celery's workers.
        moved = {"/?": self.link(), "/workers": self.link("workers")}
        redirects = [(path, web.RedirectHandler, {"url": url, "permanent": False}) for path, url in moved.items()]
        self.add_routes([*_ROUTES, *redirects])
        self._password = settings.flower_password.get_secret_value() if settings.flower_password else None
        self._client = Client(settings=settings)
        # Not Flower's threads, which Celery can keep waiting for as long as Redis is away.
        self._ledger_threads = ThreadPoolExecutor(8, "ledger")
        PeriodicCallback(self._forget_erased_jobs, _FORGET_EVERY_MS).start()

    async def _forget_erased_jobs(self) -> None:
        with suppress(DocferryError):
            named = self.named_jobs()
            if named and (gone := await self.with_client(lambda client: client.ledger.erasures.unknown(named))):
                self.drop_names(gone)

    def find_handler(self, request: httputil.HTTPServerRequest, **kwargs: Any) -> Any:
        is_health_check = request.path == f"{self.link.prefix}/healthcheck"
        if not is_health_check and (error := access.refusal(request, self._password)):
            return self.get_handler_delegate(request, access.RefusalHandler, {"error": error})
        return super().find_handler(request, **kwargs)

    async def with_client[T](self, function: Callable[..., T], *arguments: Any) -> T:
        """Calls `function(client, *arguments)` in a thread, so that the loop never waits for Redis."""
        return await asyncio.wrap_future(self._ledger_threads.submit(function, self._client, *arguments))


def serve(settings: Settings, listener: socket.socket, prefix: str) -> None:
    logs.configure(settings, "INFO")
    # The first would log every refusal and failed refresh; the second warns whenever no worker is up.
    logging.getLogger("tornado.access").disabled = True
    logging.getLogger("flower.inspector").setLevel(logging.ERROR)
    asyncio.set_event_loop(asyncio.new_event_loop())
    dashboard = Dashboard(settings, prefix)
    listener.setblocking(False)
    # A body is read before its sender is checked.
    HTTPServer(dashboard, max_body_size=1 << 20).add_socket(listener)
    dashboard.start()
