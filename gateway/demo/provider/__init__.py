"""A scripted model provider for tests, benchmarks and the demo.

It speaks Chat, Responses, Messages and Gemini, whole and streamed, from one neutral script:

    with Provider() as provider:
        provider.script(Call("search", {"q": "tides"}), Reply("High tide is ", Pause(0.1), "at noon."))
        ...  # point a client at provider.url
        provider.requests[0].body, provider.billed

It shares no code with the gateway's dialects, so that each can expose the other's mistakes.
"""

from budgets.usage import Usage
from gateway.demo.provider.received import Received
from gateway.demo.provider.script import (
    Answer,
    Call,
    Failure,
    Gate,
    Hangup,
    Opening,
    Pause,
    Raw,
    Reasoning,
    Reply,
    Rubbish,
    StreamError,
    cut,
)
from gateway.demo.provider.server import Provider

__all__ = [
    "Answer",
    "Call",
    "Failure",
    "Gate",
    "Hangup",
    "Opening",
    "Pause",
    "Provider",
    "Raw",
    "Reasoning",
    "Received",
    "Reply",
    "Rubbish",
    "StreamError",
    "Usage",
    "cut",
]
