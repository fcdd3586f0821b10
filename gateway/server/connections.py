"""A client's connection: bounds where uvicorn sets none, and a cheaper way to send a whole response."""

import asyncio
from functools import partial
from time import monotonic
from typing import Any

from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from gateway.pipeline.client import RESPOND, Headers

MAX_HEAD_SIZE = 2**17
_LOOKS = 4  # in one timeout
_LINGER_SECONDS = 5  # short, since a refusal during a drain holds the drain up
_CLOSE = b"connection", b"close"


class BoundedConnection(HttpToolsProtocol):
    """Ends a connection that stays idle, whose headers never end, or whose client has stopped reading."""

    def __init__(self, *arguments: Any, timeout: float, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._pause = timeout / _LOOKS
        self._head_size = self._requests = self._looks_unchanged = 0
        self._last_seen = 0, 0
        self._idle_since: float | None = None
        self._discarding = False

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._timer = self.loop.call_later(self._pause, self._look)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        if self.cycle is not None:  # a circle of references would keep the unread body until the next collection
            self.cycle.scope.pop(RESPOND, None)  # type: ignore[misc]
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if self._discarding:
            return
        self._head_size += len(data)
        self._idle_since = None
        super().data_received(data)
        if self._head_size > MAX_HEAD_SIZE and not self.transport.is_closing():
            self.send_400_response(f"The request's headers are larger than the limit of {MAX_HEAD_SIZE} bytes.")

    def on_headers_complete(self) -> None:
        self._head_size = 0
        self._requests += 1
        super().on_headers_complete()
        if self.scope["method"] == "POST":
            self.scope[RESPOND] = partial(self._respond, self._requests)  # type: ignore[literal-required]

    def on_body(self, body: bytes) -> None:
        """Most bodies come in one piece, which needs neither uvicorn's two copies nor a pause in reading."""
        self._head_size, cycle = 0, self.cycle
        if cycle.body or cycle.response_complete:
            if type(cycle.body) is not bytearray:  # appending to bytes would take quadratic time
                cycle.body = bytearray(cycle.body)
            super().on_body(body)
        else:
            cycle.body = body  # type: ignore[assignment]
            cycle.message_event.set()

    def on_response_complete(self) -> None:
        if self.pipeline or self.transport.is_closing():
            super().on_response_complete()
        else:  # `_look` ends an idle connection, which saves a timer for each request
            self.flow.resume_reading()
            self._idle_since = monotonic()

    def _respond(self, request: int, status: int, headers: Headers, body: bytes) -> bool:
        """In one write, where ASGI takes two. False if anything is unusual, and then nothing is sent."""
        cycle = self.cycle
        if request != self._requests or cycle.disconnected or self.flow.write_paused or _CLOSE in headers:
            return False
        # A body that waits to be asked for may not come, and the next request would be taken for it.
        if is_last := not cycle.keep_alive or cycle.waiting_for_100_continue:
            headers = [*headers, _CLOSE]
        cycle.response_started = cycle.response_complete = True
        lines = b"\r\n".join(map(b": ".join, cycle.default_headers + headers))
        self.transport.writelines((STATUS_LINE[status], lines, b"\r\n\r\n", body))
        cycle.message_event.set()
        if is_last:
            self._end()
        self.on_response_complete()
        return True

    def _end(self) -> None:
        """A close on an unread body is a reset: the client loses the refusal, and a proxy drops the replica."""
        if self.cycle.more_body and not self.transport.is_closing():
            self._discarding = True
            self.transport.write_eof()
            self.loop.call_later(_LINGER_SECONDS, self.transport.close)
        else:
            self.transport.close()

    def _look(self) -> None:
        unsent = self.transport.get_write_buffer_size()
        serving = self.cycle is not None and not self.cycle.response_complete
        waits_for_the_client = unsent or not (serving or self._idle_since)
        if self._idle_since and monotonic() - self._idle_since > self.timeout_keep_alive:
            self.transport.close()
        seen, self._last_seen = self._last_seen, (self._requests, unsent)
        self._looks_unchanged = self._looks_unchanged + 1 if waits_for_the_client and seen == self._last_seen else 0
        if self._looks_unchanged < _LOOKS:
            self._timer = self.loop.call_later(self._pause, self._look)
        else:
            self.transport.abort()  # `close` would wait, for ever, until the client has read the rest
