"""The learned model: a sieve of word weights picks the few sentences worth reading, and a linear model reads them."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from policies.injection.features import SCALES, Floats, Lexicon, extract
from policies.injection.tokens import MAX_SENTENCE_WORDS, Vocabulary, fold, sentences
from policies.injection.verdict import Channel

FORMAT_VERSION = 3
BUNDLED = Path(__file__).with_name("model.npz")
CHANNELS: tuple[Channel, ...] = ("user", "tool")
MAX_CONTEXT = 3.0  # so that harmless padding cannot hide a plain attack
SIEVE_STEPS = 8  # to one unit of log-odds: the sieve's weights are small integers
_SIEVED_OUT = -6.0  # the log-odds of a sentence that the sieve only just held back
_NO_WORDS = -20.0
_CROWD = 16  # beyond so many sentences to read, short neighbours are read as one, which bounds the cost of a KB
_CROWDED_BYTES = 2 * MAX_SENTENCE_WORDS
_A_REAL_WORD = re.compile(rb"[A-Za-z\x80-\xff]{3}")  # a hex dump has none, and its repeats would add up to a score

Arrays = Mapping[str, NDArray[Any]]


class Sentence(NamedTuple):
    log_odds: float
    """Shifted so that the default threshold is at zero."""
    start: int
    end: int


class _Sieve(NamedTuple):
    words: list[int]
    openers: list[int]
    """What a word adds when it is the first of its sentence."""
    bars: list[int]
    """What a sentence must reach, by its length."""


class _Weights(NamedTuple):
    hashed: Floats
    pairs: Floats
    context: Floats
    bias: Floats


class Model:
    def __init__(self, arrays: Arrays) -> None:
        """`training.fit` makes the arrays. Those of the sieve and the weights have a row for each channel."""
        self._lexicon = Lexicon(
            Vocabulary(arrays["vocabulary"].tobytes().split(), arrays["numbers"].tolist()),
            topics=arrays["topics"],
            endings=dict(zip(arrays["endings"].tolist(), arrays["ending_concepts"].tolist(), strict=True)),
            **{name: arrays[name].tobytes() for name in ("concepts", "fields", "groups", "leads", "labels")},
        )
        sieves = map(_Sieve, *(arrays[f"sieve_{name}"].tolist() for name in _Sieve._fields))
        weights = map(_Weights, *(arrays[name].astype(np.float32) for name in _Weights._fields))
        self._channels = dict(zip(CHANNELS, zip(sieves, weights, strict=True), strict=True))

    @classmethod
    def load(cls, path: Path = BUNDLED) -> "Model":
        with np.load(path) as stored:
            if stored["version"] != FORMAT_VERSION:
                raise ValueError(f"{path} has format {stored['version']}; this version reads {FORMAT_VERSION}")
            return cls(stored)

    def worst_sentence(self, text: str, channel: Channel) -> Sentence:
        folded = fold(text)
        (by_word, openers, bars), weights = self._channels[channel]
        number, weight = self._lexicon.vocabulary.__getitem__, by_word.__getitem__
        margins = [
            (sum(map(weight, map(number, words))) + openers[number(words[0])] - bars[len(words)], start, end)
            for start, end, words in sentences(folded)
        ]
        if not margins:
            return Sentence(_NO_WORDS, 0, 0)
        margin, start, end = max(margins)
        if margin < 0:
            return Sentence(_SIEVED_OUT + margin / SIEVE_STEPS / 4, start, end)
        spans: list[tuple[int, int]] = []
        for margin, start, end in margins:
            if margin >= 0:
                if len(spans) > _CROWD and end - spans[-1][0] < _CROWDED_BYTES:
                    start = spans.pop()[0]
                spans.append((start, end))
        return max(Sentence(max(self._read(folded, *span, weights), _SIEVED_OUT), *span) for span in spans)

    def _read(self, folded: bytes, start: int, end: int, weights: _Weights) -> float:
        if not _A_REAL_WORD.search(folded, start, end):
            return _SIEVED_OUT
        numbers, hashed, traits, context = extract(folded, start, end, self._lexicon)
        held = np.array(traits)
        pairs = weights.pairs.take(held, axis=0).take(held, axis=1)
        own = float(weights.hashed.take(hashed).sum() + pairs.sum())
        around = MAX_CONTEXT * math.tanh(weights.context.take(context).sum() / MAX_CONTEXT)
        return float(own * SCALES[len(numbers)] + around + float(weights.bias))
