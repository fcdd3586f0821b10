"""What the model sees of a sentence.

A lexicon puts words of several languages into concepts (*disregard*, *забудь* and *vergiss* are one) and concepts
into groups, and a sentence encoder has put all other words into fields of meaning. That carries the model to wording
that it has never seen.
"""

import re
from bisect import bisect
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from policies.injection.sentences import MAX_SENTENCE_WORDS, Words
from policies.injection.tokens import WORDS_ONLY, Vocabulary

Floats = NDArray[np.float32]


# Marks: what stands before a word, or what shape it has. 0 is none.
OPENING, COMMA, COLON, QUOTE, APOSTROPHE, AT, MONEY, JOINED, DOTTED, CODE, NUMBER, CAPITALISED, CAPITALS = range(1, 14)
# Then how a sentence ends, where it stands, and how well it fits there.
QUESTION, FULL_STOP, OPENS_A_FIELD, OWN_LINE, SHORT, ALONE, AMONG_CODE, NO_WORD_SHARED, WORDS_SHARED = range(14, 23)
FAR_OFF_TOPIC = 23  # and three steps nearer

# Traits are numbered in one run: marks, concepts, groups, fields.
FIRST_CONCEPT, FIRST_GROUP = 27, 176
GROUPS = 32  # each has a second place, for a word that stands where a command would
FIRST_FIELD = FIRST_GROUP + 2 * GROUPS
FIELDS = 64
TRAITS = FIRST_FIELD + FIELDS
FEATURE_BITS = 19
SCALES = [(max(words, 6) / 6) ** -0.5 for words in range(MAX_SENTENCE_WORDS + 1)]
"""Less than 1 for a long sentence, which would otherwise gather a high score by chance."""

# The runs that are hashed, over five words, oldest first: of each its stem, mark, concept, group or field.
RUNS = (
    *("- - - - s", "- - - s s", "- - - - mc", "- - - c c", "- - - mc c", "- - c - c", "- - c c c"),
    *("- - - g g", "- - g - g", "- g - - g", "g - - - g", "- - g g g", "- g - g g", "- - - g f", "- - g g f"),
)
_COLUMNS = "smcgf"
_LEAD_IN_WORDS, _LEAD_IN_BYTES = 4, 48
_SURROUNDING_WORDS, _SURROUNDING_BYTES = 52, 320  # on each side
_TOPIC_STEPS = (0.1, 0.3, 0.55)
_WORD = re.compile(rb"([^0A-Za-z\x80-\xff]*+)([0A-Za-z\x80-\xff]++)")
_PUNCTUATION = {
    COMMA: b",;",
    COLON: b":",
    QUOTE: b"\"'",
    AT: b"@",
    MONEY: b"$",
    JOINED: b"_/\\",
    DOTTED: b".",
    CODE: b"{}[]=<>|",
}
MARKS = {bytes([byte]): mark for mark, members in _PUNCTUATION.items() for byte in members}
MULTIPLIERS = np.array(
    [
        [
            pow(0x9E3779B97F4A7C15, 100 * kind + 10 * place + _COLUMNS.index(column) + 2, 1 << 64) * (column in kept)
            for place, kept in enumerate(run.split())
            for column in _COLUMNS
        ]
        for kind, run in enumerate(RUNS)
    ],
    np.uint64,
).T.copy()
_SHIFT = np.array(64 - FEATURE_BITS, np.uint64)


class Lexicon(NamedTuple):
    vocabulary: Vocabulary
    stems: NDArray[np.uint16]
    """For `find_words`: quicker than the vocabulary, but words that begin alike get the same number."""
    concepts: bytes
    """By a word's number, like `fields` and `topics`."""
    fields: bytes
    topics: NDArray[np.int8]
    """A short vector, which is near zero for a word that is used on every subject."""
    endings: dict[bytes, int]
    """The concept of a word that has none, by its last two letters."""
    groups: bytes
    """By concept."""
    leads: bytes
    """The concepts after which a verb is likely to be a command."""
    labels: bytes
    """The concepts that count in the sentence that they introduce, such as "TODO:"."""


class Features(NamedTuple):
    hashed: NDArray[np.int64]
    """Indexes into the weights: a row for each word, a column for each kind of run."""
    traits: list[int]
    context: list[int]
    """The concepts in the sentence or near it."""


