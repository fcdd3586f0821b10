"""Cuts a tool result down to its useful part, and says what was cut. The same text always gives the same outcome."""

import json
import re
from decimal import Decimal
from typing import Any

from policies.context.html import is_html, page_text
from policies.context.sizes import BYTES_PER_TOKEN, head, size, tail
from policies.schemas import UnreadableJson, read_json

MIN_TOKENS = 100
EMPTY_RESULT = "[The tool returned an empty result.]"

_EMPTY_VALUES = ("[]", "{}", '""', "null", "None")
_NOTE_BYTES = 160
_MARKER_BYTES = 40
_FRAMES = re.compile(r'(?>(?:^[ \t]++(?:at \S|File ")[^\n]*+\n(?>(?:    (?!at |File ")[^\n]*+\n){0,4})){7,})', re.M)
_FRAME_START = re.compile(r'^(?=[ \t]++(?:at |File "))', re.M)
_ITEM_LIMITS = (200, 100, 50, 24, 12, 6, 3, 2)


def trim_result(text: str, max_tokens: int) -> str:
    """The text itself if it fits. Otherwise at most `max_tokens` of it, the note included."""
    if not text.strip():
        return EMPTY_RESULT
    if text.strip() in _EMPTY_VALUES:
        return f"{text.strip()}\n{EMPTY_RESULT}"
    original = size(text)
    if original <= max_tokens * BYTES_PER_TOKEN:
        return text
    room = max_tokens * BYTES_PER_TOKEN - _NOTE_BYTES
    text, steps = text.removeprefix("\ufeff"), []
    if shorter := _shorter_json(text, room):
        text, steps = shorter, ["long lists and strings in the JSON were shortened"]
    elif is_html(text):
        text, steps = page_text(text) or "[The page has no text.]", ["HTML was reduced to its text"]
    elif (folded := _FRAMES.sub(_outer_frames, text)) != text:
        text, steps = folded, ["inner stack frames were left out"]
    if size(text) > room:
        text = both_ends(text, room)
        steps.append("the middle was cut")
    return f"{text}\n[Trimmed from {original} bytes: {'; '.join(steps)}. Ask for a smaller part to see more.]"


def both_ends(text: str, limit: int) -> str:
    """At most `limit` bytes: how the text opens and how it ends, cut between lines or words where one is near."""
    if size(text) <= limit:
        return text
    room = limit - _MARKER_BYTES
    first, last = head(text, room * 3 // 5), tail(text, room * 2 // 5)
    for gap in "\n ":  # Half a number would read as another number.
        if (cut := first.rfind(gap)) > len(first) * 0.8:
            first = first[:cut]
            break
    for gap in "\n ":
        if 0 <= (cut := last.find(gap)) < len(last) * 0.2:
            last = last[cut + 1 :]
            break
    return f"{first}\n[… {size(text) - size(first) - size(last)} bytes cut …]\n{last}"


def _outer_frames(trace: re.Match[str]) -> str:
    frames = _FRAME_START.split(trace[0])[1:]
    return "".join([*frames[:3], f"  [… {len(frames) - 6} frames …]\n", *frames[-3:]])


def _shorter_json(text: str, room: int) -> str | None:
    """Still JSON, with as many items and as much of each string as fit. None if it is no JSON, or will not fit."""
    if not text.lstrip().startswith(("{", "[", '"')):
        return None
    try:
        document = read_json(text.strip())
    except UnreadableJson:
        return None
    pages: dict[str, str] = {}
    plans = [(len(text), room), *((items, max(room * items // 250, 80)) for items in _ITEM_LIMITS)]
    for items, length in plans:
        if size(shorter := _write(document, items, length, pages)) <= room:
            return shorter
    return None


def _write(value: Any, items: int, length: int, pages: dict[str, str]) -> str:
    if isinstance(value, str):
        if size(value) > length and is_html(value):
            value = pages[value] = pages.get(value) or page_text(value)
        return json.dumps(both_ends(value, length), ensure_ascii=False)
    if isinstance(value, list):
        if len(value) > items + 1:
            value = [*value[: items - 1], f"… {len(value) - items} more items …", value[-1]]
        return "[" + ",".join(_write(item, items, length, pages) for item in value) + "]"
    if isinstance(value, dict):
        fields = list(value.items())
        if len(fields) > (kept := max(items, 30)):
            fields = [*fields[:kept], ("…", f"{len(fields) - kept} more fields")]
        pairs = (f"{json.dumps(key, ensure_ascii=False)}:{_write(item, items, length, pages)}" for key, item in fields)
        return "{" + ",".join(pairs) + "}"
    return str(value) if isinstance(value, Decimal) else json.dumps(value)
