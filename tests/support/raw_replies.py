"""Replies in shapes that the scripted provider does not write itself."""

import json

from gateway.demo.provider import Raw


def raw(reply, stream):
    if stream:
        body = "".join(f"data: {json.dumps(event)}\n\n" for event in reply)
        return Raw(body.encode(), headers={"content-type": "text/event-stream"})
    return Raw(json.dumps(reply).encode(), headers={"content-type": "application/json"})
