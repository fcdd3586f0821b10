"""Where compatible servers put a model's reasoning, other than in a field of the message."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from gateway.dialects.document import Path, dig
from gateway.dialects.segments import objects, string
from gateway.dialects.translation.chat_to_messages import REASONING_FORMAT

PLAIN_FIELDS = ("reasoning_content", "reasoning")


class Nested(NamedTuple):
    name: str
    """The same for the pieces of one text."""
    text: str
    place: Path
    is_signed: bool = False


def nested_reasoning(message: dict[str, Any], is_delta: bool, is_translated: bool = False) -> Iterator[Nested]:
    """OpenRouter's details and LiteLLM's extra fields. Mostly they repeat one of the plain fields."""
    for position, detail in objects(message.get("reasoning_details")):
        number = detail.get("index") if is_delta else position
        # A provider's signature may follow in a later piece. A translation writes each detail whole.
        is_signed = bool(detail.get("signature")) or (detail.get("format") == REASONING_FORMAT and not is_translated)
        for field in ("summary", "text"):
            if text := string(detail.get(field)):
                place = ("reasoning_details", position, field)
                yield Nested(f"{field} {number}", text, place, is_signed and field == "text")
    for field in PLAIN_FIELDS:
        if text := string(dig(message, "provider_specific_fields", field)):
            yield Nested(f"extra {field}", text, ("provider_specific_fields", field))


def texts_in_blocks(content: list[Any]) -> Iterator[tuple[Literal["reasoning", "text"], Any, Path, bool]]:
    """Each with its place, and whether it is signed. Mistral and Databricks send reasoning as blocks within a block."""
    for position, block in objects(content):
        for holder in ("thinking", "summary"):
            for index, thought in objects(block.get(holder)):
                yield "reasoning", thought.get("text"), (position, holder, index, "text"), "signature" in thought
        yield "text", block.get("text"), (position, "text"), False
