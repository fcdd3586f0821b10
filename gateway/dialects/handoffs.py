"""Reads the history that openai-agents nests into assistant messages when one agent hands over to another."""

import re
from collections.abc import Iterator
from itertools import islice, takewhile
from typing import Any, NamedTuple

from gateway.dialects import exact_json
from gateway.dialects.blocks import read_blocks
from gateway.dialects.document import dig
from gateway.dialects.segments import Channel, Content, Segment, string

_OPENING = "For context, here is the conversation so far"
_ENTRY = re.compile(r"^\d+\. (?:user(?: \(.*?\))?: (.*)|(\{.*))", re.M)


class Nested(NamedTuple):
    channel: Channel
    text: str
    arguments: str | None
    """Of the call that a tool's text answers."""


def handed_over(messages: list[Segment], first_only: bool = False) -> Iterator[Nested]:
    """The user's words and the tools' results."""
    arguments: dict[str, str] = {}
    for entry in _entries(messages, first_only):
        call_id, content = string(entry.get("call_id")), Content()
        if "arguments" in entry:
            arguments[call_id] = string(entry["arguments"])
        read_blocks(content, "user", entry.get("content") if entry.get("role") == "user" else None, ())
        read_blocks(content, "tool", entry.get("output"), ())
        for text in content.texts:
            yield Nested(text.channel, text.value, arguments.get(call_id, "") if text.channel == "tool" else None)


def _entries(messages: list[Segment], first_only: bool) -> Iterator[dict[str, Any]]:
    for text in islice(_summaries(messages), 1 if first_only else None):
        for said, item in _ENTRY.findall(text):
            try:
                yield exact_json.loads_plain(exact_json.encode(item)) if item else {"role": "user", "content": said}
            except (ValueError, RecursionError):
                continue


def _summaries(messages: list[Segment]) -> Iterator[str]:
    """A model could write the same, but not as the framework does: as plain content that opens the history."""
    turns = (message for message in messages if message.role != "system")
    for index, message in enumerate(takewhile(lambda each: each.role != "user", turns)):
        text = _plain_content(message.value) if message.role == "assistant" and not message.calls else ""
        if text.startswith(_OPENING):
            yield text
        elif index == 0:
            return


def _plain_content(message: dict[str, Any]) -> str:
    if message.keys() == {"role", "status", "content"}:  # as a saved run restores it; a model's has an id and a type
        return string(dig(message, "content", 0, "text"))
    return string(message.get("content"))
