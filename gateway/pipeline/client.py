"""The connection to the client: its body, our response, keep-alives, and noticing that it has gone."""

import asyncio
from collections.abc import Callable
from time import monotonic
from types import TracebackType
from typing import cast

from starlette.types import Receive, Scope, Send

from gateway.config.limits import Limits
from gateway.pipeline.load import Load
from gateway.pipeline.refusal import ClientGone, Refusal

Headers = list[tuple[bytes, bytes]]

RESPOND = "tidegate.respond"
"""In a scope, if the server has it: sends a status, headers and a body at once, or returns False."""


class Client:
    """Made in the task that serves the request."""

    def __init__(self, scope: Scope, receive: Receive, send: Send, limits: Limits, load: Load) -> None:
        self.started = False
        """The status and headers have gone."""
        self._receive, self._send, self._limits, self.load = receive, send, limits, load
        self._respond: Callable[[int, Headers, bytes], bool] | None = scope.get(RESPOND)
        self._buffered = 0
        self.gone = self._reading = self._writing = self._interruptible = False
        self._last_write = monotonic()
        self._stream: tuple[Callable[[], Headers], bytes] | None = None
        self._task = cast("asyncio.Task[object]", asyncio.current_task())
        self._watch: asyncio.TimerHandle | asyncio.Task[None] | None = None
        load.requests.add(self._task)

    async def read_body(self) -> bytes:
        chunks, size, self._reading = [], 0, True
        self.load.if_it_lasts(self, self._start_watching)  # a quick call is over before watching it would pay
        try:
            while self._reading:
                message = await self._receive()
                if message["type"] == "http.disconnect":
                    raise ClientGone
                chunks.append(message.get("body", b""))
                size += len(chunks[-1])
                self.account_for(size)
                self._reading = message.get("more_body", False)
        except asyncio.CancelledError:
            if self._reading or self._task.uncancel():
                raise
            raise Refusal("invalid_request", "The request body did not arrive in time.", status=408) from None
        if self._watch is not None:
            self._watch.cancel()
            self._start_watching()
        return b"".join(chunks)

    def account_for(self, body_size: int) -> None:
        """Refuses a body that is too large by itself, or beside the others in flight."""
        limits, load = self._limits, self.load
        if body_size > limits.max_body_size:
            raise Refusal(
                "request_too_large",
                f"The request body is larger than the limit of {int(limits.max_body_size)} bytes. "
                "Send less, or raise `limits.max_body_size`.",
            )
        load.buffered += body_size - self._buffered
        self._buffered = body_size
        if load.buffered > max(limits.max_buffered_size, body_size):
            raise Refusal("overloaded", "The gateway is holding too many large requests. Try again.", retry_after=1)

    def expect_stream(self, headers: Callable[[], Headers], keep_alive: bytes) -> None:
        """From now on a long silence opens the stream and keeps it alive."""
        self._stream = headers, keep_alive

    async def keep_alive(self) -> None:
        """Opens the stream now, if the client asked for one."""
        if self._stream is not None:
            await self.write(self._stream[1])

    async def start(self, status: int, headers: Headers) -> None:
        self.started = True
        await self._send({"type": "http.response.start", "status": status, "headers": headers})

    async def write(self, data: bytes, more: bool = True) -> None:
        self._last_write, self._writing = monotonic(), True
        stream = self._stream
        if not more:
            self._stream = None
        if not self.started and stream is not None:
            await self.start(200, stream[0]())
        await self._send({"type": "http.response.body", "body": data, "more_body": more})
        self._writing = False

    async def respond(self, status: int, headers: Headers, body: bytes) -> None:
        self._stream = None
        headers = [*headers, (b"content-length", b"%d" % len(body))]
        if self._respond is not None and self._respond(status, headers, body):
            self.started = True
        else:
            await self.start(status, headers)
            await self.write(body, more=False)

    def close(self) -> None:
        if self._watch is not None:
            self._watch.cancel()
        self._stream = self._watch = None
        load = self.load
        load.forget(self)
        load.requests.discard(self._task)
        load.buffered -= self._buffered

    def __enter__(self) -> None:
        """Inside `with client:`, a disconnect interrupts any wait with `ClientGone`. Bookkeeping stays outside."""
        if self.gone:
            raise ClientGone
        self._interruptible = True

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        interruptible, self._interruptible = self._interruptible, False
        if self.gone and interruptible and kind is asyncio.CancelledError and not self._task.uncancel():
            raise ClientGone from None

    def _start_watching(self) -> None:
        if self._reading:
            left = self._last_write + self._limits.client_timeout_seconds - monotonic()
            self._watch = asyncio.get_running_loop().call_later(left, self._stop_reading)
        else:
            self._watch = asyncio.create_task(self._watch_until_gone())

    def _stop_reading(self) -> None:
        self._reading = False
        self._task.cancel()

    async def _watch_until_gone(self) -> None:
        limits = self._limits
        while True:
            silence = monotonic() - self._last_write
            if self._writing and silence > limits.client_timeout_seconds:
                break
            wait = limits.keep_alive_seconds - silence
            try:
                async with asyncio.timeout(wait if wait > 0 else min(limits.keep_alive_seconds, 1)):
                    if wait <= 0 and self._stream is not None and not self._writing:
                        await self.keep_alive()
                    elif (await self._receive())["type"] == "http.disconnect":
                        break
            except TimeoutError:
                continue
        self.gone = True
        if self._interruptible:
            self._task.cancel()
