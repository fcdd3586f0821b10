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
        body["messages"] = _without_late_system(carried)
    if "missing_reasoning" in refused:
        fill_in_reasoning(body["messages"])
    for message in body["messages"] if "unsigned_calls" in refused else ():
        for call in message.get("tool_calls", ())[:1]:  # Gemini signs the first of parallel calls
            call["extra_content"] = {"google": {"thought_signature": _STAND_IN_SIGNATURE}}


def fill_in_reasoning(messages: Messages) -> None:
    for message in messages:
        if message["role"] == "assistant":
            message["reasoning_content"] = message.get("reasoning_content") or " "  # DeepSeek may refuse "" too


def _without_reasoning(carried: Carried) -> Messages:
    kept = []
    for message in carried.body["messages"]:
        if reasoning := message.pop("reasoning_content", None):
            carried.drop("reasoning_content")
        if not reasoning or message["content"] or "tool_calls" in message:  # an empty turn is refused too
            kept.append(message)
    return kept


def _without_late_system(carried: Carried) -> Messages:
    """Each joins the input beside it. No message may come before a call's result, nor on Mistral a user's after it."""
    kept: Messages = carried.body["messages"][:1]
    waiting = []
    for message in carried.body["messages"][1:]:
        if message["role"] == "system":
            carried.drop("messages.system_role")
            waiting.append(message["content"])
        else:
            kept.append(message)
        if waiting and "tool_calls" not in kept[-1]:
            _add_to_the_input(kept, "\n\n".join(waiting))
            waiting = []
    if waiting:
        _add_to_the_input(kept, "\n\n".join(waiting))
    return kept


def _add_to_the_input(messages: Messages, text: str) -> None:
    last = messages[-1]
    if last["role"] == "assistant":
        messages.append({"role": "user", "content": text})
    elif isinstance(last["content"], list):
        last["content"].append(text_part(text))
    else:
        last["content"] += f"\n\n{text}"
