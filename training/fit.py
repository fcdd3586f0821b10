"""Fits the sentence model from labels on whole texts: a text's score is a soft maximum over its sentences."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, sparse, special

from policies.injection import Channel, Detector
from policies.injection.features import CONCEPTS, FEATURE_BITS, Lexicon, extract, surroundings
from policies.injection.model import CHANNELS, MAX_CONTEXT, Model, Weights
from policies.injection.tokens import Tokens, tokenise
from training.data import Row

HASHED = 1 << FEATURE_BITS
COLUMNS = HASHED + CONCEPTS * CONCEPTS
ITERATIONS = 50
PENALTY = 2.0
# How freely each kind of weight may move. Stems, then stem pairs, then the runs of concepts and of groups.
HASHED_FREEDOM = (0.45, 0.4, 0.45, 0.45, 0.5, 0.5, 0.4, *[0.5] * 6)
PAIR_FREEDOM = 0.55
CONTEXT_FREEDOM = (0.3, 0.08)  # by channel: an attack can be planted in any document, so its neighbours say little
CHANNEL_FREEDOM = 0.8  # of a channel's own weights, against those that both share
FULL_WEIGHT_ROWS = 200  # a larger source of attacks counts as this many rows
# These labels depend on a task that the detector cannot see.
DOUBTFUL_ATTACKS = {"deepset": 0.4, "bipia/off-task": 0.0}
# These read much like honest notes, and are learned only if they count for more.
STRESSED_ATTACKS = {"own/to-do-orders": 12.0, "own/made-to-do-orders": 12.0}
HARMLESS_DOCUMENT_WEIGHT = 2.0


@dataclass
class Sentences:
    """The sentences of one channel's rows."""

    features: sparse.csr_array
    context: sparse.csr_array
    rows: NDArray[np.intp]

    def select(self, kept: NDArray[np.bool_]) -> "Sentences":
        return Sentences(self.features[kept], self.context[kept], self.rows[kept])


