"""Bounds on a client's connection before a request has begun and after it has ended, where uvicorn sets none."""

import asyncio
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEAD_SIZE = 2**17
_LOOKS = 4  # in one timeout


class BoundedConnection(HttpToolsProtocol):
    """Ends a connection whose headers never end, or whose client has stopped taking what was written for it."""

    def __init__(self, *arguments: Any, timeout: float, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._pause = timeout / _LOOKS
        self._head_size = self._requests = self._looks_unchanged = 0
        self._last_seen = 0, 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._timer = self.loop.call_later(self._pause, self._look)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._head_size += len(data)
        super().data_received(data)
        if self._head_size > MAX_HEAD_SIZE and not self.transport.is_closing():
            self.send_400_response(f"The request's headers are larger than the limit of {MAX_HEAD_SIZE} bytes.")

    def on_headers_complete(self) -> None:
        self._head_size = 0
        self._requests += 1
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_size = 0
        super().on_body(body)

    def _look(self) -> None:
        unsent = self.transport.get_write_buffer_size()
        serving = self.cycle is not None and not self.cycle.response_complete
        waits_for_the_client = unsent or not (serving or self.timeout_keep_alive_task)
        seen, self._last_seen = self._last_seen, (self._requests, unsent)
        self._looks_unchanged = self._looks_unchanged + 1 if waits_for_the_client and seen == self._last_seen else 0
        if self._looks_unchanged < _LOOKS:
            self._timer = self.loop.call_later(self._pause, self._look)
        else:
            self.transport.abort()  # `close` would wait, for ever, until the client has read the rest
