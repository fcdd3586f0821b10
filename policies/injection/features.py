"""What the model sees of a sentence.

A lexicon puts words of several languages into concepts (*disregard*, *забудь* and *vergiss* are one) and concepts
into groups, which is what carries the model to wording that it has never seen. A sentence is described by its word
stems, its short runs of concepts and of groups, and the set of those that it holds.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from policies.injection.tokens import MAX_SENTENCE_WORDS, Tokens

FIRST_GROUP = 158  # marks, then concepts, stand before it; 0 is an unknown word
GROUPS = 29  # each has a second place, for a word that stands where a command would
CONCEPTS = FIRST_GROUP + 2 * GROUPS
FEATURE_BITS = 19
LEXICON_BITS = 21
CONTEXT_SENTENCES = 3  # on each side

Floats = NDArray[np.float32]

# Four words, oldest first, are read as one integer; each mask keeps one kind of run.
_CONCEPT_RUNS = ("......mc", ".....c.c", "....mc.c", "...c...c", "...c.c.c")  # a mark and a concept for each word
_GROUP_RUNS = ("......gg", ".....g.g", "....g..g", "...g...g", ".....ggg", "....g.gg")  # eight words, a byte each
KINDS = 2 + len(_CONCEPT_RUNS) + len(_GROUP_RUNS)


def _masks(runs: tuple[str, ...]) -> NDArray[np.uint64]:
    return np.array([[sum(255 << 8 * at for at, kept in enumerate(run) if kept != ".")] for run in runs], np.uint64)


_CONCEPT_MASKS, _GROUP_MASKS = _masks(_CONCEPT_RUNS), _masks(_GROUP_RUNS)
_ODD = 0x9E3779B97F4A7C15
_KIND_MULTIPLIERS = np.array([[pow(_ODD, kind + 2, 1 << 64)] for kind in range(KINDS)], np.uint64)
_WORD_MULTIPLIER = np.array(_ODD, np.uint64)
_STEM = np.array((1 << 40) - 1, np.uint64)
_LEXICON_SHIFT = np.array(64 - LEXICON_BITS, np.uint64)
_FEATURE_SHIFT = np.array(64 - FEATURE_BITS, np.uint64)
_SCALES = (np.maximum(np.arange(MAX_SENTENCE_WORDS + 1), 6) / 6).astype(np.float32) ** -0.5


class Lexicon(NamedTuple):
    concepts: NDArray[np.uint8]
    """By `lexicon_slots`."""
    groups: NDArray[np.uint8]
    """By concept."""
    commands: NDArray[np.uint8]
    """By a word's mark times 256 plus the concept before it: `GROUPS` where a command may stand, else 0."""
    labels: NDArray[np.uint8]
    """Indexed likewise: the concept before the word, if that is a label such as "TODO:", else 0."""


class Features(NamedTuple):
    hashed: NDArray[np.int64]
    """Indexes into the weights: a row for each kind of feature, a column for each word."""
    present: Floats
    """A row for each sentence, with 1 for each concept, group and mark in it."""
    scales: Floats
    """Less than 1 for a long sentence, which would otherwise gather a high score by chance."""


def lexicon_slots(tokens: Tokens) -> NDArray[np.int64]:
    """Three places to look each word up, best first: the word, its first eight letters, its ending."""
    slots = np.empty((3, len(tokens.keys)), np.uint64)
    slots[2] = tokens.endings
    np.multiply(tokens.keys, _WORD_MULTIPLIER, out=slots[1])
    np.add(slots[1], slots[2], out=slots[0])
    slots *= _WORD_MULTIPLIER
    slots >>= _LEXICON_SHIFT
    return slots.view(np.int64)


def concepts_of(tokens: Tokens, lexicon: Lexicon) -> NDArray[np.uint8]:
    by_word, by_start, by_ending = lexicon.concepts.take(lexicon_slots(tokens))
    concepts: NDArray[np.uint8] = np.where(by_word, by_word, np.where(by_start, by_start, by_ending))
    return concepts


def extract(tokens: Tokens, lexicon: Lexicon) -> Features:
    count = len(tokens.keys)
    concepts = concepts_of(tokens, lexicon)
    sequence = np.zeros(2 * count + 6, np.uint8)
    sequence[6::2], sequence[7::2] = tokens.marks, concepts
    coarse = np.zeros(count + 7, np.uint8)
    places = sequence[5:-1].view("<u2").astype(np.intp)
    groups = np.add(lexicon.groups.take(concepts), lexicon.commands.take(places), out=coarse[7:])

    hashed = np.empty((KINDS, count), np.uint64)
    stems, stem_pairs = hashed[0], hashed[1]
    np.bitwise_and(tokens.keys, _STEM, out=stems)
    stem_pairs[0] = 0
    np.add(stems[:-1] * _WORD_MULTIPLIER, stems[1:], out=stem_pairs[1:])
    np.bitwise_and(_windows(sequence, count, 2), _CONCEPT_MASKS, out=hashed[2 : -len(_GROUP_RUNS)])
    np.bitwise_and(_windows(coarse, count, 1), _GROUP_MASKS, out=hashed[-len(_GROUP_RUNS) :])
    hashed *= _KIND_MULTIPLIERS
    hashed >>= _FEATURE_SHIFT

    present = np.zeros(len(tokens.openings) * CONCEPTS, np.float32)
    labels = lexicon.labels.take(places)  # a label ends a sentence of its own, but says most about the next
    held = np.concatenate((concepts, groups, tokens.marks, np.maximum(tokens.closings, labels)))
    present[tokens.sentences * CONCEPTS + held.reshape(-1, count)] = 1
    scales = _SCALES.take(np.bincount(tokens.sentences))
    return Features(hashed.view(np.int64), present.reshape(-1, CONCEPTS), scales)


def _windows(data: NDArray[np.uint8], count: int, step: int) -> NDArray[np.uint64]:
    return np.ndarray(count, "<u8", data.data, strides=(step,)).copy()


def surroundings(present: Floats) -> Floats:
    """For each sentence, the concepts in it or near it."""
    near = present.copy()
    for distance in range(1, min(CONTEXT_SENTENCES + 1, len(present))):
        np.maximum(near[distance:], present[:-distance], out=near[distance:])
        np.maximum(near[:-distance], present[distance:], out=near[:-distance])
    return near
