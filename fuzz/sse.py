"""However a stream is cut, no byte is lost, and the events are those that the standard's own method finds."""

import re

from gateway.dialects.sse import SseParser

MAX_SIZE = 200
SEEDS = [b"\x03data: {}\n\nevent: a\r\ndata:1\r\ndata: 2\r\n\r\n: note\r\rdata\n\n", b"\x09data: 1\n\ndata: 2\n\n"]


def check(data: bytes) -> None:
    size, stream, parser = max(data[:1] + b"\x01"), data[1:], SseParser()
    frames = [frame for start in range(0, len(stream), size) for frame in parser.feed(stream[start : start + size])]
    frames += filter(None, [parser.close()])
    assert b"".join(frame.raw for frame in frames) == stream
    if b"\xef\xbb\xbf" not in stream:  # the parser allows one before any event
        found = [frame.data for frame in frames if frame.data is not None and frame.data is not frame.raw]
        assert found == _events(stream), (stream, size)


def _events(stream: bytes) -> list[bytes]:
    events, lines = [], []
    for line in [*re.split(rb"\r\n|\r|\n", stream), b""]:
        name, _, value = line.partition(b":")
        if name == b"data":
            lines.append(value.removeprefix(b" "))
        elif not line and lines:
            events.append(b"\n".join(lines))
            lines = []
    return events
