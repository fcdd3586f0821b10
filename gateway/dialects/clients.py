"""What agents and their frameworks say about their runs, in headers and in the messages that they write themselves."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from gateway.dialects import exact_json
from gateway.dialects.blocks import read_blocks
from gateway.dialects.document import dig
from gateway.dialects.segments import Channel, Content, Segment, string

_LONGEST_ID = 200
_SUMMARIES = (
    "This session is being continued from a previous conversation",
    "Another language model started to solve this problem",
)
FEEDBACK = ("Your previous response failed the application's validation", "Validation feedback:\n")
"""How pydantic-ai asks for another answer. It quotes the model's own."""
_WRITTEN_BY_THE_CLIENT = re.compile(
    rf"\s*(?:$|<(?:system-reminder|task-notification)>|{'|'.join(_SUMMARIES + FEEDBACK)}"
    r"|</?pyai:|This is file \w+:$"
    r"|Base directory for this skill:|You are performing a CONTEXT CHECKPOINT COMPACTION"
    r"|[\s\S]{0,600}?Your task is to create a detailed summary of (?:the|this) conversation)"
)
_HANDOFF = "For context, here is the conversation so far"
_HANDED_OVER = re.compile(r"^\d+\. (?:user(?: \(.*?\))?: (.*)|(\{.*))", re.M)


class Naming(NamedTuple):
    session: str = ""
    agent: str = ""
    """Set for a sub-agent."""
    turn: str = ""
    """One user message and all the work that follows from it, sub-agents included."""


def naming(headers: Mapping[str, str]) -> Naming:
    if session := headers.get("x-claude-code-session-id"):
        return Naming(session[:_LONGEST_ID], headers.get("x-claude-code-agent-id", "")[:_LONGEST_ID])
    if session := headers.get("session-id"):
        agent = headers.get("thread-id", "") if "x-codex-parent-thread-id" in headers else ""
        try:
            metadata = exact_json.loads_plain(headers.get("x-codex-turn-metadata", "{}").encode())
        except (ValueError, RecursionError):
            metadata = None
        turn = string(dig(metadata, "root_turn_id")) or string(dig(metadata, "turn_id"))
        return Naming(session[:_LONGEST_ID], agent[:_LONGEST_ID], turn)
    return Naming()


def asks_for_a_title(system: list[Segment]) -> bool:
    return any(text.value.startswith("You are naming a coding session") for part in system for text in part.texts)


def latest_summary(messages: list[Segment]) -> str:
    """The text that a compaction put in place of earlier messages, if there is one."""
    texts = (text for message in reversed(messages) if message.role == "user" for text in message.texts)
    return next((text.value for text in texts if text.value.startswith(_SUMMARIES)), "")


def is_from_the_user(message: Segment) -> bool:
    """Whether a person may have written something here, as against a tool or the agent's own program."""
    if message.role not in ("user", "result"):
        return False
    return any(text.channel == "user" and not _WRITTEN_BY_THE_CLIENT.match(text.value) for text in message.texts)


def starts_a_run(messages: list[Segment], index: int) -> bool:
    """A person's words do, and so does a voice or a file after an answer. A picture may be an agent's screenshot."""
    if is_from_the_user(messages[index]):
        return True
    return not all(map(_is_a_picture, media_after_an_answer(messages, index)))


def media_after_an_answer(messages: list[Segment], index: int) -> list[Any]:
    """After a call, it would be a tool's."""
    message, before = messages[index], messages[max(index - 1, 0) : index]
    answered = all(each.role == "assistant" and not each.calls for each in before)
    return message.content.attachments if message.role == "user" and answered else []


def since_the_user_spoke(messages: list[Segment]) -> list[Segment]:
    """The part of a history that belongs to the current run."""
    start = next((index for index in reversed(range(len(messages))) if starts_a_run(messages, index)), 0)
    return messages[start:]


def handed_over(message: Segment) -> Iterator[tuple[Channel, str]]:
    """The user's words and the tools' results in the one message into which openai-agents nests a history."""
    for text in message.texts if message.role == "assistant" else ():
        for said, item in _HANDED_OVER.findall(text.value) if text.value.startswith(_HANDOFF) else ():
            try:
                entry = exact_json.loads_plain(exact_json.encode(item)) if item else {"role": "user", "content": said}
            except (ValueError, RecursionError):
                continue
            content = Content()
            read_blocks(content, "user", entry.get("content") if entry.get("role") == "user" else None, ())
            read_blocks(content, "tool", entry.get("output"), ())
            yield from ((each.channel, each.value) for each in content.texts)


def _is_a_picture(block: dict[str, Any]) -> bool:
    types = [block.get("type"), *(dig(each, name) for each in block.values() for name in ("mimeType", "mime_type"))]
    return any("image" in string(each) for each in types)
