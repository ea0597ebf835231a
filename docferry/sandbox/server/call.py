"""One request on the wire: its bodies in both directions, and the faults that strike them on the way."""

import asyncio
import time
from collections.abc import AsyncIterator

from starlette.requests import ClientDisconnect, Request
from starlette.types import Send

from docferry.sandbox.faults import Fault
from docferry.sandbox.reports import LoggedRequest
from docferry.sandbox.server.fault_injector import FaultInjector
from docferry.sandbox.server.reply import Reply


class Call:
    """Raising `ClientDisconnect` anywhere in a call drops its connection."""

    def __init__(self, request: Request, send: Send, operation: str, fault_injector: FaultInjector) -> None:
        self.request = request
        self.entry = LoggedRequest(operation, received_at=time.time())
        self.body = b""
        self.fault: Fault | None = None
        self._send = send
        self._fault_injector = fault_injector
        self._transport: asyncio.Transport = request.scope["state"]["transport"]
        self._struck = False

    async def pass_gate(self, when: str) -> None:
        if self.fault and self.fault.kind == "gate" and self.fault.when == when:
            await self._fault_injector.block(self.entry)

    async def receive(self, length: int, seconds: float) -> AsyncIterator[bytes]:
        """The body of an upload. A gate comes after it, so that it can be acted on though its sender has left."""
        async for chunk in self._carry(self.request.stream(), length, seconds):
            yield chunk
        await self.pass_gate("before")

    async def answer(self, reply: Reply, seconds: float) -> None:
        length = len(reply.body)
        headers = [(name.encode(), value.encode()) for name, value in reply.headers.items()]
        headers.append((b"content-length", b"%d" % length))
        self.entry.status, self.entry.answered_at = reply.status, time.time()
        await self._send({"type": "http.response.start", "status": reply.status, "headers": headers})
        if self.request.method != "HEAD":
            async for chunk in self._carry(reply.chunks(), length, seconds):
                await self._send({"type": "http.response.body", "body": chunk, "more_body": True})
        await self._send({"type": "http.response.body"})

    async def drop(self) -> None:
        self._transport.close()
        # Were the handler to return before uvicorn has seen the loss, it would log an error.
        while (await self.request.receive())["type"] != "http.disconnect":
            pass

    async def _carry(self, chunks: AsyncIterator[bytes], length: int, seconds: float) -> AsyncIterator[bytes]:
        """Spread a body over `seconds`, and cut or stall it half-way if the fault says so."""
        started, carried, half = time.monotonic(), 0, length // 2
        async for chunk in chunks:
            if not chunk:
                continue
            ahead = seconds * (carried + len(chunk)) / length - (time.monotonic() - started)
            if ahead > 0:
                await asyncio.sleep(ahead)
            rest = chunk
            if self.entry.fault in ("cut", "stall") and not self._struck and carried + len(chunk) > half:
                self._struck = True
                yield chunk[: half - carried]
                if self.entry.fault == "cut":
                    raise ClientDisconnect
                await self._fault_injector.block(self.entry)
                rest = chunk[half - carried :]
            if self._transport.is_closing():
                raise ClientDisconnect
            carried += len(chunk)
            yield rest
