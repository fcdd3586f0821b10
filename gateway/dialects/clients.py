"""What agents and their frameworks say about their runs, in headers and in the messages that they write themselves."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from gateway.dialects import exact_json
from gateway.dialects.document import dig
from gateway.dialects.segments import Segment, string

_LONGEST_ID = 200
_MESSAGES_IN_A_TURN = 50
_SUMMARIES = (
    "This session is being continued from a previous conversation",
    "Another language model started to solve this problem",
)
_FEEDBACK = ("Your previous response failed the application's validation", "Validation feedback:\n")
"""How pydantic-ai asks for another answer. It quotes the model's own."""
_WRITTEN_BY_THE_CLIENT = re.compile(
    rf"\s*(?:$|<(?:system-reminder|task-notification)>|{'|'.join(_SUMMARIES + _FEEDBACK)}"
    r"|</?pyai:|This is file \w+:$"
    r"|Base directory for this skill:|You are performing a CONTEXT CHECKPOINT COMPACTION"
    r"|[\s\S]{0,600}?Your task is to create a detailed summary of (?:the|this) conversation)"
)


@dataclass(slots=True, frozen=True)
class Naming:
    session: str = ""
    agent: str = ""
    """Set for a sub-agent."""
    turn: str = ""
    """One user message and all the work that follows from it, sub-agents included."""


_UNNAMED = Naming()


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
    return _UNNAMED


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


def is_feedback(message: Segment) -> bool:
    return message.role == "user" and any(text.value.startswith(_FEEDBACK) for text in message.texts)


def starts_a_run(messages: list[Segment], index: int) -> bool:
    """A person's words do, and so does a voice or a file after an answer. A picture may be an agent's screenshot."""
    if is_from_the_user(messages[index]):
        return True
    return not all(map(_is_a_picture, media_after_an_answer(messages, index)))


def media_after_an_answer(messages: list[Segment], index: int) -> list[Any]:
    """After a call, it would be a tool's."""
    if messages[index].role != "user" or not (media := messages[index].content.attachments):
        return []
    before = reversed(messages[max(index - _MESSAGES_IN_A_TURN, 0) : index])
    latest = next((each for each in before if each.role in ("assistant", "result")), None)
    return media if latest is None or (latest.role == "assistant" and not latest.calls) else []


def since_the_user_spoke(messages: list[Segment]) -> list[Segment]:
    """The part of a history that belongs to the current run."""
    start = next((index for index in reversed(range(len(messages))) if starts_a_run(messages, index)), 0)
    return messages[start:]


def _is_a_picture(block: dict[str, Any]) -> bool:
    types = [block.get("type"), *(dig(each, name) for each in block.values() for name in ("mimeType", "mime_type"))]
    return any("image" in string(each) for each in types)
