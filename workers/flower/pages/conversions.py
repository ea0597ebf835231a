"""The pages that show the ledger."""

import prometheus_client

from docferry.client.client import Client
from docferry.model.spending import NOT_THE_INVOICE
from docferry.monitoring import metrics
from docferry.workers.flower import batches, chart, jobs, spending
from docferry.workers.flower.overview import overview
from docferry.workers.flower.pages.base import Page


class Conversions(Page):
    async def get(self, part: str | None) -> None:
        query = jobs.Query(*map(self.words, ("q", "status", "tenant", "after")))
        if not part and query.text and not query.status and await self.ask(_is_batch, query.text):
            self.redirect(self.application.link("batch", query.text))
            return
        self.render(
            f"{part or 'conversions'}.html",
            overview=None if part == "jobs" else await self.ask(overview),
            listing=None if part == "overview" else await self.ask(jobs.listing, query),
            query=query,
            PAGE=jobs.PAGE,
            STATES=jobs.STATES,
            CHART_STEPS=chart.STEPS,
        )


def _is_batch(client: Client, text: str) -> bool:
    return bool(client.ledger.reports.batches([text]))


class JobPage(Page):
    async def get(self, job_id: str) -> None:
        details = await self.ask(jobs.details, job_id)
        self.render("job.html", details=details, steps=self.application.steps_of(details.job.id))


class BatchList(Page):
    async def get(self) -> None:
        tenant = self.words("tenant")
        cards, after = await self.ask(batches.listing, tenant, self.words("after") or None)
        self.render("batches.html", cards=cards, tenant=tenant, after=after, period=None)


class BatchPage(Page):
    async def get(self, batch_id: str) -> None:
        start, only_missing = self.count("start"), self.words("show") == "missing"
        card, causes = await self.ask(batches.details, batch_id)
        rows = await self.ask(lambda client: list(card.batch.rows((start, start + batches.PAGE), only_missing)))
        paging = {"start": start, "show": "missing" * only_missing, "PAGE": batches.PAGE}
        incomplete = await self.ask(batches.has_incomplete, card.batch, rows)
        self.render("batch.html", card=card, causes=causes, rows=rows, incomplete=incomplete, **paging)


class SpendingPage(Page):
    async def get(self) -> None:
        tenant, after = self.words("tenant"), self.words("after") or None
        period = await self.ask(spending.Period.of, self.day("first"), self.day("last"))
        page = {"tenant": tenant, "period": period, "PAGE": jobs.PAGE, "NOT_THE_INVOICE": NOT_THE_INVOICE}
        if not tenant:
            self.render("spending.html", spending=await self.ask(spending.spending, period), **page)
        elif statement := await self.ask(spending.statement, tenant, period, after):
            self.render("tenant.html", spending=statement, after=after, **page)
        else:
            self.set_status(404)
            self.render("no_tenant.html", near=await self.ask(spending.near_matches, tenant), **page)


class Metrics(Page):
    async def get(self) -> None:
        """Fails as a whole when the ledger can't be read, so that Prometheus sees the target as down."""
        ours = await self.ask(lambda client: metrics.exposition(client.ledger))
        self.set_header("Content-Type", prometheus_client.CONTENT_TYPE_PLAIN_0_0_4)
        self.write(ours + self.application.celery_metrics())
