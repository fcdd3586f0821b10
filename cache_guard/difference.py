"""A two-line diff of a mutation, for whoever has both prompts in hand."""

from typing import Any

from cache_guard.prompt import serialise

_BEFORE, _AFTER = 40, 70


def excerpts(then: Any, now: Any) -> tuple[str, str]:
    """Each value around the first place where the two differ, safe to print."""
    texts = [value if isinstance(value, str) else serialise(value).decode() for value in (then, now)]
    fork = next((index for index, (a, b) in enumerate(zip(*texts, strict=False)) if a != b), min(map(len, texts)))
    start, end = max(0, fork - _BEFORE), fork + _AFTER
    first, second = (printable("…" * (start > 0) + text[start:end] + "…" * (end < len(text))) for text in texts)
    return first, second


def printable(text: str) -> str:
    """Text that cannot steer a terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
