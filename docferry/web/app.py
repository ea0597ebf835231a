"""The API, put together."""

import asyncio
from importlib.metadata import version

from fastapi import Depends, FastAPI

from docferry.client.client import Client
from docferry.monitoring.requests import telemetry
from docferry.web import accounts, batches, deliveries, events, jobs, limits, queries, refabric_events, tenants
from docferry.web.problems import answer_errors, problems
from docferry.web.url_prefix import UrlPrefix


def create_app(client: Client, url_prefix: str = "") -> FastAPI:
    upload_mb = client.settings.max_upload_mb
    app = FastAPI(
        title="docferry",
        version=version("docferry"),
        description=f"Convert PDFs and EPUBs. A request holds up to {upload_mb} MiB and {limits.MAX_FILES} files.",
        servers=[{"url": url_prefix}] if url_prefix else None,
        # Both pages load their scripts from other sites.
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        telemetry=telemetry(url_prefix),
        dependencies=[Depends(queries.refuse_unknown_parameters)],
        generate_unique_id_function=lambda route: route.name,
        form_limits={
            "max_files": limits.MAX_FILES,
            "max_fields": limits.MAX_FIELDS,
            "max_part_size": limits.MAX_FIELD_BYTES,
        },
    )
    app.state.client, app.state.stopping = client, asyncio.Event()
    app.add_middleware(limits.BodyLimit, upload_mb=upload_mb)
    app.add_middleware(limits.StallLimit, seconds=client.settings.stall_seconds)
    # The last to be added runs first, so nothing else sees the prefix.
    app.add_middleware(UrlPrefix, prefix=url_prefix)
    answer_errors(app)
    for router in (jobs.router, batches.router, deliveries.router, accounts.router, tenants.router):
        app.include_router(router)
    # Its path is its password, so it takes no token.
    app.include_router(refabric_events.router(client))

    @app.get("/healthz", tags=["health"], responses=problems(422, 503))
    def check_health() -> dict[str, str]:
        """Whether the server can reach Redis. It needs no token."""
        client.ledger.reports.now()
        return {"status": "ok"}

    events.describe_in(app)
    return app
