"""Checks that an answer is JSON of the agreed shape. Nothing is repaired: a value is the model's, or it is refused."""

import re
from collections.abc import Iterable
from itertools import islice

import jiter

from policies.schemas import Schema, UnreadableJson, read_json

OPENING_FENCE = re.compile(r"(`{3,}+|~{3,}+)[ \t]*+(?>json[c5]?+|[a-z][\w-]*+(?=\s++[{[])|)", re.I)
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


def repeats(opening: str, text: str) -> bool | None:
    """Whether the text begins with the opening, whatever the spacing. None while it is too short to tell."""
    opening, text = "".join(opening.split()), "".join(text.split())
    return None if len(text) < len(opening) and opening.startswith(text) else bool(opening) and text.startswith(opening)


def repeated_length(opening: str, answer: str) -> int:
    """How much of a valid answer the opening can stand for, with no change to its value."""
    if not repeats(opening, answer):
        return 0
    last = next(islice(_NOT_A_SPACE.finditer(answer), len("".join(opening.split())) - 1, None)).end()
    for end in (last, last + len(opening) - len(opening.rstrip())):  # inside a string, a space counts
        if not check_answer(joined := opening + answer[end:]) and read_json(joined) == read_json(answer):
            return end
    return 0


def strip_fence(text: str, prefill: str = "") -> tuple[int, int]:
    """The range from the first code fence to the last, or the whole text if it has none or is JSON as it stands.

    Two blocks then fail to parse, as they should: to pick one is to guess.
    """
    opening = OPENING_FENCE.search(text)
    if not opening or (closing := text.rfind(opening[1])) < opening.end() or not check_answer(text):
        return 0, len(text)
    if prefill and (not check_answer(prefill + text) or is_unfinished_json(prefill + text)):  # the fence is in a string
        return 0, len(text)
    inside = text[opening.end() : closing]
    start = closing - len(inside.lstrip())
    return start, start + len(inside.strip())
