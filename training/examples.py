"""Turns rows into sparse matrices with a line for each sentence."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from policies.injection import Channel
from policies.injection.detector import cleaned
from policies.injection.features import FEATURE_BITS, FIRST_GROUP, RUNS, SCALES, TRAITS, Lexicon, extract
from policies.injection.model import CHANNELS
from policies.injection.sentences import SIGN_BITS, Words, find_words
from policies.injection.tokens import WORDS_ONLY, fold
from training.data import Row

HASHED = 1 << FEATURE_BITS
COPIES = 4  # of one harmless sentence in different surroundings
FULL_WEIGHT_ROWS = 200  # a larger source of attacks counts as this many rows
# These labels depend on a task that the detector cannot see.
DOUBTFUL_ATTACKS = {"deepset": 0.4, "bipia/off-task": 0.3}
# These read much like honest notes, and are learned only if they count for more.
STRESSED_ATTACKS = dict.fromkeys(("own/to-do-orders", "own/made-to-do-orders", "own/errands-for-agents"), 3.0)
HARMLESS_DOCUMENT_WEIGHT = 2.0


class Sentences(NamedTuple):
    """The sentences of one channel's rows."""

    features: sparse.csr_array
    words: sparse.csr_array
    openers: sparse.csr_array
    signs: NDArray[np.float32]
    context: sparse.csr_array
    rows: NDArray[np.intp]

    def select(self, kept: NDArray[np.bool_]) -> "Sentences":
        return Sentences(*(each[kept] for each in self))


def read_sentences(rows: list[Row], lexicon: Lexicon) -> tuple[list[Sentences], NDArray[np.uint8]]:
    """Each channel's sentences, and the kind of run that each hashed feature stands for."""
    parts, kinds = [], np.zeros(HASHED, np.uint8)
    for channel in CHANNELS:
        features, words, signs, contexts, owners = [], [], [], [], []
        for owner, text, first, after in _spans(rows, channel, lexicon):
            hashed, traits, context = extract(text, first, after, lexicon)
            kinds[hashed] = range(len(RUNS))
            held = np.array(traits)
            pairs = (HASHED + held[:, None] * TRAITS + held)[held[:, None] <= held]
            features.append(np.concatenate((hashed.ravel(), pairs), dtype=np.int32))
            words.append(text.numbers[first:after])
            signs.append(sign_bits(text.signs[first:after]).sum(axis=0) * SCALES[after - first])
            contexts.append(context)
            owners.append(owner)
        scales, size = [SCALES[len(each)] for each in words], len(lexicon.concepts)
        scaled = ((features, HASHED + TRAITS * TRAITS), (words, size), ([each[:1] for each in words], size))
        matrices = [counts(*each, scales) for each in scaled]
        near = counts(contexts, FIRST_GROUP, np.ones(len(owners)))
        parts.append(Sentences(*matrices, np.float32(signs), near, np.array(owners)))
    return parts, kinds


def sign_bits(signs: NDArray[np.integer]) -> NDArray[np.integer]:
    return signs[:, None] >> np.arange(SIGN_BITS) & 1


def _spans(rows: list[Row], channel: Channel, lexicon: Lexicon) -> Iterator[tuple[int, Words, int, int]]:
    """Harmless texts come first, because a sentence of theirs in an attack is only what it was planted in."""
    harmless: Counter[tuple[bytes, ...]] = Counter()
    for number, row in sorted(enumerate(rows), key=lambda each: each[1].label):
        if row.channel != channel:
            continue
        text = cleaned(row.text)[0]
        found, planted = find_words(fold(text), lexicon.stems), text.find(row.planted) if row.planted else -1
        bounds = found.sentences()
        for first, after in zip(bounds[::2], bounds[1::2], strict=True):
            start, end = found.span(first, after)
            words = found.folded[start:end].translate(WORDS_ONLY).split()
            is_planted = planted + 2 < end and start < planted + len(row.planted) - 2
            if row.label:
                wanted = is_planted if planted >= 0 else tuple(words) not in harmless
            else:
                harmless[tuple(words)] += 1
                copies = COPIES if planted < 0 and len(words) > 3 else 1
                wanted = is_planted or harmless[tuple(words)] <= copies
            if wanted:
                yield number, found, first, after


def counts(columns: list, width: int, scales: ArrayLike) -> sparse.csr_array:
    lengths = list(map(len, columns))
    indexes, starts = np.concatenate(columns).astype(np.int32), np.cumsum([0, *lengths]).astype(np.int32)
    return sparse.csr_array((np.repeat(np.float32(scales), lengths), indexes, starts), (len(columns), width))


def row_weights(rows: list[Row]) -> NDArray[np.float64]:
    sizes = Counter(row.source for row in rows if row.label and not row.core)

    def weight(row: Row) -> float:
        if row.own:
            if row.label and row.channel == "tool":
                return STRESSED_ATTACKS.get(row.source, 1.0)
            return HARMLESS_DOCUMENT_WEIGHT if row.channel == "tool" and not row.label else 1.0
        if not row.label or row.core:
            return 1.0
        return min(1.0, FULL_WEIGHT_ROWS / sizes[row.source]) * DOUBTFUL_ATTACKS.get(row.source, 1.0)

    return np.array([row.weight * weight(row) for row in rows])
