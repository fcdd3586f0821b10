"""Checks that an answer is JSON of the agreed shape. Nothing is repaired: a value is the model's, or it is refused."""

import re
from collections.abc import Iterable

import jiter

from policies.schemas import Schema, UnreadableJson, read_json

_OPENING_FENCE = re.compile(r"(`{3,}+|~{3,}+)[ \t]*+(?>json[c5]?+|[a-z][\w-]*+(?=\s++[{[])|)", re.I)
_NOT_A_SPACE = re.compile(r"\S")


def check_answer(text: str, schemas: Iterable[Schema] = ()) -> list[str]:
    """What is wrong with the answer. With no schema, any JSON will do."""
    try:
        value = read_json(text)
    except UnreadableJson as error:
        return [f"it is not valid JSON: {error}"]
    return [problem for schema in schemas for problem in schema.problems(value)]


def is_unfinished_json(text: str) -> bool:
    try:
        jiter.from_json(text.encode(errors="replace"))
    except ValueError as error:
        return str(error).startswith("EOF")
    return False


def repeated_length(opening: str, answer: str) -> int:
    """How much of the answer repeats all of the opening, whatever the spacing. Zero if it begins otherwise."""
    end, written = 0, _NOT_A_SPACE.finditer(answer)
    for character in _NOT_A_SPACE.finditer(opening):
        if (found := next(written, None)) is None or found[0] != character[0]:
            return 0
        end = found.end()
    return end


def strip_fence(text: str) -> tuple[int, int]:
    """The range from the first code fence to the last, or the whole text if it has none or is JSON as it stands.

    Two blocks then fail to parse, as they should: to pick one is to guess.
    """
    opening = _OPENING_FENCE.search(text)
    if not opening or (closing := text.rfind(opening[1])) < opening.end() or not check_answer(text):
        return 0, len(text)
    inside = text[opening.end() : closing]
    start = closing - len(inside.lstrip())
    return start, start + len(inside.strip())
