"""Checks that an answer is JSON of the agreed shape. Nothing is repaired: a value is the model's, or it is refused."""

import re
from typing import NamedTuple

from policies.schemas import Schema, UnreadableJson, read_json

_OPENING_FENCE = re.compile(r"(`{3,}+|~{3,}+)[ \t]*+(?:json[c5]?+)?+", re.I)


class Verdict(NamedTuple):
    problems: list[str]
    start: int
    end: int
    """`text[start:end]` is the JSON, without any code fence around it."""


def check_answer(text: str, schema: Schema | None) -> Verdict:
    """With no schema, any JSON will do."""
    start, end = 0, len(text)
    try:
        try:
            value = read_json(text)
        except UnreadableJson:
            start, end = _inside_fence(text)
            value = read_json(text[start:end])
    except UnreadableJson as error:
        return Verdict([f"it is not valid JSON: {error}"], start, end)
    return Verdict(schema.problems(value) if schema else [], start, end)


def _inside_fence(text: str) -> tuple[int, int]:
    """From the first fence to the last. Two blocks then fail to parse, as they should: to pick one is to guess."""
    opening = _OPENING_FENCE.search(text)
    if not opening or (closing := text.rfind(opening[1])) < opening.end():
        return 0, len(text)
    inside = text[opening.end() : closing]
    start = closing - len(inside.lstrip())
    return start, start + len(inside.strip())
