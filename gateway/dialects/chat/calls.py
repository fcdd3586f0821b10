"""Tells a stream's tool calls apart where a server gives them all one index, or none."""

from typing import Any, Protocol

from gateway.dialects import exact_json
from gateway.dialects.document import dig
from gateway.dialects.segments import string


class CallSoFar(Protocol):
    @property
    def call_id(self) -> str: ...
    @property
    def text(self) -> str: ...


def starts_another(delta: dict[str, Any], current: CallSoFar) -> bool:
    """A new id shows it. Gemini may send no id, so a named object after a whole one shows it too."""
    if not dig(delta, "function", "name"):
        return False
    if call_id := string(delta.get("id")):
        return current.call_id not in ("", call_id)
    return _is_whole_object(string(dig(delta, "function", "arguments"))) and _is_whole_object(current.text)


def _is_whole_object(text: str) -> bool:
    try:
        return text.rstrip().endswith("}") and isinstance(exact_json.loads_reply(exact_json.encode(text)), dict)
    except ValueError:
        return False