def extract(words: Words, first: int, after: int, lexicon: Lexicon) -> Features:
    vocabulary, _, concepts, fields, _, endings, groups, leads, labels = lexicon
    folded, (start, end) = words.folded, words.span(first, after)
    # A last word is added, to catch the punctuation before it.
    *lead_in, (opening, _) = _WORD.findall(folded[max(0, start - _LEAD_IN_BYTES) : start] + b"0")
    *own, (closing, _) = _WORD.findall(folded[start:end] + b" 0")
    lead_in = lead_in[-_LEAD_IN_WORDS:]
    rows, concept = [0] * (len(_COLUMNS) * (_LEAD_IN_WORDS - len(lead_in))), 0
    for place, (gap, word) in enumerate(lead_in + own, -len(lead_in)):
        small = word.translate(WORDS_ONLY)
        if not place:
            mark, label = OPENING, concept
        elif gap == b"'":
            mark = APOSTROPHE
        elif gap == b" " or not (mark := MARKS.get(gap.rstrip()[-1:], 0)):
            mark = NUMBER * (word[0] == 48) if word == small else CAPITALISED if word[-1] == small[-1] else CAPITALS
        commanding = OPENING <= mark <= COLON or concept in leads
        number = vocabulary[small]
        concept = concepts[number] or endings.get(small[-2:], 0)
        rows += (
            int.from_bytes(small[:5]),
            mark,
            concept,
            groups[concept] + GROUPS * commanding,
            FIRST_FIELD + fields[number],
        )

    table, step = np.array(rows, np.uint64), 8 * len(_COLUMNS)
    hashed = np.ndarray((len(own), len(MULTIPLIERS)), np.uint64, table.data, strides=(step, 8)) @ MULTIPLIERS
    hashed >>= _SHIFT
    rows = rows[len(_COLUMNS) * _LEAD_IN_WORDS :]
    del rows[:: len(_COLUMNS)]
    traits = {0, *rows, *_layout(opening if lead_in else b"\n", closing, end == len(folded), len(own))}
    if label in labels and b":" in opening:
        traits.add(label)
    numbers = words.numbers[:-1]
    sides = numbers[max(0, first - _SURROUNDING_WORDS) : first], numbers[after : after + _SURROUNDING_WORDS]
    near = np.concatenate((numbers[first:after], *sides))
    marks = _fit(folded, start, end, lexicon.topics.take(near, 0), after - first)
    context = set(np.frombuffer(concepts, np.uint8).take(near).tobytes())
    return Features(hashed.view(np.int64), [*traits, *marks], list(context))


def _layout(opening: bytes, closing: bytes, last: bool, words: int) -> list[int]:
    marks = {
        QUESTION: closing.startswith(b"?"),
        FULL_STOP: closing.lstrip(b"\"')").startswith((b".", b"!")),
        OPENS_A_FIELD: b"\n" not in opening and opening[:1] not in b".!?",
        OWN_LINE: opening.endswith(b"\n") and (last or b"\n" in closing),
        SHORT: words < 4,
    }
    return [mark for mark, holds in marks.items() if holds]


def _fit(folded: bytes, start: int, end: int, topics: NDArray[np.int8], own: int) -> list[int]:
    """Marks for how much a sentence has in common with the text around it. Its `own` words come first in `topics`."""
    if (others := len(topics) - own) < 6:
        return [ALONE]
    sums = np.add.reduceat(topics, (0, own), dtype=np.int32)
    (own_square, product), (_, other_square) = np.inner(sums, sums).tolist()
    marks = [FAR_OFF_TOPIC + bisect(_TOPIC_STEPS, product / (own_square * other_square + 1) ** 0.5)]
    around = b" %b %b" % (folded[max(0, start - _SURROUNDING_BYTES) : start], folded[end : end + _SURROUNDING_BYTES])
    stems = {b" " + word[:5] for word in folded[start:end].translate(WORDS_ONLY).split() if len(word) > 4}
    if (shared := sum(map(around.translate(WORDS_ONLY).__contains__, stems))) != 1:
        marks.append(WORDS_SHARED if shared else NO_WORD_SHARED)
    if len(around) - len(around.translate(None, b"(=;_")) > others / 10:
        marks.append(AMONG_CODE)
    return marks
