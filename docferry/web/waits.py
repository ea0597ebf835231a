"""`?wait=`: an answer that is held back until the work has ended."""

import asyncio
from typing import Annotated

from fastapi import Query, Request

from docferry.client.aio import AsyncBatch, AsyncJob

Wait = Annotated[float, Query(ge=0, le=60, description="Seconds to hold the answer back until the work has ended.")]


async def wait_for_end(request: Request, work: AsyncJob | AsyncBatch, seconds: float) -> None:
    """A server that is stopping answers at once, with the work as it stands."""
    if not seconds:
        return
    ending, stopping = asyncio.create_task(work.wait()), asyncio.create_task(request.app.state.stopping.wait())
    try:
        await asyncio.wait([ending, stopping], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        if ending.done():
            ending.result()
    finally:
        ending.cancel()
        stopping.cancel()
