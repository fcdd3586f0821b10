"""Finds a long verbatim run of the system prompt in a reply."""

import string
from functools import lru_cache

LEAST_RUN = 100
"""Letters and digits, which is about twenty words."""

# The strides have no common factor, so any run of _BLOCK + 19 * 4 letters holds a block that both sides sample.
_BLOCK, _PROMPT_STRIDE, _REPLY_STRIDE = 24, 19, 4

_LONGEST_REMEMBERED = 100_000

_LOWER = bytes.maketrans(string.ascii_uppercase.encode(), string.ascii_lowercase.encode())
# Without UTF-8's lead bytes, a Cyrillic or accented letter counts once, like any other.
_IGNORED = bytes(code for code in range(256) if code >= 0xC0 or (code < 0x80 and not chr(code).isalnum()))


def repeats_prompt(reply: str, prompt: str, least: int = LEAST_RUN) -> bool:
    """Spacing, punctuation and Markdown do not count, so a quoted or rewrapped prompt is found too."""
    said = _letters(reply)
    if len(said) < least:
        return False
    told, places, heads = _remembered_index(prompt) if len(prompt) <= _LONGEST_REMEMBERED else _index(prompt)
    if heads.isdisjoint(_in_eights(said)) and heads.isdisjoint(_in_eights(said[_REPLY_STRIDE:])):
        return False
    for here in range(0, len(said) - _BLOCK + 1, _REPLY_STRIDE):
        there = places.get(said[here : here + _BLOCK])
        if there is not None:
            back = min(here, there, least)
            run = _shared_start(said[here : here + least], told[there : there + least])
            if run + _shared_start(said[here - back : here][::-1], told[there - back : there][::-1]) >= least:
                return True
    return False


def _index(prompt: str) -> tuple[bytes, dict[bytes, int], set[int]]:
    """The prompt's letters, the places of its sampled blocks, and how those blocks begin."""
    told = _letters(prompt)
    places = {told[at : at + _BLOCK]: at for at in range(0, len(told) - _BLOCK + 1, _PROMPT_STRIDE)}
    return told, places, set(_in_eights(b"".join(places))[:: _BLOCK // 8])


def _in_eights(letters: bytes) -> memoryview:
    """As numbers, which a set looks up with no loop in Python."""
    return memoryview(letters)[: len(letters) // 8 * 8].cast("Q")


_remembered_index = lru_cache(maxsize=32)(_index)  # an agent sends the same prompt with every step


def _letters(text: str) -> bytes:
    text = text.replace("\\n", " ")  # as line breaks are written inside JSON
    return text.encode(errors="replace").translate(_LOWER, _IGNORED)


def _shared_start(one: bytes, other: bytes) -> int:
    length = min(len(one), len(other))
    difference = int.from_bytes(one[:length]) ^ int.from_bytes(other[:length])
    return length - (difference.bit_length() + 7) // 8
