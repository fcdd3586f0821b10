"""A tiny network over sums of word weights. It picks the few sentences that are worth reading."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from policies.injection.features import Floats
from policies.injection.sentences import Words


class Sieve(NamedTuple):
    """The first four have a column for each hidden unit."""

    words: NDArray[np.int16]
    """By a word's number."""
    signs: NDArray[np.int16]
    """By a set of signs."""
    openers: NDArray[np.int16]
    """What a word adds when it is the first of its sentence."""
    floors: NDArray[np.int16]
    """By a sentence's length, like `bars`."""
    outputs: Floats
    bars: Floats

    @classmethod
    def unpack(cls, *stored: NDArray[Any]) -> "Sieve":
        """`signs` is stored with a line for each single sign."""
        sieve = cls(*stored)
        by_set = np.zeros_like(sieve.signs[:1])
        for weights in sieve.signs:
            by_set = np.concatenate((by_set, by_set + weights))
        return sieve._replace(signs=by_set)

    def margins(self, words: Words, bounds: NDArray[np.intp]) -> Floats:
        """By how much each sentence passes, in log-odds. It is negative for one that is held back."""
        firsts = bounds[::2]
        lengths = bounds[1::2] - firsts
        rows = self.words.take(words.numbers, 0)
        rows += self.signs.take(words.signs, 0)
        sums = np.add.reduceat(rows, bounds, 0, np.int16)[::2] + self.openers.take(words.numbers.take(firsts), 0)
        return np.maximum(sums, self.floors.take(lengths, 0)) @ self.outputs - self.bars.take(lengths)