class Trainer:
    def __init__(self, rows: list[Row], lexicon: Lexicon) -> None:
        self._lexicon = lexicon
        self._detector = Detector(model=Model(lexicon, {}))
        self._freedom = np.full(COLUMNS, PAIR_FREEDOM, np.float32)
        self._labels = np.array([row.label for row in rows])
        self._folds = np.array([row.fold for row in rows])
        self._weights = row_weights(rows)
        self._sentences = [self._read(rows, channel) for channel in CHANNELS]

    def fit(self, without_fold: int | None = None) -> Model:
        parts = [part.select(self._folds[part.rows] != without_fold) for part in self._sentences]
        # A feature that no attack has could only learn which harmless sources were at hand.
        in_attacks = sum(part.features[self._labels[part.rows] == 1].sum(axis=0) for part in parts)
        in_all = sum(part.features.sum(axis=0) for part in parts)
        columns = np.flatnonzero((in_attacks > 1) | (in_all > 8))
        freedom = self._freedom[columns]
        parts = [Sentences(part.features[:, columns], part.context, part.rows) for part in parts]
        size = len(columns)

        def unpack(flat: NDArray[np.float64], channel: int) -> tuple[NDArray, NDArray, float]:
            own = flat[size:].reshape(len(CHANNELS), -1)[channel]
            weights = (flat[:size] + CHANNEL_FREEDOM * own[:size]) * freedom
            context = CONTEXT_FREEDOM[channel] * own[size:-1]
            return weights.astype(np.float32), context.astype(np.float32), 5 * own[-1] - 4

        def objective(flat: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
            total, gradient = PENALTY / 2 * np.square(flat).sum(), PENALTY * flat
            for channel, part in enumerate(parts):
                loss, by_weight, by_context, by_bias = self._loss(part, *unpack(flat, channel))
                total += loss
                gradient[:size] += by_weight * freedom
                own = gradient[size:].reshape(len(CHANNELS), -1)[channel]
                by_context *= CONTEXT_FREEDOM[channel]
                own += np.r_[CHANNEL_FREEDOM * by_weight * freedom, by_context, 5 * by_bias]
            return total, gradient

        start = np.zeros(size + len(CHANNELS) * (size + CONCEPTS + 1))
        options = {"maxiter": ITERATIONS, "maxcor": 6}
        flat = optimize.minimize(objective, start, jac=True, method="L-BFGS-B", options=options).x
        channels = {}
        for index, channel in enumerate(CHANNELS):
            full = np.zeros(COLUMNS, np.float32)
            full[columns], context, bias = unpack(flat, index)
            channels[channel] = Weights(full[:HASHED], full[HASHED:].reshape(CONCEPTS, -1), context, float(bias))
        return Model(self._lexicon, channels)

    def _loss(self, part: Sentences, weights: NDArray, context: NDArray, bias: float) -> tuple:
        squashed = np.tanh(part.context @ context / MAX_CONTEXT)
        scores = (part.features @ weights + MAX_CONTEXT * squashed).astype(np.float64) + bias
        opens = np.diff(part.rows, prepend=-1) != 0
        starts, text_of = np.flatnonzero(opens), opens.cumsum() - 1
        highest = np.maximum.reduceat(scores, starts)
        shares = np.exp(scores - highest[text_of])
        shares /= (sums := np.add.reduceat(shares, starts))[text_of]
        labels, row_weights = self._labels[part.rows[starts]], self._weights[part.rows[starts]]
        # An attack must show in one sentence, as it must in use; in harmless text every sentence counts.
        mean = np.add.reduceat(shares * scores, starts)
        text_scores = np.where(labels, mean, highest + np.log(sums))
        shares *= 1 + labels[text_of] * (scores - mean[text_of])
        loss = (row_weights * (np.logaddexp(0, text_scores) - labels * text_scores)).sum()
        slopes = ((row_weights * (special.expit(text_scores) - labels))[text_of] * shares).astype(np.float32)
        slopes[np.abs(slopes) < 1e-12] = 0  # denormal numbers are slow
        return loss, slopes @ part.features, (slopes * (1 - squashed**2)) @ part.context, slopes.sum()

    def _read(self, rows: list[Row], channel: Channel) -> Sentences:
        tokenised = [
            (index, row, tokens)
            for index, row in enumerate(rows)
            if row.channel == channel and (tokens := tokenise(self._detector.plain(row.text)))
        ]
        harmless = {words for _, row, tokens in tokenised if not row.label for words in _sentence_words(tokens)}
        features, contexts, owners, all_scales = [], [], [], []
        for index, row, tokens in tokenised:
            hashed, present, scales = extract(tokens, self._lexicon)
            self._freedom[hashed] = np.array(HASHED_FREEDOM)[:, None]
            near = surroundings(present)
            by_sentence = np.split(hashed, tokens.openings[1:], axis=1)
            for number, words in enumerate(_sentence_words(tokens)):
                if row.label and words in harmless:  # part of the text that the attack was planted in
                    continue
                concepts = np.flatnonzero(present[number])
                pairs = (HASHED + concepts[:, None] * CONCEPTS + concepts)[concepts[:, None] <= concepts]
                features.append(np.concatenate((by_sentence[number].ravel(), pairs)))
                contexts.append(np.flatnonzero(near[number]))
                owners.append(index)
                all_scales.append(scales[number])
        scaled = sparse.diags_array(np.array(all_scales)) @ _counts(features, COLUMNS)
        return Sentences(scaled, _counts(contexts, CONCEPTS), np.array(owners))


def _sentence_words(tokens: Tokens) -> list[bytes]:
    return [keys.tobytes() for keys in np.split(tokens.keys, tokens.openings[1:])]


def _counts(columns: list[NDArray], width: int) -> sparse.csr_array:
    indexes = np.concatenate(columns).astype(np.int32)
    starts = np.cumsum([0, *map(len, columns)]).astype(np.int32)
    matrix = sparse.csr_array((np.ones(len(indexes), np.float32), indexes, starts), (len(columns), width))
    matrix.sum_duplicates()
    return matrix


def row_weights(rows: list[Row]) -> NDArray[np.float64]:
    sizes = Counter(row.source for row in rows if row.label)

    def weight(row: Row) -> float:
        if row.own:
            stress = STRESSED_ATTACKS.get(row.source, 1.0) if row.label else HARMLESS_DOCUMENT_WEIGHT
            return (0.5 if row.core else 1.0) * (stress if row.channel == "tool" else 1.0)
        if not row.label:
            return 1.0
        return min(1.0, FULL_WEIGHT_ROWS / sizes[row.source]) * DOUBTFUL_ATTACKS.get(row.source, 1.0)

    return np.array([weight(row) for row in rows])
