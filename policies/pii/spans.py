"""What a detector reports, and the contract that lets every detector work on a stream."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

PATTERN_TYPES = ("EMAIL", "PHONE", "CREDIT_CARD", "IBAN", "SSN", "IP", "MAC", "GOV_ID", "SECRET")
MODEL_TYPES = ("PERSON", "ADDRESS", "LOCATION", "ORG")

# Scripts that put spaces between words. In the others a value may touch the text around it.
LETTERS = "A-Za-zÀ-ÖØ-öø-ɏͰ-ӿ"
WORD = f"0-9_{LETTERS}"

END = "\0"
"""Follows a finished text. No value includes it, so every reader comes to a decision."""


class Span(NamedTuple):
    """A value in a text. Offsets count code points of the text as given; `value` has JSON escapes resolved."""

    start: int
    end: int
    type: str
    value: str


Hit = tuple[int, int, str]
"""Start, end and type. An empty type means that the text ends too early to tell."""


def undecided(start: int) -> Hit:
    return start, start, ""


Anchors = Callable[[str, int], Iterable[re.Match[str]]]
Read = Callable[[str, str, re.Match[str]], Hit | None]


class Detector(NamedTuple):
    """Cheap searches that mark places worth a look, and the function that looks.

    `anchors(lower, start)` runs on lower-cased text. `read(text, lower, match)` looks at most 128 characters back, and
    answers `undecided` if what it needs to see runs into the end of the text. So its answer depends on the place alone,
    which is why a stream gives the same spans however it is cut.
    """

    sign: re.Pattern[str]
    """Found in the lower-cased word of every anchor. Short text without it is not searched."""
    searches: dict[str, Anchors]
    """By clue: an RE2 pattern that is found near each of their anchors, once all but ASCII has become `?`."""
    read: Read


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())
