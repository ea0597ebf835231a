"""The control API: `POST /_sandbox/COMMAND`, with the command's arguments as a JSON object."""

import inspect
from collections.abc import Callable
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from docferry.sandbox.faults import EVERY_API_OPERATION, Fault
from docferry.sandbox.server.gateway import Gateway
from docferry.sandbox.server.reply import RequestError


class Control:
    """Holds the commands that concern the whole server. A stand-in adds its own."""

    def __init__(self, gateway: Gateway) -> None:
        self.route = Route("/_sandbox/{command}", self._run, methods=["POST"])
        self._gateway = gateway
        self._commands: dict[str, Callable[..., Any]] = {}
        self.add(gateway.state.configure, gateway.fault_injector.open_gates, gateway.fault_injector.clear_faults)
        self.add(self.inject, self.gated, self.requests)

    def add(self, *commands: Callable[..., Any]) -> None:
        self._commands |= {command.__name__: command for command in commands}

    def inject(self, fault: dict[str, Any]) -> None:
        wanted = Fault(**fault)
        self._check_operation(wanted.operation, EVERY_API_OPERATION)
        self._gateway.fault_injector.injected.append(wanted)

    def gated(self) -> list[dict[str, Any]]:
        return [vars(entry) for entry in self._gateway.fault_injector.blocked]

    def requests(self, operation: str | None = None) -> list[dict[str, Any]]:
        if operation is not None:
            self._check_operation(operation)
        return [vars(entry) for entry in self._gateway.log if operation in (None, entry.operation)]

    def _check_operation(self, operation: str, *also: str) -> None:
        known = sorted(self._gateway.operations.union(also))
        if operation not in known:
            raise ValueError(f"{operation!r} is none of {', '.join(known)}")

    async def _run(self, request: Request) -> Response:
        command = self._commands.get(request.path_params["command"])
        if command is None:
            return PlainTextResponse(f"The commands are {', '.join(self._commands)}.", 404)
        # A web page can't send this type to another origin unasked, so no page can control the sandbox.
        if not request.headers.get("content-type", "").startswith("application/json"):
            return PlainTextResponse("Send the arguments as application/json.", 415)
        try:
            result = command(**await request.json())
            return JSONResponse(await result if inspect.isawaitable(result) else result)
        except RequestError as error:
            return PlainTextResponse(error.message, 400)
        except (TypeError, ValueError) as error:
            return PlainTextResponse(str(error), 400)
