"""Fits the sieve to foretell which sentences the model would find suspect."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, sparse, special

from policies.injection.features import FIRST_FIELD, SCALES, TRAITS, Floats, Lexicon
from training.examples import Sentences, counts

OUTPUTS = np.float32([1, 1, -1, -1, -1, -1, -1, -1])  # of the hidden units: most give a reason to pass a sentence by
SUSPECT = (-1.0, 1.5)  # by channel: the model's log-odds, a little below its threshold
SLACK = (1.0, 0.75)  # log-odds, for wording unlike any that it was fitted on
MISS_COST = 2.0
PENALTY = 1.0
ITERATIONS = 60
VECTOR_FREEDOM, WORD_FREEDOM, FIELD_FREEDOM = 0.1, 0.5, 0.5
STEPS = 16  # to one unit: the weights are small integers


def fit_sieve(
    part: Sentences, scores: NDArray[np.float64], channel: int, lexicon: Lexicon, vectors: Floats
) -> dict[str, NDArray[Any]]:
    """The arguments of a `Sieve`. A word's weights are those of its traits, its vector and itself, added up."""
    traits, vectors = _traits(lexicon, seen=np.flatnonzero(part.words.sum(axis=0))), VECTOR_FREEDOM * vectors
    blocks = [part.words @ traits, part.openers @ traits]
    dense_blocks = [part.words @ vectors, part.openers @ vectors, part.signs, np.ones((len(scores), 1))]
    inputs, dense_inputs = sparse.hstack(blocks, "csr"), np.hstack(dense_blocks, dtype=np.float32)
    widths = [block.shape[1] for block in blocks + dense_blocks]
    targets = special.expit(scores - SUSPECT[channel]).astype(np.float32)
    costs = 1 + (MISS_COST - 1) * targets

    def objective(flat: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        weights, dense_weights = np.split(np.float32(flat[:-1]).reshape(-1, len(OUTPUTS)), [inputs.shape[1]])
        hidden = inputs @ weights + dense_inputs @ dense_weights
        odds = np.maximum(hidden, 0) @ OUTPUTS + 5 * flat[-1]
        slopes = np.float32(costs * (special.expit(odds) - targets))
        by_unit = (hidden > 0) * np.outer(slopes, OUTPUTS)
        gradient = np.r_[(inputs.T @ by_unit).ravel(), (dense_inputs.T @ by_unit).ravel(), 5 * slopes.sum()]
        return costs @ (np.logaddexp(0, odds) - targets * odds) + PENALTY / 2 * flat @ flat, gradient + PENALTY * flat

    start = np.r_[np.random.default_rng(0).normal(0, 0.02, sum(widths) * len(OUTPUTS)), 0]
    options = {"maxiter": ITERATIONS, "maxcor": 6}
    flat = optimize.minimize(objective, start, jac=True, method="L-BFGS-B", options=options).x
    words, openers, word_vectors, opener_vectors, signs, biases = np.split(
        flat[:-1].reshape(-1, len(OUTPUTS)), np.cumsum(widths[:-1])
    )
    reachable = np.isin(np.arange(len(vectors)), lexicon.stems)[:, None]  # zeros pack smaller
    # The inputs were scaled by the sentence's length. In use they are not, so the biases are scaled the other way.
    scales = np.array(SCALES)
    tables = {
        "sieve_words": reachable * (traits @ words + vectors @ word_vectors),
        "sieve_signs": signs,
        "sieve_openers": reachable * (traits @ openers + vectors @ opener_vectors),
        "sieve_floors": -biases / scales[:, None],
    }
    return {name: np.round(table * STEPS).astype(np.int16) for name, table in tables.items()} | {
        "sieve_outputs": OUTPUTS / STEPS,
        "sieve_bars": np.float32(-(5 * flat[-1] + biases @ OUTPUTS + SLACK[channel]) / scales),
    }


def _traits(lexicon: Lexicon, seen: NDArray[np.intp]) -> sparse.csr_array:
    """A line for each word, with its concept, group and field, and a column of its own if it is among `seen`."""
    concepts, groups, fields = (
        np.frombuffer(table, np.uint8).astype(int) for table in (lexicon.concepts, lexicon.groups, lexicon.fields)
    )
    ones = np.ones(len(concepts))
    shared = counts(list(np.c_[concepts, groups[concepts]]), TRAITS, ones)
    shared += counts(list(FIRST_FIELD + fields[:, None]), TRAITS, FIELD_FREEDOM * ones)
    own = WORD_FREEDOM * sparse.eye_array(len(concepts), format="csr")[:, seen]
    return sparse.hstack((own, shared), "csr", np.float32)
