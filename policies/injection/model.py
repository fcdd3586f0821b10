"""The learned model: a linear score for each sentence, corrected by the sentences around it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from policies.injection.features import LEXICON_BITS, Floats, Lexicon, extract, surroundings
from policies.injection.tokens import Tokens
from policies.injection.verdict import Channel

FORMAT_VERSION = 2
BUNDLED = Path(__file__).with_name("model.npz")
CHANNELS: tuple[Channel, ...] = ("user", "tool")
MAX_CONTEXT = 3.0  # so that harmless padding cannot hide a plain attack
_HOPELESS = -MAX_CONTEXT - 0.5  # most text stays below this, where no context could get it flagged
_BLOCK_ROWS = 4


@dataclass(frozen=True, slots=True)
class Weights:
    """One channel's weights. Scores are log-odds, shifted so that the default threshold is at zero."""

    hashed: Floats
    pairs: Floats
    context: Floats
    bias: float


@dataclass(frozen=True, slots=True)
class Model:
    lexicon: Lexicon
    weights: dict[Channel, Weights]

    def sentence_scores(self, tokens: Tokens, channel: Channel) -> Floats:
        """The log-odds of each sentence."""
        weights = self.weights[channel]
        hashed, present, scales = extract(tokens, self.lexicon)
        scores: Floats = np.add.reduceat(np.add.reduce(weights.hashed.take(hashed)), tokens.openings)
        scores += np.vecdot(_product(present, weights.pairs), present)
        scores *= scales
        scores += weights.bias
        if scores[scores.argmax()] > _HOPELESS:
            scores += MAX_CONTEXT * np.tanh(np.vecdot(surroundings(present), weights.context) / MAX_CONTEXT)
        return scores

    def save(self, path: Path) -> None:
        slots = np.flatnonzero(self.lexicon.concepts)
        channels = [self.weights[channel] for channel in CHANNELS]
        np.savez_compressed(
            path,
            version=FORMAT_VERSION,
            slots=slots.astype(np.uint32),
            concepts=self.lexicon.concepts[slots],
            groups=self.lexicon.groups,
            commands=self.lexicon.commands,
            labels=self.lexicon.labels,
            hashed=np.array([weights.hashed for weights in channels], np.float16),
            pairs=np.array([weights.pairs for weights in channels], np.float16),
            context=np.array([weights.context for weights in channels], np.float16),
            bias=np.array([weights.bias for weights in channels]),
        )

    @classmethod
    def load(cls, path: Path = BUNDLED) -> "Model":
        with np.load(path) as stored:
            if stored["version"] != FORMAT_VERSION:
                raise ValueError(f"{path} has format {stored['version']}; this version reads {FORMAT_VERSION}")
            concepts = np.zeros(1 << LEXICON_BITS, np.uint8)
            concepts[stored["slots"]] = stored["concepts"]
            lexicon = Lexicon(concepts, stored["groups"], stored["commands"], stored["labels"])
            hashed, pairs, context = (stored[name].astype(np.float32) for name in ("hashed", "pairs", "context"))
            biases = stored["bias"].tolist()
        return cls(lexicon, dict(zip(CHANNELS, map(Weights, hashed, pairs, context, biases), strict=True)))


def _product(rows: Floats, matrix: Floats) -> Floats:
    """`rows @ matrix` in small blocks. BLAS gives a larger product to threads, whose spinning costs far more."""
    if len(rows) <= _BLOCK_ROWS:
        return rows @ matrix
    padded = np.zeros((len(rows) + -len(rows) % _BLOCK_ROWS, len(matrix)), np.float32)
    padded[: len(rows)] = rows
    return (padded.reshape(-1, _BLOCK_ROWS, len(matrix)) @ matrix).reshape(padded.shape)[: len(rows)]
