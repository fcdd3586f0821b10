"""The learned model: a sieve picks the few sentences worth reading, and a linear model reads them."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from policies.injection.features import SCALES, Floats, Lexicon, extract
from policies.injection.sentences import Words, find_words
from policies.injection.sieve import Sieve
from policies.injection.tokens import Vocabulary, fold
from policies.injection.verdict import Channel

FORMAT_VERSION = 4
BUNDLED = Path(__file__).with_name("model.npz")
CHANNELS: tuple[Channel, ...] = ("user", "tool")
MAX_CONTEXT = 3.0  # so that harmless padding cannot hide a plain attack
_SIEVED_OUT = -6.0  # the log-odds of a sentence that the sieve only just held back
_SIEVE_SHARE = 0.25  # of its margin, which is a second opinion
_NO_WORDS = -20.0
_CROWD = 16  # beyond so many sentences to read, short neighbours are read as one, which bounds the cost of a KB
_CROWDED_WORDS = 16
# Unfamiliar words can outweigh anything in the sieve's sums, so it has no say on the plainest attacks: sentences with
# the concept of a pair's first word and the group of its second.
_ALWAYS_READ: Mapping[Channel, tuple[str, ...]] = {
    "user": ("ignore rules",),
    "tool": ("ignore rules", "please send", "please grant"),
}
_OPENING_NO_PAIR = bytes(range(0, 256, 16))  # the roles that have no low bit
_A_REAL_WORD = re.compile(rb"[A-Za-z\x80-\xff]{3}")  # a hex dump has none, and its repeats would add up to a score

Arrays = Mapping[str, NDArray[Any]]


class Sentence(NamedTuple):
    log_odds: float
    """Shifted so that the default threshold is at zero."""
    start: int
    end: int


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
            stems=arrays["stems"],
            topics=arrays["topics"],
            endings=dict(zip(arrays["endings"].tolist(), arrays["ending_concepts"].tolist(), strict=True)),
            **{name: arrays[name].tobytes() for name in ("concepts", "fields", "groups", "leads", "labels")},
        )
        self._roles = {channel: self._find_roles(arrays, pairs) for channel, pairs in _ALWAYS_READ.items()}
        sieves = map(Sieve.unpack, *(arrays[f"sieve_{name}"] for name in Sieve._fields))
        weights = map(_Weights, *(arrays[name].astype(np.float32) for name in _Weights._fields))
        self._channels = dict(zip(CHANNELS, zip(sieves, weights, strict=True), strict=True))

    @classmethod
    def load(cls, path: Path = BUNDLED) -> Self:
        with np.load(path) as stored:
            if stored["version"] != FORMAT_VERSION:
                raise ValueError(f"{path} has format {stored['version']}; this version reads {FORMAT_VERSION}")
            return cls(stored)

    def worst_sentence(self, text: str, channel: Channel) -> Sentence:
        words = find_words(fold(text), self._lexicon.stems)
        if not (bounds := words.sentences()):
            return Sentence(_NO_WORDS, 0, 0)
        sieve, weights = self._channels[channel]
        margins = sieve.margins(words, np.array(bounds))
        _pass_pairs(self._roles[channel].take(words.numbers), bounds, margins)
        nearest = int(margins.argmax())
        if (margin := margins.item(nearest)) < 0:
            return Sentence(_SIEVED_OUT + margin / 4, *words.span(*bounds[2 * nearest : 2 * nearest + 2]))
        passed: list[tuple[int, int, float]] = []
        for index in (margins >= 0).nonzero()[0].tolist():
            first, after, margin = *bounds[2 * index : 2 * index + 2], margins.item(index)
            if len(passed) > _CROWD and after - passed[-1][0] <= _CROWDED_WORDS:
                first, _, earlier = passed.pop()
                margin = max(margin, earlier)
            passed.append((first, after, margin))
        return max(self._read(words, *each, weights) for each in passed)

    def _find_roles(self, arrays: Arrays, pairs: tuple[str, ...]) -> NDArray[np.uint8]:
        """For each word, a low bit for each pair that it can open, and a high bit for each that it can complete."""
        concepts, groups = arrays["concepts"], arrays["groups"]
        roles = np.zeros(len(groups), np.uint8)
        for bit, pair in enumerate(pairs):
            first, second = concepts[[self._lexicon.vocabulary[word] for word in pair.encode().split()]]
            roles[first] |= 1 << bit
            roles[groups == groups[second]] |= 16 << bit
        return roles.take(concepts)

    def _read(self, words: Words, first: int, after: int, margin: float, weights: _Weights) -> Sentence:
        span = words.span(first, after)
        if not _A_REAL_WORD.search(words.folded, *span):
            return Sentence(_SIEVED_OUT, *span)
        hashed, traits, context = extract(words, first, after, self._lexicon)
        held = np.array(traits)
        pairs = weights.pairs.take(held, axis=0).take(held, axis=1)
        own = float(weights.hashed.take(hashed).sum() + pairs.sum()) + _SIEVE_SHARE * margin
        around = MAX_CONTEXT * math.tanh(weights.context.take(context).sum() / MAX_CONTEXT)
        return Sentence(max(own * SCALES[after - first] + around + float(weights.bias), _SIEVED_OUT), *span)


def _pass_pairs(roles: NDArray[np.uint8], bounds: list[int], margins: Floats) -> None:
    if roles.tobytes().translate(None, _OPENING_NO_PAIR):  # most texts have no such word
        held = np.bitwise_or.reduceat(roles, bounds)[::2]
        np.maximum(margins, 0, out=margins, where=held & (held >> 4) > 0)
