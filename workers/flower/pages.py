"""The handlers that docferry adds to Flower. Pages are rendered here; the browser only swaps their parts."""

from datetime import datetime
from typing import Any
from urllib.parse import urlencode

import prometheus_client

from docferry.errors import DocferryError, InvalidRequest, NotFound, PaymentRequired
from docferry.model.job import Status
from docferry.model.text import counted, duration, printable, timestamp
from docferry.monitoring import metrics
from docferry.workers.flower import chart, views
from docferry.workers.flower.adapter import PageHandler


def _status_of(error: DocferryError) -> int:
    if isinstance(error, NotFound):
        return 404
    if isinstance(error, InvalidRequest):
        return 400
    return 503 if error.retryable else 409


def _link(part: str = "", /, **query: str | None) -> str:
    return f"/conversions{part}?{urlencode({name: value for name, value in query.items() if value})}#jobs"


def _clock(moment: str) -> str:
    return f"{datetime.fromisoformat(moment):%Y-%m-%d %H:%M:%S} UTC"


class _Page(PageHandler):
    def get_template_namespace(self) -> dict[str, Any]:
        helpers: dict[str, Any] = {"text": printable, "counted": counted, "duration": duration, "timestamp": timestamp}
        helpers |= {"link": _link, "clock": _clock}
        constants = {"Status": Status, "CHART_STEPS": chart.STEPS, "PAGE": views.PAGE}
        return dict(super().get_template_namespace(), **helpers, **constants)

    def query(self) -> views.Query:
        text, status, after = (self.get_argument(name, "", escape=False) for name in ("q", "status", "after"))
        return views.Query(text, status, after, tuple(self.get_arguments("id")))

    def log_exception(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        if not isinstance(error, DocferryError):
            super().log_exception(kind, error, traceback)

    def write_error(self, status_code: int, **details: Any) -> None:
        error = details["exc_info"][1] if "exc_info" in details else None
        if isinstance(error, DocferryError):
            self.set_status(_status_of(error))
            self.render("problem.html", error=error)
        else:
            super().write_error(status_code, **details)


class Conversions(_Page):
    async def get(self) -> None:
        query = self.query()
        overview = await self.application.with_client(views.overview)
        listing = await self.application.with_client(views.listing, query)
        self.render("conversions.html", overview=overview, listing=listing, query=query)


class OverviewPart(_Page):
    async def get(self) -> None:
        self.render("overview.html", overview=await self.application.with_client(views.overview))


class JobsPart(_Page):
    async def get(self) -> None:
        query = self.query()
        self.render("jobs.html", listing=await self.application.with_client(views.listing, query), query=query)


class JobPage(_Page):
    async def get(self, job_id: str) -> None:
        job, deliveries = await self.application.with_client(views.details, job_id)
        self.render("job.html", job=job, deliveries=deliveries)


class JobAction(_Page):
    async def post(self, job_id: str, action: str) -> None:
        try:
            await self.application.with_client(views.act, job_id, action, self.get_body_argument("pay", ""))
        except PaymentRequired:
            job, _ = await self.application.with_client(views.details, job_id)
            self.set_status(402)
            self.render("pay.html", job=job, action=action)
        else:
            self.redirect(f"/conversions/job/{job_id}", status=303)


class Metrics(_Page):
    async def get(self) -> None:
        """Fails as a whole when the ledger can't be read, so that Prometheus sees the target as down."""
        ours = await self.application.with_client(lambda client: metrics.exposition(client.ledger))
        self.set_header("Content-Type", prometheus_client.CONTENT_TYPE_PLAIN_0_0_4)
        self.write(ours + self.application.celery_metrics())
