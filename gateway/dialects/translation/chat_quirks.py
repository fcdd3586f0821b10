"""Fits a translated Chat request to what its server refuses."""

from collections.abc import Container
from typing import Any

from gateway.dialects.translation.carrying import Carried, text_part

Messages = list[dict[str, Any]]

_STAND_IN_SIGNATURE = "skip_thought_signature_validator"  # what Google says to send where there is none


def avoid_refused(carried: Carried, refused: Container[str]) -> None:
    body = carried.body
    for name in ("prompt_cache_key", "user"):
        if name in refused and body.pop(name, None):
            carried.drop(name)
    if "reasoning_content" in refused:
        body["messages"] = _without_reasoning(carried)
    if "late_system" in refused:
        body["messages"] = _with_one_system_message(body["messages"])
    for message in body["messages"]:
        if "missing_reasoning" in refused and message["role"] == "assistant":
            message["reasoning_content"] = message.get("reasoning_content") or " "  # DeepSeek may refuse "" too
        if "unsigned_calls" in refused and "tool_calls" in message:  # Gemini signs the first of parallel calls
            message["tool_calls"][0]["extra_content"] = {"google": {"thought_signature": _STAND_IN_SIGNATURE}}


def _without_reasoning(carried: Carried) -> Messages:
    kept = []
    for message in carried.body["messages"]:
        if reasoning := message.pop("reasoning_content", None):
            carried.drop("reasoning_content")
        if not reasoning or message["content"] or "tool_calls" in message:  # an empty turn is refused too
            kept.append(message)
    return kept


def _with_one_system_message(messages: Messages) -> Messages:
    """A later one joins the message before it, since Mistral takes no user's message after a tool's result either."""
    kept = messages[:1]
    for message in messages[1:]:
        if message["role"] != "system":
            kept.append(message)
        elif kept[-1]["role"] == "assistant":
            kept.append(message | {"role": "user"})
        elif isinstance(kept[-1]["content"], list):
            kept[-1]["content"].append(text_part(message["content"]))
        else:
            kept[-1]["content"] += f"\n\n{message['content']}"
    return kept
