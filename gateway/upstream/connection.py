"""One HTTP/1.1 connection, parsed by llhttp. A general client costs more CPU a call than a whole request may."""

import asyncio
import math
from collections.abc import AsyncIterator, Callable
from functools import partial
from time import monotonic
from typing import cast

import httptools
import httpx

from budgets.patience import Patience

IDLE_SECONDS = 30
ROUND_TRIP_SECONDS = 1
MAX_HEAD_SIZE = 2**18
MAX_UNREAD_SIZE = 2**18
_LAST_LOOK_SECONDS = 0.05


class Connection(asyncio.Protocol):
    """Carries one call at a time. Calls and reads only move a deadline; one timer looks at it."""

    def __init__(self, when_lost: Callable[["Connection"], None]) -> None:
        self._when_lost = when_lost
        self._loop = asyncio.get_running_loop()
        self._parser = httptools.HttpResponseParser(self)
        self._waiter: asyncio.Future[None] | None = None
        self._timer: asyncio.TimerHandle | Patience | None = None
        self._deadline = self._timer_due = math.inf
        self._silence = self._called_at = 0.0
        self._error: httpx.TransportError | None = None
        self._chunks: list[bytes] = []
        self._unread = self._head_size = 0
        self._complete = True
        self._reusable = self._was_idle = self._expects_body = self._paused = False
        self.status = 0
        self.headers: list[tuple[bytes, bytes]] = []

    @property
    def is_open(self) -> bool:
        return self._error is None and not self._transport.is_closing()

    @property
    def was_stale(self) -> bool:
        """Of one that has just closed: whether the provider's own close of an idle connection crossed the call.

        However short the rest: llama.cpp promises to keep a connection alive, and closes it right after a stream.
        """
        return self._was_idle and not self._head_size and monotonic() - self._called_at < ROUND_TRIP_SECONDS

    async def call(self, head: bytes, body: bytes, first_byte_seconds: float, silence_seconds: float) -> None:
        """Returns when `status` and `headers` have come."""
        self.status, self.headers, self._complete, self._unread = 0, [], False, 0
        self._silence, self._expects_body = silence_seconds, not head.startswith(b"HEAD ")
        self._called_at, self._head_size = monotonic(), 0
        if self.is_open:
            self._transport.writelines((head, body))
        self._wait_until(self._called_at + first_byte_seconds)
        while not self.status:
            await self._news()

    async def body(self) -> AsyncIterator[bytes]:
        """Time that the reader spends elsewhere, as on a slow client, is not the provider's silence."""
        chunks = self._chunks
        while chunks or not self._complete:
            if not chunks:
                await self._news()
                continue
            data = b"".join(chunks)
            chunks.clear()
            self._unread, self._deadline = 0, math.inf
            if self._paused and self.is_open:
                self._paused = False
                self._transport.resume_reading()
            yield data
            if not self._complete:
                self._wait_until(monotonic() + self._silence)

    def whole_body(self, max_size: int) -> bytes | None:
        """Takes the body if all of it is here already."""
        if not self._complete or self._paused or self._unread > max_size:
            return None
        body = b"".join(self._chunks)
        self._chunks.clear()
        return body

    def finish(self) -> bool:
        """Ends the call. True if the connection can take another; otherwise it is closed, which stops the model."""
        all_read = self._complete and not self._chunks
        if all_read and self._reusable and self.is_open and not self._transport.get_write_buffer_size():
            self._was_idle = True
            self._wait_until(monotonic() + IDLE_SECONDS)
            return True
        self.abort()
        return False

    def time_out(self) -> None:
        self._fail(httpx.ReadTimeout("silence"))

    def abort(self) -> None:
        if not self._transport.is_closing():
            self._transport.abort()

    # What the event loop calls

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._head_size += len(data)  # until the parser finds a body in it; trailers count too
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            return self._fail(httpx.RemoteProtocolError("not the HTTP response that was due"))
        if self._head_size > MAX_HEAD_SIZE:
            return self._fail(httpx.RemoteProtocolError("the headers are too large"))
        if self._unread > MAX_UNREAD_SIZE and not self._paused and not self._complete:
            self._paused = True
            self._transport.pause_reading()
        return self._wake()

    def connection_lost(self, error: Exception | None) -> None:
        framed = any(name in (b"content-length", b"transfer-encoding") for name, _ in self.headers)
        if self.status and not framed and error is None and self._error is None:
            self._complete = True
        self._fail(httpx.ReadError("the connection closed"))
        if self._timer is not None:
            self._timer.cancel()
        self._when_lost(self)

    # What the parser calls

    def on_message_begin(self) -> None:
        if self._complete:
            raise ValueError("a response to no request, which the next caller must not get")

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self.status:  # Later ones are trailers.
            self.headers.append((name.lower(), value))

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) < 200:
            self.headers = []
            return
        if status > 599:
            raise ValueError("a status that HTTP does not have, and that no client could be sent")
        self.status, self._head_size, self._complete = status, 0, not self._expects_body
        self._reusable = self._expects_body and self._parser.should_keep_alive()

    def on_body(self, data: bytes) -> None:
        self._chunks.append(data)
        self._unread += len(data)
        self._head_size = 0

    def on_message_complete(self) -> None:
        self._complete = bool(self.status)

    # Waiting

    def _news(self) -> asyncio.Future[None]:
        if self._error is not None:
            raise self._error
        self._waiter = waiter = self._loop.create_future()
        return waiter

    def _wake(self) -> None:
        if (waiter := self._waiter) is not None and not waiter.done():
            waiter.set_result(None)

    def _fail(self, error: httpx.TransportError) -> None:
        self._error = self._error or error
        self.abort()
        self._wake()

    def _wait_until(self, deadline: float) -> None:
        self._deadline = deadline
        if deadline < self._timer_due and self._error is None:
            if self._timer is not None:
                self._timer.cancel()
            self._timer_due = deadline
            self._timer = self._loop.call_later(deadline - monotonic(), self._look_at_the_deadline)

    def _look_at_the_deadline(self) -> None:
        if self._deadline <= monotonic():  # If it was the gateway that stalled, the answer is waiting unread.
            self._timer = Patience(_LAST_LOOK_SECONDS, partial(self._time_out_unless_moved, self._deadline))
        else:
            self._wait_again()

    def _time_out_unless_moved(self, deadline: float) -> None:
        if self._deadline == deadline:
            self.time_out()
        else:
            self._wait_again()

    def _wait_again(self) -> None:
        self._timer_due = math.inf
        self._wait_until(self._deadline)
