"""Reads one provider response into a `Reply`, and passes on what the gate lets go."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator
from time import perf_counter
from typing import Any

import httpx

from budgets.patience import Patience, patient_timeout
from gateway.dialects import exact_json
from gateway.dialects.dialect import UNREADABLE, ReplyReader
from gateway.dialects.sse import Frame, SseParser
from gateway.pipeline.attempt import Attempt
from gateway.pipeline.exchange import Exchange
from gateway.pipeline.gate import Gate
from gateway.pipeline.refusal import AttemptFailed
from gateway.upstream.response import Response, failure_of

_LINGER_SECONDS = 5  # for the usage and the end of the connection, once the answer is whole
_GATHER_SECONDS = 0.005
"""After two writes in quick succession, what comes in this time goes out as one. No screen shows the difference."""
_CONTAINERS = frozenset((dict, list))


class Relay:
    def __init__(self, exchange: Exchange, attempt: Attempt, reader: ReplyReader, gate: Gate) -> None:
        self._exchange, self._attempt, self._reader, self.gate = exchange, attempt, reader, gate
        self._reply = reader.reply
        self._max_size = exchange.config.limits.max_reply_size
        self.streamed = False
        self.error_frame: Frame | None = None

    async def run(self, response: Response) -> None:
        kind = response.content_type
        self.streamed = b"text/event-stream" in kind or (self._attempt.request.stream and b"json" not in kind)
        try:
            if self.streamed:
                with self._limit_on_first_content(response):
                    await self._read_stream(response.chunks())
            else:
                self._read_whole(await response.read(self._max_size))
        except httpx.HTTPError as error:
            if not self._reply.complete:
                raise failure_of(error, self._attempt.target.name) from error
        except UNREADABLE as error:
            raise self._broken("sent a reply that the gateway cannot read") from error
        finally:
            if self._reply.usage is None and self._attempt.translator:
                self._reply.usage = self._attempt.translator.usage_so_far()
        if not self._reply.complete:
            raise self._broken("ended its reply before the last event" if self.streamed else "sent no answer")
        self._reply.close_all()
        # A held call may wait for minutes. The text before it must not, even if both came in the last chunk.
        if self.streamed and self.gate.holds_calls and self._reply.calls and (cleared := self.gate.take_cleared()):
            await self._exchange.client.write(cleared)

    @contextlib.contextmanager
    def _limit_on_first_content(self, response: Response) -> Iterator[None]:
        def look() -> None:
            if not self._reply.has_begun:
                response.time_out()

        seconds = self._attempt.target.provider.timeouts.first_content_seconds
        timer = Patience(seconds, look) if seconds else None
        try:
            yield
        finally:
            if timer:
                timer.cancel()

    def _read_whole(self, raw: bytes) -> None:
        self._attempt.first_chunk_at = perf_counter()
        body = exact_json.loads_reply(raw)
        if type(body) is dict and _CONTAINERS.isdisjoint(map(type, body.values())):
            self._attempt.may_be_billed = False  # With no place for an answer or a usage, it is a server's error.
        if translator := self._attempt.translator:
            body = translator.whole(body)
            raw = exact_json.dumps(body)
        frame = Frame(raw, None, raw)
        self._reader.read_whole(frame, body)
        self._keep(frame, body)

    async def _read_stream(self, chunks: AsyncIterator[bytes]) -> None:
        attempt, reply, gate, write = self._attempt, self._reply, self.gate, self._exchange.client.write
        parser, room, written_at = SseParser(), int(self._max_size), 0.0
        async for chunk in chunks:
            if (room := room - len(chunk)) < 0:  # the reply's text is kept until it ends
                raise self._broken(f"sent a stream longer than the limit of {int(self._max_size)} bytes")
            if not attempt.first_chunk_at:
                attempt.first_chunk_at = perf_counter()
            self._take(parser.feed(chunk))
            if reply.complete:
                break
            if cleared := gate.take_cleared():
                await write(cleared)
                before, written_at = written_at, perf_counter()
                if written_at - before < 2 * _GATHER_SECONDS:
                    await asyncio.sleep(_GATHER_SECONDS)
        with contextlib.suppress(TimeoutError):
            async with patient_timeout(_LINGER_SECONDS):
                async for chunk in chunks:
                    self._take(parser.feed(chunk))
        if rest := parser.close():
            self._take([rest])
        for frame in attempt.translator.end() if attempt.translator else ():
            self._read_event(frame)

    def _take(self, frames: list[Frame]) -> None:
        if translator := self._attempt.translator:
            frames = [translated for frame in frames for translated in translator.event(frame)]
        for frame in frames:
            self._read_event(frame)
        self._reply.announce()
        if self.gate.held_size > self._max_size:
            raise self._broken(f"sent more than the {int(self._max_size)} bytes that a guard may hold back")

    def _read_event(self, frame: Frame) -> None:
        if not frame.data:
            self.gate.add(frame)
        elif frame.data.startswith(b"[DONE]"):
            self._reader.read_done(frame)
            self.gate.add(frame)
        else:
            event = exact_json.loads_reply(frame.data)
            self._reader.read_event(frame, event)
            self._keep(frame, event)

    def _keep(self, frame: Frame, document: Any) -> None:
        reply = self._reply
        if reply.error is not None:
            self.error_frame = frame
            raise AttemptFailed("error_event", f"The provider `{self._attempt.target.name}` failed: {reply.error}")
        if reply.documents is not None:
            reply.documents.append(document)
        self.gate.add(frame)

    def _broken(self, what: str) -> AttemptFailed:
        return AttemptFailed("broken", f"The provider `{self._attempt.target.name}` {what}. Try again.")
