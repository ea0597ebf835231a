"""Every request to a stand-in passes through here, to be counted, logged, delayed and perhaps mistreated."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from http.client import responses
from typing import Protocol

from starlette.requests import ClientDisconnect, Request
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from docferry.sandbox.faults import Fault
from docferry.sandbox.reports import LoggedRequest
from docferry.sandbox.server.call import Call
from docferry.sandbox.server.fault_injector import FaultInjector
from docferry.sandbox.server.reply import Reply, RequestError, html_reply, json_reply
from docferry.sandbox.server.state import State

LOG_LENGTH = 50_000

Handler = Callable[[Call], Awaitable[Reply]]


class Host(Protocol):
    """A JSON API, or the storage behind one."""

    api: bool = True
    #: What a proxy in front of it answers when the dice call for a gateway error.
    gateway_statuses: tuple[int, ...] = (408, 429, 500, 502, 503, 504)

    def identify(self, call: Call) -> None:
        """Note in the call's log entry which task it is about. Runs before any fault."""

    def word(self, refusal: RequestError) -> Reply:
        """This host's form of an error."""


class Gateway:
    def __init__(self, state: State) -> None:
        self.state = state
        self.fault_injector = FaultInjector(state)
        self.log: deque[LoggedRequest] = deque(maxlen=LOG_LENGTH)
        self.routes: list[Route] = []
        self.operations: set[str] = set()

    def add(self, host: Host, operation: str, method: str, path: str, handler: Handler) -> None:
        """Serve an operation. A storage PUT reads its body from `call.receive`; all others find it in `call.body`."""
        self.operations.add(operation)
        self.routes.append(Route(path, Endpoint(self, host, operation, handler), methods=[method]))

    def request_counts(self) -> dict[str, int]:
        return {operation: self.state.counters[f"requests:{operation}"] for operation in sorted(self.operations)}


@dataclass
class Endpoint:
    gateway: Gateway
    host: Host
    operation: str
    handler: Handler

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        call = Call(Request(scope, receive), send, self.operation, self.gateway.fault_injector)
        options = self.gateway.state.options
        try:
            await self._admit(call)
            await self._travel()
            reply = await self._decide(call)
            await self._travel()
            is_download = not self.host.api and call.request.method == "GET" and reply.status < 300
            await call.answer(reply, options.download_seconds if is_download else 0)
        except ClientDisconnect:
            await call.drop()

    async def _admit(self, call: Call) -> None:
        gateway = self.gateway
        gateway.log.append(call.entry)
        gateway.state.counters[f"requests:{self.operation}"] += 1
        if self.host.api:
            gateway.state.counters["api_requests"] += 1
            call.body = await call.request.body()
        self.host.identify(call)
        call.fault = gateway.fault_injector.choose(call.entry, self.host.api, self.host.gateway_statuses)
        call.entry.fault = call.fault.kind if call.fault else None

    async def _travel(self) -> None:
        if self.host.api and (latency := self.gateway.state.options.latency):
            await asyncio.sleep(latency / 2)

    async def _decide(self, call: Call) -> Reply:
        match call.fault:
            case Fault(kind="drop"):
                raise ClientDisconnect
            case Fault(kind="lose_answer"):
                await self._act(call)
                raise ClientDisconnect
            case Fault(kind="status") as fault:
                return self._error(fault)
            case Fault(kind="garbage") as fault:
                if fault.act:
                    await self._act(call)
                return _garbage(fault)
        return await self._act(call)

    async def _act(self, call: Call) -> Reply:
        if self.host.api or call.request.method != "PUT":
            await call.pass_gate("before")
        try:
            reply = await self.handler(call)
        except RequestError as refusal:
            reply = self.host.word(refusal)
        await call.pass_gate("after")
        return reply

    def _error(self, fault: Fault) -> Reply:
        has_details = fault.code is not None or fault.retryable is not None
        match fault.body or ("json" if has_details else "html"):
            case "json":
                code = fault.code or "SANDBOX_INJECTED"
                reply = self.host.word(RequestError(fault.status, code, fault.message, fault.retryable))
            case "html":
                reply = html_reply(f"{fault.status} {responses.get(fault.status, 'Error')}", fault.status)
            case _:
                reply = Reply(fault.status)
        if fault.retry_after is not None:
            reply.headers["retry-after"] = str(fault.retry_after)
        return reply


def _garbage(fault: Fault) -> Reply:
    if fault.body == "json":
        return json_reply({"unexpected": True})
    return Reply(200) if fault.body == "empty" else html_reply("Sign in to use this network", 200)
