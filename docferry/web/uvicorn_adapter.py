"""All that the server uses of uvicorn beyond its documented API."""

import asyncio

from uvicorn.protocols.http.h11_impl import H11Protocol


def protocol_with_deadline(seconds: float) -> type[asyncio.Protocol]:
    """Closes a connection that goes so long without a whole request head. uvicorn's own timer ends at the first byte.

    That covers what the application never sees: half a head, and the rest of a body that it has refused.
    """

    class Protocol(H11Protocol):
        _head_timer: asyncio.TimerHandle | None = None

        def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
            super().connection_made(transport)
            self._expect_request()

        def on_response_complete(self) -> None:
            self._expect_request()
            super().on_response_complete()

        def _expect_request(self) -> None:
            if self._head_timer:
                self._head_timer.cancel()
            self._head_timer = self.loop.call_later(seconds, self._close_unless_past, self.cycle)

        def _close_unless_past(self, request: object) -> None:
            if self.cycle is request:
                self.transport.close()

    return Protocol
