"""Finds where the objects of a JSON list end, in C if the install had a compiler."""

import json
import re
from collections.abc import Callable

__all__ = ["BEFORE_ENTRY", "End", "find_ends", "find_ends_in_python", "most_values"]

End = tuple[int, int]
"""The offset after an object, and a number that its values do not exceed. The C gives a closer one."""

BEFORE_ENTRY = re.compile(r"\s*+,?\s*+(?=\{)")
_scan = json.JSONDecoder(parse_int=len).raw_decode


def most_values(text: bytes) -> int:
    return len(text) - len(text.translate(None, b",[{"))


def find_ends_in_python(raw: bytes, start: int) -> list[End]:
    """Of the objects that follow, counted from `start`. They hold only if a parser accepts the text too."""
    text, ends, end = str(memoryview(raw)[start:], "latin-1"), [], 0
    while gap := BEFORE_ENTRY.match(text, end):
        end = _scan(text, gap.end())[1]
        ends.append((end, most_values(raw[start + gap.end() : start + end])))
    return ends


find_ends: Callable[[bytes, int], list[End]]
try:
    from gateway.dialects._entry_ends import find_ends
except ModuleNotFoundError:
    find_ends = find_ends_in_python
