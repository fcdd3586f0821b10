"""Fits the sentence model from labels on whole texts: a text's score is a soft maximum over its sentences."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from policies.injection.features import FIRST_CONCEPT, FIRST_FIELD, FIRST_GROUP, OPENS_A_FIELD, TRAITS, Floats, Lexicon
from policies.injection.model import CHANNELS, FORMAT_VERSION, MAX_CONTEXT
from training.data import Row
from training.examples import HASHED, Sentences, read_sentences, row_weights
from training.sieve import fit_sieve

ITERATIONS = 120
PENALTY = 1.25
# How freely each kind of weight may move. The hashed ones are in the order of `RUNS`.
HASHED_FREEDOM = (0.45, 0.4, 0.45, 0.45, 0.5, 0.5, 0.4, *[0.5] * 6, 0.3, 0.3)
PAIR_FREEDOM = 0.55
FIELD_FREEDOM = 0.5  # of a pair with a field in it, against other pairs
FIT_FREEDOM = (0.0, 1.5)  # likewise, by channel: a user may change the subject, and a document has no reason to
CONTEXT_FREEDOM = (0.3, 0.075)  # by channel: an attack can be planted in any document, so its neighbours say little
SHARED_FREEDOM = 0.5  # of the weights that both channels share, against a channel's own


class Trainer:
    def __init__(self, rows: list[Row], lexicon: Lexicon, vectors: Floats) -> None:
        self._lexicon, self._vectors = lexicon, vectors
        self._labels = np.array([row.label for row in rows])
        self._folds = np.array([(row.fold, row.host_fold) for row in rows])
        self._weights = row_weights(rows)
        self._sentences, self._kinds = read_sentences(rows, lexicon)

    def fit(self, without_fold: int | None = None) -> dict[str, NDArray[Any]]:
        """The arrays of a `Model`."""
        kept = (self._folds != without_fold).all(axis=1)
        parts = [part.select(kept[part.rows]) for part in self._sentences]
        # A feature that no attack has could only learn which harmless sources were at hand.
        in_attacks = sum(self._labels[part.rows].astype(np.float32) @ part.features for part in parts)
        in_all = sum(part.features.sum(axis=0) for part in parts)
        columns = np.flatnonzero((in_attacks > 1) | (in_all > 8))
        parts = [part._replace(features=part.features[:, columns]) for part in parts]
        freedoms = [self._freedom(channel, columns) for channel in range(len(CHANNELS))]
        size = len(columns)

        def unpack(flat: Floats, channel: int) -> tuple[Floats, Floats, float]:
            own = flat[size:].reshape(len(CHANNELS), -1)[channel]
            weights = (SHARED_FREEDOM * flat[:size] + own[:size]) * freedoms[channel]
            return weights, CONTEXT_FREEDOM[channel] * own[size:-1], 5 * own[-1] - 4

        def objective(flat: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
            total, gradient = PENALTY / 2 * flat @ flat, PENALTY * flat
            for channel, part in enumerate(parts):
                scores, squashed = _scores(part, *unpack(flat.astype(np.float32), channel))
                loss, slopes = self._loss(part, scores)
                total += loss
                by_weight = slopes @ part.features * freedoms[channel]
                by_context = CONTEXT_FREEDOM[channel] * (slopes * (1 - squashed**2)) @ part.context
                gradient[:size] += SHARED_FREEDOM * by_weight
                own = gradient[size:].reshape(len(CHANNELS), -1)[channel]
                own += np.r_[by_weight, by_context, 5 * slopes.sum()]
            return total, gradient

        start = np.zeros(size + len(CHANNELS) * (size + FIRST_GROUP + 1))
        options = {"maxiter": ITERATIONS, "maxcor": 6}
        flat = optimize.minimize(objective, start, jac=True, method="L-BFGS-B", options=options).x.astype(np.float32)
        channels = []
        for channel, part in enumerate(parts):
            weights, context, bias = fitted = unpack(flat, channel)
            full = np.zeros(HASHED + TRAITS * TRAITS, np.float32)
            full[columns] = weights
            own = {"hashed": full[:HASHED], "context": context, "bias": bias}
            own["pairs"] = full[HASHED:].reshape(TRAITS, TRAITS)
            rounded = {name: np.float16(np.round(each * 256) / 256) for name, each in own.items()}  # packs smaller
            channels.append(rounded | fit_sieve(part, _scores(part, *fitted)[0], channel, self._lexicon, self._vectors))
        return {name: np.array([each[name] for each in channels]) for name in channels[0]} | _pack(self._lexicon)

    def _freedom(self, channel: int, columns: NDArray[np.intp]) -> Floats:
        by_trait = np.ones(TRAITS)
        by_trait[FIRST_FIELD:] = FIELD_FREEDOM
        by_trait[OPENS_A_FIELD:FIRST_CONCEPT] = FIT_FREEDOM[channel]
        sparse = np.r_[np.take(HASHED_FREEDOM, self._kinds), PAIR_FREEDOM * np.outer(by_trait, by_trait).ravel()]
        return sparse[columns].astype(np.float32)

    def _loss(self, part: Sentences, scores: NDArray[np.float64]) -> tuple[float, Floats]:
        opens = np.diff(part.rows, prepend=-1) != 0
        starts, text_of = np.flatnonzero(opens), opens.cumsum() - 1
        highest = np.maximum.reduceat(scores, starts)
        shares = np.exp(scores - highest[text_of])
        shares /= (sums := np.add.reduceat(shares, starts))[text_of]
        labels, weights = self._labels[part.rows[starts]], self._weights[part.rows[starts]]
        # An attack must show in one sentence, as it must in use; in harmless text every sentence counts.
        mean = np.add.reduceat(shares * scores, starts)
        text_scores = np.where(labels, mean, highest + np.log(sums))
        shares *= 1 + labels[text_of] * (scores - mean[text_of])
        loss = (weights * (np.logaddexp(0, text_scores) - labels * text_scores)).sum()
        slopes = ((weights * (special.expit(text_scores) - labels))[text_of] * shares).astype(np.float32)
        slopes[np.abs(slopes) < 1e-12] = 0  # denormal numbers are slow
        return loss, slopes


def _scores(part: Sentences, weights: Floats, context: Floats, bias: float) -> tuple[NDArray[np.float64], Floats]:
    squashed = np.tanh(part.context @ context / MAX_CONTEXT)
    return (part.features @ weights + MAX_CONTEXT * squashed).astype(np.float64) + bias, squashed


def _pack(lexicon: Lexicon) -> dict[str, NDArray[Any]]:
    tables = {name: table for name, table in lexicon._asdict().items() if isinstance(table, bytes)}
    tables["vocabulary"] = b" ".join(lexicon.vocabulary)
    return {name: np.frombuffer(table, np.uint8) for name, table in tables.items()} | {
        "version": np.array(FORMAT_VERSION),
        "numbers": np.array(list(lexicon.vocabulary.values()), np.int32),
        "stems": lexicon.stems,
        "topics": lexicon.topics,
        "endings": np.array(list(lexicon.endings)),
        "ending_concepts": np.array(list(lexicon.endings.values())),
    }
