"""This fails if Starlette changes what the adapter relies on."""

import asyncio

import httpx
from starlette.formparsers import MultiPartParser
from starlette.requests import Request

from docferry.web.starlette_adapter import spool_uploads_past


async def goes_to_disk(size):
    sent = httpx.Request("POST", "/", files={"file": bytes(size)})

    async def receive():
        return {"type": "http.request", "body": sent.read()}

    headers = [(b"content-type", sent.headers["content-type"].encode())]
    async with Request({"type": "http", "headers": headers}, receive).form() as form:
        # A spooled file has no name while it is in memory.
        return form["file"].file.name is not None


def test_only_a_file_past_the_size_goes_to_disk(monkeypatch):
    monkeypatch.setattr(MultiPartParser, "spool_max_size", MultiPartParser.spool_max_size)
    spool_uploads_past(1000)
    assert [asyncio.run(goes_to_disk(size)) for size in (1000, 1001)] == [False, True]
