"""Reads the history that openai-agents nests into assistant messages when one agent hands over to another."""

import re
from collections.abc import Iterator
from itertools import takewhile
from typing import Any, NamedTuple

from gateway.dialects import exact_json
from gateway.dialects.blocks import read_blocks
from gateway.dialects.segments import Channel, Content, Segment, string

_OPENING = "For context, here is the conversation so far"
_ENTRY = re.compile(r"^\d+\. (?:user(?: \(.*?\))?: (.*)|(\{.*))", re.M)


class Nested(NamedTuple):
    channel: Channel
    text: str
    arguments: str | None
    """Of the call that a tool's text answers."""


def handed_over(messages: list[Segment]) -> Iterator[Nested]:
    """The user's words and the tools' results."""
    arguments: dict[str, str] = {}
    for entry in _entries(messages):
        call_id, content = string(entry.get("call_id")), Content()
        if "arguments" in entry:
            arguments[call_id] = string(entry["arguments"])
        read_blocks(content, "user", entry.get("content") if entry.get("role") == "user" else None, ())
        read_blocks(content, "tool", entry.get("output"), ())
        for text in content.texts:
            yield Nested(text.channel, text.value, arguments.get(call_id, "") if text.channel == "tool" else None)


def _entries(messages: list[Segment]) -> Iterator[dict[str, Any]]:
    """A model could write the same, but not where the framework does: as plain content, before any user's message."""
    for message in takewhile(lambda each: each.role != "user", messages):
        text = string(message.value.get("content")) if message.role == "assistant" else ""
        for said, item in _ENTRY.findall(text) if text.startswith(_OPENING) else ():
            try:
                yield exact_json.loads_plain(exact_json.encode(item)) if item else {"role": "user", "content": said}
            except (ValueError, RecursionError):
                continue
