"""Decides which requests suffer which fault, and holds those that are blocked."""

import asyncio
import random
import time
from collections import deque
from pathlib import Path
from typing import Any

from docferry.sandbox.faults import EVERY_API_OPERATION, Fault
from docferry.sandbox.reports import LoggedRequest
from docferry.sandbox.server.state import State


class FaultInjector:
    def __init__(self, state: State) -> None:
        self.injected: list[Fault] = []
        #: Files to serve in place of results, each with the text that a task's name must have.
        self.chosen_results: list[tuple[str, Path]] = []
        self.blocked: list[LoggedRequest] = []
        self._state = state
        self._dice = random.Random(state.options.seed)
        self._opened = asyncio.Event()
        self._admitted: deque[float] = deque()
        state.on_configure.append(self._reseed)

    def choose(self, request: LoggedRequest, api: bool, statuses: tuple[int, ...]) -> Fault | None:
        """The rate limit, or the oldest injected fault that fits, or else what the dice say."""
        if api and not self._admit():
            return Fault(
                operation=request.operation,
                kind="status",
                status=429,
                code="SANDBOX_RATE_LIMIT",
                message="Too many requests.",
            )
        for fault in self.injected:
            aimed = fault.operation == request.operation or (api and fault.operation == EVERY_API_OPERATION)
            if aimed and (fault.match or "") in (request.input_filename or ""):
                if fault.times == 1:
                    self.injected.remove(fault)
                elif fault.times is not None:
                    fault.times -= 1
                return fault
        return self._roll(request.operation, api, statuses)

    def clear_faults(self) -> None:
        self.injected.clear()
        self.chosen_results.clear()

    async def block(self, request: LoggedRequest) -> None:
        self.blocked.append(request)
        await self._opened.wait()

    def open_gates(self) -> None:
        self._opened.set()
        self._opened = asyncio.Event()
        self.blocked.clear()

    def _admit(self) -> bool:
        now, most = time.monotonic(), self._state.options.requests_per_second
        if most is None:
            return True
        while self._admitted and self._admitted[0] <= now - 1:
            self._admitted.popleft()
        if has_room := len(self._admitted) < most:
            self._admitted.append(now)
        return has_room

    def _roll(self, operation: str, api: bool, statuses: tuple[int, ...]) -> Fault | None:
        # One throw for all three, so that each rate is a share of all requests.
        options, throw = self._state.options, self._dice.random()
        if (throw := throw - options.gateway_error_rate) < 0:
            return Fault(operation=operation, kind="status", status=self._dice.choice(statuses))
        if (throw := throw - options.lost_answer_rate) < 0:
            return Fault(operation=operation, kind="lose_answer")
        if not api and throw < options.cut_transfer_rate:
            return Fault(operation=operation, kind="cut")
        return None

    def _reseed(self, changes: dict[str, Any]) -> None:
        if "seed" in changes:
            self._dice.seed(self._state.options.seed)
