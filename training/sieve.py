"""Fits the sieve: a weight for each word, whose sum foretells which sentences the model would find suspect."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, sparse, special

from policies.injection.features import SCALES, TRAITS, Floats, Lexicon
from policies.injection.model import SIEVE_STEPS
from training.examples import Sentences, counts

SUSPECT = (0.0, 3.0)  # by channel: the model's log-odds, about where its threshold falls
MISS_COST = 4.0
PENALTY = 3.0
VECTOR_FREEDOM, WORD_FREEDOM = 0.1, 0.7
SLACK = (1.0, 0.75)  # log-odds, for wording unlike any that it was fitted on


def fit_sieve(
    part: Sentences, scores: NDArray[np.float64], channel: int, lexicon: Lexicon, vectors: Floats
) -> dict[str, NDArray[Any]]:
    concepts = np.frombuffer(lexicon.concepts, np.uint8)
    traits = np.stack((concepts, np.frombuffer(lexicon.groups, np.uint8)[concepts]), axis=1)
    size = len(concepts)
    known = sparse.hstack((WORD_FREEDOM * sparse.eye_array(size), counts(list(traits), TRAITS, np.ones(size))), "csr")
    inputs = sparse.hstack((part.words, part.openers), "csr")
    targets = special.expit(2 * (scores - SUSPECT[channel]))
    weights = 1 + (MISS_COST - 1) * targets

    def by_word(flat: NDArray[np.float64]) -> NDArray[np.float64]:
        by_trait, by_vector = np.split(flat[:-1].reshape(-1, 2), [known.shape[1]])
        return (known @ by_trait + VECTOR_FREEDOM * (vectors @ np.float32(by_vector))).T

    def objective(flat: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        sums = inputs @ by_word(flat).ravel() + 5 * flat[-1]
        slopes = weights * (special.expit(sums) - targets)
        each = (slopes @ inputs).reshape(2, -1).T
        gradient = np.r_[
            (known.T @ each).ravel(), VECTOR_FREEDOM * (vectors.T @ np.float32(each)).ravel(), 5 * slopes.sum()
        ]
        return weights @ (np.logaddexp(0, sums) - targets * sums) + PENALTY / 2 * flat @ flat, gradient + PENALTY * flat

    start = np.zeros(2 * (known.shape[1] + vectors.shape[1]) + 1)
    flat = optimize.minimize(objective, start, jac=True, method="L-BFGS-B", options={"maxiter": 50, "maxcor": 6}).x
    words, openers = by_word(flat)
    tables = {
        "sieve_words": words,
        "sieve_openers": openers,
        "sieve_bars": -(5 * flat[-1] + SLACK[channel]) / np.array(SCALES),
    }
    return {name: np.round(table * SIEVE_STEPS).astype(np.int16) for name, table in tables.items()}
