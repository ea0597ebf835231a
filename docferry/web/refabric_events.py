"""Receives Refabric's webhooks. Nothing in one is believed: it only prompts an early poll."""

import hmac

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from docferry.client.client import Client
from docferry.errors import ConfigurationError, NotFound
from docferry.providers.refabric import read_event

SHORTEST_SECRET = 16


def router(client: Client) -> APIRouter:
    """Has no route unless DOCFERRY_INBOUND_SECRET is set. That secret admits the sender, in place of the API token."""
    routes, settings = APIRouter(include_in_schema=False), client.settings
    if settings.inbound_secret is None:
        return routes
    expected = settings.inbound_secret.get_secret_value()
    if len(expected) < SHORTEST_SECRET:
        raise ConfigurationError(
            f"DOCFERRY_INBOUND_SECRET could be guessed. Give it at least {SHORTEST_SECRET} random letters and digits.",
            field="DOCFERRY_INBOUND_SECRET",
        )
    names = [name for name, account in settings.accounts.items() if account.provider == "refabric"]
    account_ids = [settings.account_named(name).id for name in names]

    @routes.post("/hooks/refabric/{secret:path}")
    async def receive_refabric_event(secret: str, request: Request) -> Response:
        if not hmac.compare_digest(secret.encode(errors="replace"), expected.encode()):
            raise NotFound("There is nothing at this address.")
        if ids := read_event(await _read_json(request)):
            for account_id in account_ids:
                await run_in_threadpool(client.ledger.jobs.prompt_poll, account_id, *ids)
        # An event that is of no use would be no better if it were sent again.
        return Response(status_code=204)

    return routes


async def _read_json(request: Request) -> object:
    """`BodyLimit` bounds what is read."""
    try:
        return await request.json()
    except ValueError, RecursionError:
        return None
