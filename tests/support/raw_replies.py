"""Replies in shapes that the scripted provider does not write itself."""

import json

from gateway.demo.provider import Raw


def raw(reply, stream):
    if stream:
        body = "".join(f"data: {json.dumps(event)}\n\n" for event in reply)
        return Raw(body.encode(), headers={"content-type": "text/event-stream"})
    return Raw(json.dumps(reply).encode(), headers={"content-type": "application/json"})


def stream_of(*choices):
    """A Chat stream, an event for each."""
    events = [json.dumps({"id": "c", "choices": [{"index": 0, **choice}]}) for choice in choices]
    return Raw([f"data: {event}\n\n".encode() for event in (*events, "[DONE]")])
