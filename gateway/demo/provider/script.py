"""What a script can tell the provider to say and do, in no particular dialect."""

import asyncio
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Literal

from budgets.usage import Usage


@dataclass(frozen=True)
class Pause:
    """Silence."""

    seconds: float


class Gate:
    """Silence until `open()` is called, from any thread. A gate that nobody opens is a stall."""

    def __init__(self) -> None:
        self.arrivals = 0
        self._open = False
        self._arrived = threading.Condition()

    def open(self) -> None:
        self._open = True

    def wait_for(self, arrivals: int = 1, timeout: float = 30) -> None:
        """Blocks until that many replies have reached the gate."""
        with self._arrived:
            if not self._arrived.wait_for(lambda: self.arrivals >= arrivals, timeout):
                raise TimeoutError(f"{self.arrivals} of {arrivals} replies reached the gate in {timeout} s")

    async def pass_through(self) -> None:
        with self._arrived:
            self.arrivals += 1
            self._arrived.notify_all()
        while not self._open:
            await asyncio.sleep(0.01)


@dataclass(frozen=True)
class Opening:
    """Sends a stream's headers and opening events here, and not only with its first content."""


@dataclass(frozen=True)
class Hangup:
    """Drops the connection, or, if `clean`, ends the HTTP body properly. A whole reply stops half way."""

    clean: bool = False


@dataclass(frozen=True)
class StreamError:
    """Ends a stream with the dialect's error event. A whole reply gets this status instead."""

    status: int = 503
    message: str = "The model is overloaded."


@dataclass(frozen=True)
class Rubbish:
    """Bytes put into a stream as they are, such as an unknown event. They replace a whole reply."""

    data: bytes = b"data: {not json\xff\n\n"


Mishap = Pause | Gate | Opening | Hangup | StreamError | Rubbish
Pieces = Sequence[str | Mishap]


@dataclass(frozen=True)
class Call:
    """A tool call. Text arguments are sent verbatim; a list gives the stream's deltas.

    A `custom` call has free-form input. Messages and Gemini have no such calls and get `{"input": text}`.
    """

    name: str
    arguments: Mapping[str, Any] | str | Pieces = "{}"
    id: str | None = None
    custom: bool = False
    namespace: str = ""  # on Responses, the group that the tool was declared in


@dataclass(frozen=True)
class Reasoning:
    """Thinking, with a signature (encrypted content, on Responses) that is made up unless given."""

    text: str | Pieces = ""
    signature: str | None = None
    redacted: bool = False


Finish = Literal["stop", "tools", "length", "filtered"]


class Reply:
    """A model's answer: text, calls and reasoning in order, with mishaps at the places where they happen.

    Neighbouring strings are the deltas of one text. A pause, gate or hang-up that stands first comes before the
    HTTP headers; one that stands last comes before the closing events and the usage.
    """

    def __init__(
        self,
        *items: str | Call | Reasoning | Mishap,
        usage: Usage | None = None,  # an input or output count of 0 is counted from the text
        report_usage: bool = True,
        finish: Finish | None = None,
        model: str | None = None,  # the model to report, if not the one asked for
        interleave: bool = False,  # neighbouring calls take turns, delta by delta
        logprobs: bool = False,  # also sent when the request asks
        extra: Mapping[str, Any] | None = None,  # more fields for the response object
        headers: Mapping[str, str] | None = None,
        pace: float = 0,  # seconds between writes
        crlf: bool = False,
        space: bool = True,  # after `data:` and `event:`
        write_size: int | None = None,  # bytes a write; a small size cuts inside characters
    ) -> None:
        self.items = items
        self.usage = usage or Usage()
        self.report_usage = report_usage
        self.finish = finish
        self.model = model
        self.interleave = interleave
        self.logprobs = logprobs
        self.extra = extra or {}
        self.headers = headers or {}
        self.pace = pace
        self.crlf = crlf
        self.space = space
        self.write_size = write_size


@dataclass(frozen=True)
class Failure:
    """An HTTP error with the dialect's error body."""

    status: int = 500
    message: str = "The provider failed."
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Raw:
    """Any status, headers and body. A list is streamed, a write an item, as `text/event-stream` by default."""

    body: bytes | Sequence[bytes | Pause | Gate | Hangup] = b""
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)


Answer = Reply | Failure | Raw | str | Call | Mishap


def cut(text: str, at: int | Sequence[int]) -> list[str]:
    """Cuts text into deltas of a given size, or at given offsets."""
    offsets = range(at, len(text), at) if isinstance(at, int) else at
    return [text[start:end] for start, end in pairwise([0, *offsets, len(text)])]
