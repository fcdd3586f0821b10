"""Renders a generation as the writes and silences of one HTTP response."""

from collections.abc import Iterable, Iterator

from gateway.demo.provider.chat import Chat
from gateway.demo.provider.gemini import Gemini
from gateway.demo.provider.generation import Event, Generation
from gateway.demo.provider.messages import Messages
from gateway.demo.provider.responses import Responses
from gateway.demo.provider.script import Gate, Hangup, Opening, Pause, Raw, Rubbish, StreamError
from gateway.demo.provider.wire import Frame, Wire, encode, error_body

Action = bytes | Pause | Gate | Hangup
JSON = {"content-type": "application/json"}

_WIRES: dict[str | None, type[Wire]] = {"chat": Chat, "responses": Responses, "messages": Messages, "gemini": Gemini}


class Rendering:
    def __init__(self, generation: Generation) -> None:
        self._generation = generation
        self._reply = generation.reply
        self._request = request = generation.request
        self._wire = _WIRES[request.dialect](generation)
        self._as_array = request.dialect == "gemini" and "alt=sse" not in request.query
        self._frames_written = 0
        self._status = 200
        self.billable = True
        self.reports_usage = self._wire.reports_usage
        actions = list(self._paced(self._stream() if request.stream else self._whole()))
        headers = {**({} if request.stream and not self._as_array else JSON), **self._reply.headers}
        only = actions[0] if len(actions) == 1 and not request.stream else None
        self.response = Raw(only if isinstance(only, bytes) else actions, self._status, headers)

    def _whole(self) -> Iterator[Action]:
        body = encode(self._wire.whole())
        begun = False
        for event in self._generation.events():
            if isinstance(event, Event | Opening):
                begun = True
            elif isinstance(event, Pause | Gate):
                yield event
            else:
                self.reports_usage = False
                self.billable = begun and not isinstance(event, StreamError)
                if isinstance(event, StreamError):
                    self._status = event.status
                    yield encode(error_body(self._request.api, event.status, event.message))
                elif isinstance(event, Rubbish):
                    yield event.data
                else:
                    if begun:
                        yield body[: len(body) // 2]
                    yield event
                return
        yield body

    def _stream(self) -> Iterator[Action]:
        opened = produced = False
        for event in self._generation.events():
            if isinstance(event, Event | Opening) and not opened:
                opened = True
                yield b""  # the headers go out even where the dialect has no opening event
                yield from self._framed(self._wire.opening())
            if isinstance(event, Event):
                produced = True
                yield from self._framed(self._wire.frames(event))
            elif isinstance(event, Pause | Gate):
                yield event
            elif isinstance(event, Rubbish):
                yield event.data
            elif not isinstance(event, Opening):
                self.reports_usage, self.billable = False, produced
                if isinstance(event, StreamError):
                    yield from self._framed([self._wire.error(event.status, event.message)])
                else:
                    yield event
                return
        if not opened:
            yield from self._framed(self._wire.opening())
        yield from self._framed(self._wire.closing())
        if self._as_array:
            yield b"]"

    def _framed(self, frames: Iterable[Frame]) -> Iterator[bytes]:
        end = b"\r\n" if self._reply.crlf else b"\n"
        colon = b": " if self._reply.space else b":"
        for frame in frames:
            if self._as_array:
                yield (b",\r\n" if self._frames_written else b"[") + encode(frame.data)
            else:
                name = b"event" + colon + frame.event.encode() + end if frame.event else b""
                yield name + b"data" + colon + encode(frame.data) + end + end
            self._frames_written += 1

    def _paced(self, actions: Iterable[Action]) -> Iterator[Action]:
        size = self._reply.write_size
        # Without a pause the peer would read the small writes as one.
        pace = self._reply.pace or (0.0001 if size else 0)
        for action in actions:
            if not isinstance(action, bytes) or not action:
                yield action
                continue
            for start in range(0, len(action), size or len(action)):
                yield action[start : start + (size or len(action))]
                if pace:
                    yield Pause(pace)
