"""The one parser of server-sent events. It keeps each event's bytes, so that an unedited stream passes unchanged."""

import re
from codecs import BOM_UTF8
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gateway.dialects.citations import Pointer
    from gateway.dialects.reply import Slot

MAX_FRAME_BYTES = 64 * 1024 * 1024

_BLANK_LINE = re.compile(rb"\n\r?\n|\n\r|\r\r\n?")


class FrameTooLarge(ValueError):
    pass


class Frame:
    """One event of a stream, or the body of a whole response."""

    __slots__ = ("data", "event", "final", "pointers", "raw", "slots")

    def __init__(self, raw: bytes, event: bytes | None, data: bytes | None) -> None:
        self.raw = raw
        self.event = event
        self.data = data
        self.slots: list[Slot] = []
        self.pointers: list[Pointer] | None = None
        self.final = False
        """It tells the client that the reply is over, so it waits until the call is settled and remembered."""


def encode(event: bytes | None, data: bytes) -> bytes:
    return b"event: %b\ndata: %b\n\n" % (event, data) if event else b"data: %b\n\n" % data


def make_frame(event: bytes | None, data: bytes) -> Frame:
    return Frame(encode(event, data), event, data)


class SseParser:
    __slots__ = ("_buffer",)

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, chunk: bytes) -> list[Frame]:
        buffer = self._buffer
        if not buffer and b"\r" not in chunk and (frames := _plain_frames(chunk)):
            return frames
        # A blank line may straddle two chunks, but nothing before that needs a second look.
        resume = max(len(buffer) - 2, 0)
        buffer += chunk
        frames, start = [], 0
        for blank_line in _BLANK_LINE.finditer(buffer, resume):
            frames.append(_parse(bytes(buffer[start : blank_line.end()])))
            start = blank_line.end()
        if start:
            self._buffer = buffer[start:]
        elif len(buffer) > MAX_FRAME_BYTES:
            raise FrameTooLarge(f"one event is larger than {MAX_FRAME_BYTES} bytes")
        return frames

    def close(self) -> Frame | None:
        """What stood after the last blank line."""
        rest, self._buffer = bytes(self._buffer), bytearray()
        return _parse(rest) if rest else None


def _plain_frames(chunk: bytes) -> list[Frame]:
    """The events of a chunk that holds only whole ones, written as nearly every provider does. Otherwise none."""
    events, frames = chunk.split(b"\n\n"), []
    if events.pop():
        return []
    for text in events:
        name, line = None, text
        if text[:7] == b"event: ":
            name, _, line = text[7:].partition(b"\n")
            name = name.strip()
        if line[:6] != b"data: " or 10 in line:
            return []
        frames.append(Frame(text + b"\n\n", name, line[6:]))
    return frames


def _parse(raw: bytes) -> Frame:
    event, data = None, []
    for line in raw.removeprefix(BOM_UTF8).splitlines():
        name, _, value = line.partition(b":")
        if name == b"data":
            data.append(value.removeprefix(b" "))
        elif name == b"event":
            event = value.strip()
    if not data and raw.lstrip().startswith(b"{"):
        # Gemini reports a failure in mid-stream as bare JSON.
        return Frame(raw, None, raw)
    return Frame(raw, event, b"\n".join(data) if data else None)
